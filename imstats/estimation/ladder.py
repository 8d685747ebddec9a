"""Adaptive noise: a ladder whose every rung is NCE against the model of the rung before.

Noise that is nearly as good as the model keeps the classifier near chance, where it learns most.
The noise is sampled by chains, and this module's work is to let them keep up (docs/adaptive.md).
"""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from imstats.devices import uses_bfloat16
from imstats.estimation.bridge import Bridge, cross_bridge
from imstats.estimation.monitor import Check, Monitor, Progress
from imstats.estimation.rungs import RungStepper
from imstats.estimation.schedule import LadderSchedule
from imstats.estimation.settings import TrainSettings
from imstats.estimation.source import Source
from imstats.sampling.frozen import FrozenNoise

LONGEST_RUNG = 4  # steps; there are chains enough for each step to have its own
STRIDE = 0.3  # nats of KL divergence from one rung to the next, at the full rate
MAX_PACE = 1.5  # the most by which the given rates are multiplied
MAX_DRIFT, MAX_MOVES = 0.25, 8  # chains that drift by more move again, up to this often
FEEDBACK = 5  # how many times the chains' shortfall of β is made up
MAX_TILT = 0.1  # and the most by which β leaves 1
DAMPING = 0.85
PLUMBERS = 1  # chains that each settling rung puts into deep modes
FALL, MAX_FALLS = 3.0, 3  # a loss of this many nats is a fall, and so many may be made good
CHECK_CHAINS, CHECK_TEMPERATURES = 64, 200
FINAL_CHAINS, FINAL_TEMPERATURES = 256, (500, 2000)


class Ladder:
    kept = (
        *("monitor", "stepper", "noise", "schedule", "best_chains", "deepest"),
        *("rungs", "length", "pace", "stride", "falls", "overfitted"),
    )

    def __init__(
        self,
        monitor: Monitor,
        source: Source,
        settings: TrainSettings,
        generator: Generator,
        constrain: Callable[[], None] | None,
    ) -> None:
        self.monitor, self.model, self.settings = monitor, monitor.model, settings
        self.team, base = monitor.team, source.noise
        bfloat16 = uses_bfloat16(settings.precision, generator.device, base.dim)
        # From data, the chains feel at once any mode that the model has only where data are.
        starts = source.draw(LONGEST_RUNG * settings.noise_batch, generator).x
        self.noise = FrozenNoise(self.model, base, starts, generator, bfloat16, settings.compile)
        self.stepper = RungStepper(
            self.model, source, self.noise, settings, generator, constrain, self.team
        )
        self.schedule = LadderSchedule(settings.steps)
        self.rungs, self.length = 0, LONGEST_RUNG
        self.pace, self.stride, self.falls = 0.5, STRIDE, 0
        self.overfitted = ""
        self.best_chains: tuple[Tensor, ...] = ()
        self.deepest: Tensor | None = None

    @property
    def step(self) -> int:
        return self.stepper.steps

    def climb(self, progress: Progress, between_rungs: Callable[[], None]) -> str:
        """Train the model in place, and say why it stopped."""
        checks = self.monitor.checks
        progress(checks[-1] if checks else self._check(), self.schedule.settled)
        while self.step < self.schedule.settled:
            every = self.settings.check_every
            until = min(self.step - self.step % every + every, self.schedule.settled)
            self._rung(min(self.length, until - self.step))
            if self.step == until:
                self._respond(check := self._check())
                progress(check, self.schedule.settled)
            between_rungs()
        reason = f"climbed {self.rungs:,} rungs in {self.step:,} steps{self.overfitted}"
        return reason + f"; falls made good at a slower pace: {self.falls}" * bool(self.falls)

    def normalise(self) -> Bridge:
        """Set c, in float32, over longer bridges until one is sound."""
        for temperatures in FINAL_TEMPERATURES:
            if (bridge := self._cross(FINAL_CHAINS, temperatures, bfloat16=False)).sound:
                break
        self.model.c.data.fill_(bridge.c)
        return bridge

    def _rung(self, length: int) -> None:
        stepper, noise, team = self.stepper, self.noise, self.team
        stepper.damping.fill_(DAMPING if self.step < self.schedule.end else 0)
        stepper.shortfall.zero_()
        for step in range(self.step, self.step + length):
            matrices, others = self.schedule.rate_factors(step)
            stepper.step(self.pace * matrices, self.pace * others)
        self.rungs += 1

        divergence = team.average(noise.freeze(self.model)).item()
        if not math.isfinite(divergence):
            self.monitor.diverged("ln p⁰ is no longer finite")
        self._adjust(divergence, length, matrices)
        if self.settings.plumb and self.step > self.schedule.end and team.leads:
            self._plumb()
        # Chains take hundreds of moves between dense and sparse patches, and a model that waited
        # for them would swing to and fro. So β leans the noise towards the data at once. In Rⁿ,
        # a β above 1 could leave it with no finite Z.
        lean = FEEDBACK * team.average(stepper.shortfall) / length
        noise.chains.beta.fill_(1).add_(lean.clamp(-MAX_TILT, MAX_TILT if noise.sphere else 0))
        caught_up = max(MAX_DRIFT, 4 / math.sqrt(team.size * len(noise.chains.x)))
        for _ in range(MAX_MOVES):
            if team.average(noise.move()).abs() < caught_up:
                break

    def _plumb(self) -> None:
        """Move a few chains to data of very high G.

        Chains enter a deep mode so seldom that a fit would give it far too much mass to get its
        share of them. This trickle fills any mode that chains cannot leave, until it is lowered.
        """
        chains, generator = self.noise.chains, self.stepper.generator
        self.deepest = self._find_deepest() if self.deepest is None else self.deepest.to(chains.x)
        rows, sources = (
            torch.randint(len(x), (PLUMBERS,), generator=generator, device=x.device)
            for x in (chains.x, self.deepest)
        )
        chains.x[rows] = self.deepest[sources]
        chains.refresh()

    def _find_deepest(self) -> Tensor:
        rows = self.stepper.source.points.x[: self.settings.check_points]
        heights = self.noise.chains.log_ratio_at(rows)
        return rows[heights >= heights.quantile(0.99)]

    def _adjust(self, divergence: float, length: int, rate_factor: float) -> None:
        """Hold the rungs `stride` apart: at once by their length, and slowly by the rates."""
        too_far = divergence > 3 * self.stride
        self.length = max(1, length - 1) if too_far else min(LONGEST_RUNG, self.length + 1)
        if rate_factor > 0.3 or too_far:  # below that, rounding is much of the divergence
            wanted = self.stride * max(rate_factor, 0.3) ** 2 * length / LONGEST_RUNG
            self.pace = min(MAX_PACE, self.pace * (wanted / (divergence + 1e-9)) ** 0.01)

    def _cross(self, chains: int, temperatures: int, bfloat16: bool) -> Bridge:
        noise = self.noise
        samples, generator = noise.chains.x[:chains], noise.chains.generator
        own = cross_bridge(noise.copy, samples, noise.base, temperatures, generator, bfloat16)
        c, se, gap, bulk_c = self.team.means([own.c, own.se, own.gap, own.bulk_c])
        return Bridge(c, se / math.sqrt(self.team.size), gap, bulk_c, temperatures)

    def _check(self) -> Check:
        bridge = self._cross(CHECK_CHAINS, CHECK_TEMPERATURES, self.stepper.bfloat16)
        self.model.c.data.fill_(bridge.bulk_c)
        check = self.monitor.check(self.step, normalised=True)
        if check is self.monitor.best:
            self.best_chains = self.noise.chains.x.clone(), self.noise.chains.step.clone()
        return check

    def _respond(self, check: Check) -> None:
        best, schedule = self.monitor.best, self.schedule
        if best is None or self.step >= schedule.end:
            return
        if check.gain["train"] < best.gain["train"] - FALL:
            if self.falls == MAX_FALLS:
                self.monitor.diverged("its chains could not keep up")
            self.falls, self.stride, self.pace = self.falls + 1, self.stride / 4, self.pace / 2
            self._go_back()
        elif self.settings.stop_early and not self.overfitted and self.monitor.overfitting:
            self.overfitted = (
                f"; the holdout's likelihood was falling at step {self.step:,}, "
                f"so it went back to step {best.step:,} and cooled down"
            )
            schedule.cool_now(self.step)
            self._go_back()

    @torch.no_grad()
    def _go_back(self) -> None:
        self.model.load_state_dict(self.monitor.best_state)
        chains = self.noise.chains
        for values, saved in zip((chains.x, chains.step), self.best_chains, strict=True):
            values.copy_(saved)
        self.noise.freeze(self.model)
