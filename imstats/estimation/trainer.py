"""Fit a model by noise-contrastive estimation, on minibatches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from imstats.data.memory import keep_freed_memory
from imstats.estimation.bridge import Bridge
from imstats.estimation.checkpoint import Checkpoint
from imstats.estimation.ladder import Ladder
from imstats.estimation.monitor import Check, Monitor, Progress
from imstats.estimation.objective import solve_c
from imstats.estimation.schedule import Schedule
from imstats.estimation.settings import TrainSettings
from imstats.estimation.source import Source
from imstats.estimation.stepper import Stepper
from imstats.estimation.team import ALONE, Team
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import Noise, Points


@dataclass(frozen=True)
class Result:
    model: EnergyModel
    objective: dict[str, float]  # the final J_T of each set, against fresh noise
    checks: list[Check]
    stop_reason: str
    evaluation_seconds: float  # the part of the run that only measured J_T
    bridge: Bridge | None = None  # with adaptive noise: how c was found
    gain: dict[str, float] = field(default_factory=dict)  # and mean ln p − ln p_n of each set


def train(
    model: EnergyModel,
    data: Tensor,
    noise: Noise,
    settings: TrainSettings,
    *,
    holdout: Tensor | None = None,
    validation: Tensor | None = None,
    constrain: Callable[[], None] | None = None,
    progress: Progress = lambda check, end: None,
    stream: Iterator[Tensor] | None = None,
    team: Team = ALONE,
    checkpoint: Checkpoint | None = None,
) -> Result:
    """Maximise J_T over the parameters of `model`, in place, on the device that holds `data`.

    `data` has shape (count, dim). `holdout` decides when to stop and which state to keep, and
    `validation` is only reported. Checks during the run look at the first rows of each.
    `constrain` is called after every step, to put the parameters back where they may be.
    With `settings.adaptive`, `noise` is only the foot of the ladder, against which c is measured.
    Blocks of rows from `stream` overwrite `data` as fast as steps draw from it.
    """
    keep_freed_memory()
    checkpoint = checkpoint or Checkpoint()
    model.require_domain(noise.dim, noise.sphere)
    given = {"train": data, "holdout": holdout, "validation": validation}
    sets = {name: model.checked(x, name) for name, x in given.items() if x is not None}
    team.require_same("model and settings", (model.name, model.width, settings))
    team.require_same("data", {name: x.shape for name, x in sets.items()})
    team.unite(model)
    settings, sets = settings.shared(team), {name: team.part(x) for name, x in sets.items()}

    generator = torch.Generator(data.device).manual_seed(settings.seed)
    source = Source(sets.pop("train"), noise, stream)
    points = {"train": source.points} | {name: noise.label(x) for name, x in sets.items()}
    watched = {name: p.first(settings.check_points) for name, p in points.items()}
    watched["train"] = Points(*map(torch.clone, watched["train"]))  # or a stream would change it
    check_noise = noise.sample(settings.check_points, generator)
    monitor = Monitor(model, watched, check_noise, settings.nu, team)
    final_points = 10 * settings.check_points
    fresh = noise.batches(final_points, generator)  # drawn when the steps are over

    if settings.adaptive:
        ladder = Ladder(monitor, source, settings, generator, constrain)
        checkpoint.follow(ladder)
        source.renew(0)  # a resumed stream catches up
        stop_reason = ladder.climb(progress, checkpoint.offer)
        checkpoint.save()
        bridge = ladder.normalise()
        points = {name: p.first(final_points) for name, p in points.items()}
        scores, gains = monitor.score(points, fresh), monitor.gains(points)
    else:
        solve_c(model, watched["train"], [monitor.noise], settings.nu)
        stepper = Stepper(model, source, noise, settings, generator, constrain, team)
        stop_reason, bridge = _climb(stepper, monitor, checkpoint, progress), None
        scores, gains = monitor.finish(points, fresh), {}
    return Result(model, scores, monitor.checks, stop_reason, monitor.seconds, bridge, gains)


def _climb(stepper: Stepper, monitor: Monitor, checkpoint: Checkpoint, progress: Progress) -> str:
    settings = stepper.settings
    schedule = Schedule(settings.steps // 2, settings.steps)
    checkpoint.follow(stepper, monitor, schedule)
    stepper.source.renew(0)  # a resumed stream catches up
    step = stepper.steps
    progress(monitor.checks[-1] if step else monitor.check(step), schedule.end)
    while step < schedule.end:
        stepper.step(factor := schedule.rate_factor(step), factor)
        step += 1
        if step % settings.check_every == 0 or step == schedule.end:
            check = monitor.check(step)
            if settings.stop_early and step < schedule.cool_from and monitor.overfitting:
                schedule.cool_now(step)
            progress(check, schedule.end)
        checkpoint.offer()
    monitor.require_sane_end()
    checkpoint.save()

    reason = f"finished its schedule of {step:,} steps"
    if step < settings.steps:
        reason = (
            f"the holdout J_T was falling at step {schedule.cool_from:,}, "
            f"so it cooled down and ended at step {step:,} of {settings.steps:,}"
        )
    if monitor.best is not None and monitor.best.step < step:
        monitor.model.load_state_dict(monitor.best_state)
        reason += f"; kept step {monitor.best.step:,}, the best on the holdout"
    return reason
