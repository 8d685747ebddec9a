"""The precise solver: deterministic, with no learning rate, for many problems at once.

It works in rounds. Each measures a metric and climbs by BFGS in its coordinates. The first rounds
see only part of a large sample, so most of the way costs little.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from imstats.estimation.bfgs import Ascent, ascend
from imstats.estimation.estimators import ANCHORS
from imstats.estimation.metric import Metric, measure
from imstats.estimation.probes import require_defined
from imstats.estimation.problems import Problems
from imstats.estimation.rescaling import suited_start

Watch = Callable[[Tensor], None]  # is shown θ of every problem after each pass

COARSE_POINTS = (20, 80)  # of data and of noise for each parameter, in the first stage
COARSE_TOLERANCE, COARSE_PASSES = 1.0, 500
STANDARDISED_TOLERANCE = 0.05  # steps are safest in standard units, so go far in them
STAGE_GROWTH, MIN_SAVING = 10, 3
FIRST_ROUND, LONGEST_ROUND = 25, 200  # in passes
PATIENCE = 100  # passes, before a large model is worth a thorough metric
REACH = (1.0, 3.0)  # nats of change in ln p within which a metric holds, well and roughly
MAX_DAMPED = 0.5  # of one direction; more, and a round may have ended only for its damping
KINK_DISTANCE = 0.05  # standard errors in each parameter, that kinks may add to the gradient
MAX_LEVEL_ERROR = 0.5  # nats; more, and ĉ counts as not determined


class Stop(IntEnum):
    CONVERGED = 0
    SEPARABLE = 1
    STALLED = 2
    EXHAUSTED = 3
    UNDEFINED = 4  # the objective or its gradient, at the start
    SCHEDULED = 5  # a stochastic method took all its steps


class Solution(NamedTuple):
    theta: Tensor
    value: Tensor
    stop: Tensor
    passes: Tensor  # over the whole sample
    distance: Tensor  # from the maximum in standard errors, as the gradient tells it
    level_error: Tensor  # the standard error of the data's mean ln p

    @property
    def converged(self) -> Tensor:
        return self.stop == Stop.CONVERGED


def solve(
    problems: Problems, theta: Tensor, tolerance: float, max_passes: int, watch: Watch
) -> Solution:
    """Climb from `theta` until the maximum is within about `tolerance` standard errors."""

    def improved(rounds: _Rounds) -> Tensor:
        start, found = rounds.theta.clone(), rounds.run(min(max_passes, COARSE_PASSES))
        # Few points may be separable, or have no maximum, where all of them have one.
        return found.theta.where(found.converged[:, None], start)

    def standardised(few: Problems, start: Tensor) -> Tensor:
        return improved(_Rounds(few, start, STANDARDISED_TOLERANCE, lambda theta: None))

    fewest, most = (each * theta.shape[1] for each in COARSE_POINTS)
    count = max(2 * ANCHORS, fewest, min(most, problems.sample.data_count // 6))
    given, sample, loose = theta, problems.sample, max(tolerance, COARSE_TOLERANCE)
    theta = suited_start(problems, theta, count, standardised)
    while MIN_SAVING * sum(sample.counts_within(count)) <= sample.x.shape[1]:
        theta = improved(_Rounds(problems.first(count), theta, loose, watch, rough=True))
        count *= STAGE_GROWTH
    solution = _Rounds(problems, theta, tolerance, watch).run(max_passes)
    undefined = (solution.stop == Stop.UNDEFINED)[:, None]
    if undefined.any():  # the start is at fault, or what suits some points rules out others
        require_defined(problems, given)
        theta = given.where(undefined, solution.theta)
        solution = _Rounds(problems, theta, tolerance, watch).run(max_passes)
    return solution


class _Rounds:
    """Rounds are cautious: damped, with short steps, for a long one can carry a scale or a mixture
    weight off to where it no longer matters and never returns. Only when they end is a bold round
    tried, to see that caution alone was not what stopped them."""

    def __init__(
        self, problems: Problems, theta: Tensor, tolerance: float, watch: Watch, rough: bool = False
    ) -> None:
        self.problems, self.tolerance, self.watch, self.rough = problems, tolerance, watch, rough
        self.unit = problems.sample.data_count**-0.5  # one standard error, in a metric
        self.theta = theta.clone()
        self.value, self.distance, self.level_error = theta.new_zeros(3, len(theta))
        self.passes = torch.zeros(len(theta), dtype=torch.long, device=theta.device)
        self.stop = torch.full_like(self.passes, Stop.EXHAUSTED)
        self.bold = torch.zeros_like(self.passes, dtype=torch.bool)

    def run(self, max_passes: int) -> Solution:
        length = FIRST_ROUND
        while (running := (self.stop == Stop.EXHAUSTED) & (self.passes < max_passes)).any():
            rows = running.nonzero()[:, 0]
            self._round(rows, min(length, max_passes - 1 - int(self.passes[rows].max())))
            length = min(length + length // 4, LONGEST_ROUND)
        self.stop[~(self.level_error < MAX_LEVEL_ERROR)] = Stop.SEPARABLE
        return Solution(
            self.theta, self.value, self.stop, self.passes, self.distance, self.level_error
        )

    def _round(self, rows: Tensor, passes: int) -> None:
        problems, start, bold = self.problems.take(rows), self.theta[rows], self.bold[rows, None]
        value, gradient = problems.evaluate(start, torch.arange(len(rows), device=rows.device))
        undefined = ~(value + gradient.sum(dim=1)).isfinite()
        if undefined.any():
            self.stop[rows[undefined]] = Stop.UNDEFINED
            return
        metric = measure(problems, start, gradient * ~bold, bool(self.passes.max() > PATIENCE))

        def evaluate(position: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
            own = active.nonzero()[:, 0]
            value, gradient = start.new_zeros(len(start)), torch.zeros_like(start)
            value[own], gradient[own] = problems.evaluate((start + metric.step(position))[own], own)
            return value, metric.gradient(gradient)

        def longest(position: Tensor, direction: Tensor) -> Tensor:
            room = (1 + self.theta[rows].abs()) / metric.step(direction).abs()
            room[:, -1] = torch.inf
            return room.amin(dim=1, keepdim=True).where(~bold, torch.inf)

        def move(position: Tensor) -> None:
            self.theta[rows] = start + metric.step(position)
            self.watch(self.theta)

        ascent = ascend(
            evaluate,
            value,
            metric.gradient(gradient),
            passes=passes,
            resolution=self.tolerance * self.unit,
            serious_drop=self.unit**2,
            longest=longest,
            watch=move,
        )
        self.value[rows] = ascent.value
        self.passes[rows] += 1 + ascent.passes
        self._judge(rows, ascent, metric)

    def _judge(self, rows: Tensor, ascent: Ascent, metric: Metric) -> None:
        distance, moved = ascent.gradient.norm(dim=1) / self.unit, ascent.position.norm(dim=1)
        reach = REACH[self.rough]
        flat = (distance < 2 * self.tolerance) & (moved < reach * metric.mass.sqrt())
        # At a kink the gradient never vanishes. There a fresh round finds nowhere to go.
        stuck = moved < 3 * self.tolerance * self.unit
        done = ascent.settled & (flat | stuck)
        hindered = (metric.damped > MAX_DAMPED) & (not self.rough)
        near = distance < 2 * max(1, self.tolerance, KINK_DISTANCE * self.theta.shape[1] ** 0.5)
        ended = done & ~hindered
        self.stop[rows[ended]] = torch.where(near, Stop.CONVERGED, Stop.STALLED)[ended]
        self.distance[rows], self.bold[rows] = distance, done & hindered

        level = torch.zeros_like(ascent.gradient)
        level[:, -1] = 1
        self.level_error[rows] = metric.gradient(level).norm(dim=1) * self.unit
