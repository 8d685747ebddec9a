"""What `fit` returns."""

import itertools
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from imstats.estimation.family import Family
from imstats.estimation.problems import Problems
from imstats.estimation.solver import MAX_LEVEL_ERROR, Solution, Stop
from imstats.estimation.uncertainty import Uncertainty
from imstats.models.energy import EnergyModel

MAX_LISTED = 40


class Errors(NamedTuple):
    covariance: Tensor  # in the order of `Fit.labels`; NaN for what is not identified
    standard_errors: dict[str, Tensor]  # keyed like `Fit.parameters`; inf for the same


class Trace(NamedTuple):
    seconds: Tensor  # (marks,), divided among the problems that were solved together
    parameters: dict[str, Tensor]  # each (marks, …); c is not traced


class Recorder:
    """Keeps θ against the clock, at times that are a few per cent apart."""

    def __init__(self, wanted: bool) -> None:
        self.wanted, self.started = wanted, time.perf_counter()
        self.seconds: list[float] = []
        self.thetas: list[Tensor] = []

    def watch(self, theta: Tensor, last: bool = False) -> None:
        now = time.perf_counter() - self.started
        if self.wanted and (last or not self.seconds or now > 1.05 * self.seconds[-1]):
            self.seconds.append(now)
            self.thetas.append(theta.clone())

    def traces(self, family: Family, theta: Tensor) -> list[Trace | None]:
        self.watch(theta, last=True)
        if not self.wanted:
            return [None] * len(theta)
        seconds = torch.tensor(self.seconds) / len(theta)
        return [Trace(seconds, family.unpack(own[:, :-1])) for own in torch.stack(self.thetas, 1)]


def named(family: Family, values: Tensor) -> dict[str, Tensor]:
    """(α, c) by name. A module's own parameter `c` gives way to the normaliser."""
    own = family.unpack(values[..., :-1])
    return {"density.c" if k == "c" else k: v for k, v in own.items()} | {"c": values[..., -1]}


@dataclass(frozen=True, eq=False)
class Fit:
    """An estimate, why the search for it stopped, and how far to trust it."""

    _family: Family = field(repr=False)
    estimate: Tensor  # (α, c) as one vector
    objective: float
    converged: bool
    stop_reason: str
    passes: int
    sandwich: Errors | None = None
    theorem_3: Errors | None = None
    trace: Trace | None = None

    @cached_property
    def model(self) -> EnergyModel:
        """A fitted copy of the module, as `model.density`, with `log_prob` and `c`."""
        model = self._family.model_at(self.estimate[:-1])
        model.c.detach().copy_(self.estimate[-1])
        return model

    @property
    def c(self) -> float:
        return self.estimate[-1].item()

    @property
    def parameters(self) -> dict[str, Tensor]:
        return named(self._family, self.estimate)

    @property
    def labels(self) -> list[str]:
        """A name for each entry of `estimate`, such as `weight[0, 2]`."""
        return [
            name + (str(list(index)) if index else "")
            for name, value in self.parameters.items()
            for index in itertools.product(*map(range, value.shape))
        ]

    @property
    def standard_errors(self) -> dict[str, Tensor] | None:
        """The sandwich's, which hold whether or not the model is right."""
        return self.sandwich.standard_errors if self.sandwich else None

    @property
    def unidentified(self) -> list[str] | None:
        """The entries that can change, alone or together, and leave ln p⁰ + c as it is."""
        if not self.sandwich:
            return None
        return list(itertools.compress(self.labels, self.sandwich.covariance.diagonal().isnan()))

    def __repr__(self) -> str:
        rows = [["", "estimate"], *([k, f"{v:.6g}"] for k, v in self._listed(self.estimate))]
        for title, errors in ("sandwich se", self.sandwich), ("Theorem 3 se", self.theorem_3):
            if errors:
                flat = torch.cat([value.flatten() for value in errors.standard_errors.values()])
                cells = [title, *(f"{v:.2g}" for _, v in self._listed(flat))]
                rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
        lines = [self.stop_reason, *aligned(rows)]
        if len(self.estimate) > MAX_LISTED:
            lines.append(f"and {len(self.estimate) - 1:,} parameters")
        if unidentified := self.unidentified:
            lines.append(f"not identified: {', '.join(unidentified)}")
        return "\n".join(lines)

    def _listed(self, values: Tensor) -> list[tuple[str, float]]:
        if len(values) > MAX_LISTED:
            return [("c", values[-1].item())]
        return list(zip(self.labels, values.tolist(), strict=True))


def aligned(rows: list[list[str]]) -> list[str]:
    """Rows of a table as lines, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _errors(family: Family, covariance: Tensor, unidentified: Tensor) -> Errors:
    spreads = covariance.diagonal().clamp(min=0).sqrt().masked_fill(unidentified, torch.inf)
    hidden = unidentified | unidentified[:, None]
    return Errors(covariance.masked_fill(hidden, torch.nan), named(family, spreads))


def _reason(stop: int, passes: int, distance: float, level_error: float, tolerance: float) -> str:
    after = f"after {passes:,} passes"
    gap = f"the gradient puts the maximum {distance:.2g} standard errors away"
    match stop:
        case Stop.CONVERGED if distance < 2 * tolerance:
            return f"converged {after}: {gap}"
        case Stop.CONVERGED:
            return (
                f"converged {after}: no step of {tolerance:g} standard errors gains, as at a kink"
            )
        case Stop.SEPARABLE:
            return (
                "not converged: data and noise are so separable, at least in part, that ĉ is not "
                f"determined; the data's mean ln p has a standard error of {level_error:.2g} nats, "
                f"and at most {MAX_LEVEL_ERROR} is wanted. Use noise that is closer to the data, "
                "or more of it"
            )
        case Stop.STALLED:
            return (
                f"not converged: {after} no step gains, though {gap}. A parameter may be at the "
                "edge of its range, or have lost its effect"
            )
        case Stop.EXHAUSTED:
            return f"not converged: it reached max_passes {after}, and {gap}"
        case Stop.SCHEDULED:
            return "not known to have converged: it took all its steps"
    return "not converged: the objective or its gradient is not finite"


def collect(
    problems: Problems,
    solution: Solution,
    uncertainty: Uncertainty | None,
    recorder: Recorder,
    tolerance: float,
) -> list[Fit]:
    """A Fit for each problem. `uncertainty` is of those that converged."""
    family, theta = problems.family, solution.theta
    estimates = torch.cat([theta[:, :-1], problems.c(theta)[:, None]], dim=1)
    traces, spreads = recorder.traces(family, theta), zip(*uncertainty or (), strict=True)
    fits = []
    for estimate, trace, value, stop, passes, distance, level_error in zip(
        estimates, traces, *(column.tolist() for column in solution[1:]), strict=True
    ):
        converged, sandwich, theorem_3 = stop == Stop.CONVERGED, None, None
        if converged and uncertainty:
            *covariances, unidentified = next(spreads)
            sandwich, theorem_3 = (_errors(family, each, unidentified) for each in covariances)
        reason = _reason(stop, passes, distance, level_error, tolerance)
        fits.append(
            Fit(family, estimate, value, converged, reason, passes, sandwich, theorem_3, trace)
        )
    return fits
