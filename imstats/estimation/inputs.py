"""Users' data and noise, as the samples that the precise solver takes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.distributions import Distribution

from imstats.data.arrays import real_array
from imstats.devices import for_float64
from imstats.errors import ImstatsError, require
from imstats.estimation.estimators import Estimator
from imstats.estimation.family import Family
from imstats.estimation.samples import Sample
from imstats.sampling.distributions import DistributionNoise
from imstats.sampling.noise import GaussianNoise, Noise

MAX_NOISE_POINTS, MAX_NOISE_NUMBERS = 2**23, 2**28  # for one problem


class Datasets:
    """Arrays or tensors of one shape, with points along their first axis."""

    def __init__(self, datasets: Sequence[Any], device: torch.device, seed: int) -> None:
        self.datasets, self.seed = datasets, seed
        first = _as_points(datasets[0])
        self.count, self.shape = len(first), tuple(first.shape[1:])
        self.device = first.device if device.type == "cpu" else device
        self.order = torch.randperm(self.count, generator=self.generator(-1), device=self.device)

    def rows(self, index: int, dtype: torch.dtype) -> Tensor:
        """(count, dim), in a random order, so that the first few are like the whole."""
        points = _as_points(self.datasets[index])
        require(
            points.shape == (self.count, *self.shape),
            f"dataset {index} has shape {tuple(points.shape)}, and the first has "
            f"{(self.count, *self.shape)}",
        )
        require(
            dtype.is_floating_point or (points == points.long()).all(),
            "the noise draws categories, so the data must be whole numbers",
        )
        return points.reshape(self.count, -1).to(self.device, dtype).index_select(0, self.order)

    def generator(self, index: int) -> Generator:
        """Seeded by a hash, or data drawn after `torch.manual_seed(0)` would be their own noise."""
        (seed,) = np.random.SeedSequence([self.seed, index + 1]).generate_state(1)
        return Generator(self.device).manual_seed(int(seed))


def _as_points(data: Any) -> Tensor:
    if isinstance(data, Tensor):
        require(not data.is_complex(), f"the data must hold real numbers, not {data.dtype}")
        require(
            data.sum().isfinite() or data.isfinite().all(),
            "the data must not hold NaN or infinite values",
        )
    else:
        require(not np.ma.is_masked(data), "the data must not hold masked values")
        data = torch.from_numpy(np.require(real_array(data, "the data"), requirements=["C", "W"]))
    require(
        data.ndim and len(data) > 1 and data.numel(),
        f"the data must hold at least 2 points, one a row, but have shape {tuple(data.shape)}",
    )
    return for_float64(data.detach())


def initial_values(family: Family, starts: Mapping[str, Any], count: int) -> Tensor:
    """α for each of `count` problems: the module's own, but for the parameters in `starts`."""
    alpha = family.start().repeat(count, 1)
    views = family.unpack(alpha)
    for name, values in starts.items():
        require(name in views, f"starts names {name!r}, and the module learns {list(views)}")
        given = torch.as_tensor(values, dtype=alpha.dtype).detach()
        wanted, found = tuple(views[name].shape), tuple(given.shape)
        require(
            found == wanted,
            f"starts[{name!r}] must have shape {wanted}, not {found}",
        )
        views[name].copy_(given)
    return alpha


def as_noise(noise: Noise | Distribution | None, shape: tuple[int, ...]) -> Noise | None:
    if isinstance(noise, Distribution):
        return DistributionNoise(noise, shape)
    if noise is not None and not isinstance(noise, Noise):
        raise ImstatsError(
            "noise must be GaussianNoise, SphereNoise or a torch.distributions object, "
            f"not {type(noise).__name__}"
        )
    require(
        noise is None or noise.dim == math.prod(shape),
        f"the noise has {noise and noise.dim} dimensions and the data have {math.prod(shape)}",
    )
    return noise


def holds_indices(noise: Noise | None) -> bool:
    """Whether the points are categories, which a module may look up and so needs as integers."""
    return isinstance(noise, DistributionNoise) and not noise.example.is_floating_point()


def noise_count(nu: float, data_count: int, dim: int) -> int:
    """T_n = ν T_d, up to a cap. Past the cap, each noise point stands for several."""
    cap = max(data_count, min(MAX_NOISE_POINTS, MAX_NOISE_NUMBERS // dim))
    return max(1, round(min(nu * data_count, cap)))


def draw_sample(
    datasets: Iterable[Tensor],
    generators: Sequence[Generator],
    noise: Noise | None,
    estimator: Estimator,
    nu: float,
    dtype: torch.dtype,
) -> Sample:
    """Without `noise`, each of `datasets`, (count, dim), gets the Gaussian that matches it."""
    for index, (data, generator) in enumerate(zip(datasets, generators, strict=True)):
        data_count, dim = data.shape
        count = noise_count(nu, data_count, dim) * estimator.uses_noise
        if not index:
            x = data.new_empty(len(generators), dim, data_count + count).mT
            log_noise = x.new_zeros(x.shape[:2], dtype=dtype)
        x[index, :data_count] = data
        if count:
            data = x[index, :data_count]
            own = noise or GaussianNoise.matching(data, dtype)
            log_noise[index, :data_count] = own.log_prob(data)
            contrast = estimator.contrast(data, own, count, generator)
            x[index, data_count:], log_noise[index, data_count:] = contrast
    require(
        log_noise.sum().isfinite(),
        "the noise must cover the data, but its density is 0 or infinite at some points",
    )
    return Sample(x, log_noise, data_count, nu)
