"""Watch a run: score it, notice overfitting and divergence, and remember its best state."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from imstats.errors import DivergenceError
from imstats.estimation.objective import (
    all_logits,
    best_shift,
    chance_objective,
    objective,
    objectives,
)
from imstats.estimation.team import Team
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import Points

PATIENCE = 3  # checks in a row that must be worse than the best to count as overfitting
MARGIN = 0.06  # and by this share of its J_T, for at full rate a lucky check stands out by 4%
GAIN_MARGIN = 0.01  # the same for a gain


@dataclass(frozen=True)
class Check:
    model: str
    step: int
    c: float
    objective: dict[str, float]  # J_T for each set of points, in float32
    gain: dict[str, float] = field(default_factory=dict)  # mean ln p − ln p_n, if c can be trusted

    @property
    def merit(self) -> dict[str, float]:
        return self.gain or self.objective


Progress = Callable[[Check, int], None]  # is told each check, and the step at which the run ends


class Monitor:
    """Scores `sets` against one fixed sample of noise. Only "train" and "holdout" steer a run.

    Each member of `team` gives its own part of the points, and all get the mean of their scores.
    """

    kept = ("model", "checks", "best", "best_state", "seconds")

    def __init__(
        self, model: EnergyModel, sets: Mapping[str, Points], noise: Points, nu: float, team: Team
    ) -> None:
        self.model, self.sets, self.noise, self.nu, self.team = model, sets, noise, nu, team
        self.checks: list[Check] = []
        self.best: Check | None = None
        self.best_state: dict[str, Tensor] = {}
        self.seconds = 0.0

    def score(self, sets: Mapping[str, Points], noise: Iterable[Points]) -> dict[str, float]:
        started = time.perf_counter()
        scores = self._pooled(objectives(self.model, sets, noise, self.nu))
        self.seconds += time.perf_counter() - started
        return scores

    @torch.no_grad()
    def finish(self, sets: Mapping[str, Points], noise: Iterable[Points]) -> dict[str, float]:
        """Solve for c, which steps leave a little off, and `score` without a second pass."""
        found = {name: all_logits(self.model, [data], self.nu) for name, data in sets.items()}
        noise_logits = all_logits(self.model, noise, self.nu)
        shift = self.team.average(best_shift(found["train"], noise_logits, self.nu))
        self.model.c.add_(shift)
        return self._pooled(
            {
                k: objective(v + shift, noise_logits + shift, self.nu).item()
                for k, v in found.items()
            }
        )

    def gains(self, sets: Mapping[str, Points]) -> dict[str, float]:
        own = {name: all_logits(self.model, [x], 1).mean().item() for name, x in sets.items()}
        return self._pooled(own)

    def _pooled(self, scores: dict[str, float]) -> dict[str, float]:
        return dict(zip(scores, self.team.means([*scores.values()]), strict=True))

    def check(self, step: int, normalised: bool = False) -> Check:
        """If the model is `normalised`, it is judged by likelihood, for J_T then says little."""
        self.team.unite(self.model)
        # Reading c first waits out a GPU's queue of steps, which is no part of scoring.
        c = self.model.c.item()
        gains = self.gains(self.sets) if normalised else {}
        check = Check(self.model.name, step, c, self.score(self.sets, [self.noise]), gains)
        self.checks.append(check)
        finite = all(torch.isfinite(parameter).all() for parameter in self.model.parameters())
        if not (finite and math.isfinite(check.objective["train"])):
            self.diverged("J_T or a parameter is no longer finite")
        held = check.merit.get("holdout")
        if held is not None and (self.best is None or held > self.best.merit["holdout"]):
            self.best = check
            self.best_state = {k: v.clone() for k, v in self.model.state_dict().items()}
        return check

    @property
    def overfitting(self) -> bool:
        """Whether the latest checks are all better than the best on train and worse on holdout."""
        best, latest = self.best, self.checks[-PATIENCE:]
        if best is None:
            return False
        margin = (GAIN_MARGIN if best.gain else MARGIN) * abs(best.merit["holdout"])
        return all(
            check.step > best.step
            and check.merit["train"] > best.merit["train"]
            and check.merit["holdout"] < best.merit["holdout"] - margin
            for check in latest
        )

    def require_sane_end(self) -> None:
        """A run can also blow up to finite nonsense, far below both its start and chance."""
        first, last = (self.checks[i].objective["train"] for i in (0, -1))
        if last < 1.5 * min(first, chance_objective(self.nu)):
            self.diverged(f"J_T fell from {first:.3g} to {last:.3g}")

    def diverged(self, sign: str) -> None:
        raise DivergenceError(
            f"training {self.model.name} diverged by step {self.checks[-1].step}: {sign}; "
            "lower the learning rate"
        )
