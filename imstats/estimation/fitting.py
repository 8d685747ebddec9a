"""Fit any module that returns ln p⁰."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from imstats.data.memory import keep_freed_memory
from imstats.errors import require, require_positive, require_seed
from imstats.estimation import inputs, probes
from imstats.estimation.divergence import ContrastiveDivergence
from imstats.estimation.estimators import NCE, Estimator, anchors
from imstats.estimation.family import Family
from imstats.estimation.metric import MAX_DENSE, MAX_THOROUGH, point_count
from imstats.estimation.objective import chance_objective
from imstats.estimation.problems import Problems
from imstats.estimation.results import Fit, Recorder, collect
from imstats.estimation.settings import TrainSettings
from imstats.estimation.solver import solve
from imstats.estimation.trainer import train
from imstats.estimation.uncertainty import uncertainty
from imstats.sampling.noise import GaussianNoise, Noise

MAX_WITH_ERRORS = 200  # parameters, by default
BATCH_NUMBERS = 2**24  # in the samples of the problems that are solved together
MINIBATCH_RATE = 0.003


@dataclass(frozen=True)
class FitSettings:
    """The keywords of `fit` and `fit_many`."""

    nu: float = 10.0
    noise: Noise | Distribution | None = None  # by default, the Gaussian that matches the data
    method: Estimator = field(default_factory=NCE)
    seed: int = 0
    errors: bool | None = None  # by default, for NCE on a small model
    solver: Literal["auto", "precise", "minibatch"] = "auto"
    tolerance: float = 1e-3  # in standard errors
    max_passes: int = 2000
    dtype: torch.dtype | None = None  # by default float64, if the module can run in it
    trace: bool = False

    def __post_init__(self) -> None:
        require_positive(nu=self.nu, tolerance=self.tolerance, max_passes=self.max_passes)
        require_seed(self.seed)
        require(
            isinstance(self.method, Estimator),
            f"method must be an estimator such as imstats.ScoreMatching(), not {self.method!r}",
        )
        require(
            self.solver in ("auto", "precise", "minibatch"),
            "solver must be auto, precise or minibatch",
        )
        require(
            self.dtype in (None, torch.float32, torch.float64),
            "dtype must be torch.float32 or torch.float64",
        )
        require(
            isinstance(self.method, NCE) or not (self.errors or self.solver == "minibatch"),
            "standard errors and the minibatch solver are for NCE only",
        )


def fit(module: nn.Module, data: Any, nu: float = 10, **settings: Any) -> Fit:
    """Estimate the parameters of `module`, and c = −ln Z, by noise-contrastive estimation.

    `data` is an array or a tensor with one point a row. `module(x)` takes a batch of such rows and
    returns ln p⁰, of shape (batch,). It gives the start and is left unchanged. `nu` is the ratio of
    noise to data, and `FitSettings` lists the other keywords, such as `noise` and `method`.

        result = imstats.fit(module, data)
        print(result)  # why it stopped, and each estimate with its standard error
        result.model.log_prob(x)  # ln p⁰(x) + ĉ
    """
    return fit_many(module, [data], nu, **settings)[0]


@torch.inference_mode(False)
def fit_many(
    module: nn.Module,
    datasets: Sequence[Any],
    nu: float = 10,
    *,
    starts: Mapping[str, Any] | None = None,
    **settings: Any,
) -> list[Fit]:
    """`fit` for each of many datasets of one shape, solved side by side in bounded memory.

    `starts` may give a parameter its own initial value for each dataset, along a leading axis.
    """
    require(len(datasets), "there are no datasets to fit")
    keep_freed_memory()
    job = _Job(module, datasets, FitSettings(nu, **settings))
    alpha = inputs.initial_values(job.family, starts or {}, len(datasets))
    with torch.no_grad():
        if job.by_minibatch:
            return [job.train(index, start) for index, start in enumerate(alpha)]
        batches = torch.arange(len(datasets)).tensor_split(math.ceil(len(datasets) / job.batch))
        return [result for rows in batches for result in job.solve(rows.tolist(), alpha[rows])]


class _Job:
    """One call's model, data and noise, checked."""

    def __init__(self, module: nn.Module, datasets: Sequence[Any], settings: FitSettings) -> None:
        self.settings, method = settings, settings.method
        self.data = inputs.Datasets(datasets, probes.device_of(module), settings.seed)
        self.noise = inputs.as_noise(settings.noise, self.data.shape)
        self.indices = inputs.holds_indices(self.noise)

        size = sum(value.numel() for value in module.parameters() if value.requires_grad)
        large = size > MAX_THOROUGH and isinstance(method, NCE) and not self.indices
        self.by_minibatch = large if settings.solver == "auto" else settings.solver == "minibatch"
        self.errors = size <= MAX_WITH_ERRORS if settings.errors is None else settings.errors
        require(
            not settings.errors or (size <= MAX_DENSE and not self.by_minibatch),
            f"standard errors need the precise solver and at most {MAX_DENSE} parameters",
        )

        dtypes = [settings.dtype] if settings.dtype else [torch.float64, torch.float32]
        dtypes = [torch.float32] if self.by_minibatch else dtypes
        x = self.data.rows(0, torch.long if self.indices else torch.float64)
        sphere = bool(self.noise and self.noise.sphere)
        require(
            not (method.needs_open_space and (sphere or self.indices)),
            f"{type(method).__name__} needs continuous data in Rⁿ",
        )
        self.family = probes.probe(module, x, self.data.shape, sphere, dtypes, method)
        self.noise = self.noise and self.noise.to(self.family.model.c)
        self.dtype = self.family.model.c.dtype

    @property
    def batch(self) -> int:
        """How many problems to solve together."""
        count, dim = self.data.count, self.family.model.dim
        count += inputs.noise_count(self.settings.nu, count, dim) * self.settings.method.uses_noise
        slopes = point_count(self.family.size) * self.family.size
        return max(1, BATCH_NUMBERS // (count * (dim + 1) + slopes))

    def solve(self, indices: list[int], alpha: Tensor) -> list[Fit]:
        settings, method = self.settings, self.settings.method
        recorder = Recorder(settings.trace)
        datasets = (self.data.rows(i, torch.long if self.indices else self.dtype) for i in indices)
        generators = [self.data.generator(index) for index in indices]
        sample = inputs.draw_sample(
            datasets, generators, self.noise, method, settings.nu, self.dtype
        )
        problems = Problems(self.family, method, sample)
        # This level makes the model as high as the noise, on average over the data.
        theta = torch.cat([alpha, anchors(sample.log_noise, sample).mean(dim=1, keepdim=True)], 1)
        if isinstance(method, ContrastiveDivergence):
            solution = method.run(problems, theta, generators[0], recorder.watch)
        else:
            solution = solve(
                problems, theta, settings.tolerance, settings.max_passes, recorder.watch
            )
        rows, spread = solution.converged.nonzero()[:, 0], None
        if self.errors and isinstance(method, NCE) and len(rows):
            spread = uncertainty(problems.take(rows), solution.theta[rows], matched=not self.noise)
        return collect(problems, solution, spread, recorder, settings.tolerance)

    @torch.enable_grad()
    def train(self, index: int, alpha: Tensor) -> Fit:
        model, x = self.family.model_at(alpha), self.data.rows(index, self.dtype)
        noise = self.noise or GaussianNoise.matching(x)
        held = math.ceil(len(x) / 10)
        seed = self.data.generator(index).initial_seed()
        settings = TrainSettings(nu=self.settings.nu, rate=MINIBATCH_RATE, seed=seed)
        result = train(model, x[held:], noise, settings, holdout=x[:held])
        estimate = torch.cat([Family(model).start(), model.c.detach()[None]])
        reason = f"not known to have converged: the minibatch trainer {result.stop_reason}"
        if result.objective["holdout"] < chance_objective(settings.nu):
            reason += ". It fits worse than the noise: whiten the data, or use the precise solver"
        passes = result.checks[-1].step * settings.batch // len(x)
        return Fit(self.family, estimate, result.objective["train"], False, reason, passes)
