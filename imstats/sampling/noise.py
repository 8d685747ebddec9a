"""Noise distributions p_n: samples that come with their log-density."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import torch
from torch import Generator, Tensor

from imstats.devices import for_float64
from imstats.errors import require
from imstats.models.energy import EnergyModel

CHUNK_ROWS = 2048
POOL_NUMBERS = 2**23
MIN_OWN_SPREAD = 1e-6  # of a coordinate's, given the earlier ones; less is only rounding


class Points(NamedTuple):
    x: Tensor  # (count, dim)
    log_noise: Tensor  # ln p_n(x), (count,)

    def take(self, rows: Tensor) -> "Points":
        return Points(self.x.index_select(0, rows), self.log_noise.index_select(0, rows))

    def first(self, count: int) -> "Points":
        return Points(self.x[:count], self.log_noise[:count])

    def split(self, rows: int) -> Iterator["Points"]:
        return map(Points, self.x.split(rows), self.log_noise.split(rows))


class Noise(ABC):
    dim: int
    sphere = False

    @abstractmethod
    def log_prob(self, x: Tensor) -> Tensor:
        """ln p_n(x), of shape (count,)."""

    @abstractmethod
    def sample(self, count: int, generator: Generator) -> Points:
        """Independent points, (count, dim), with their ln p_n."""

    def to(self, like: Tensor) -> "Noise":
        """The same distribution, on the device and, if it can be, in the precision of `like`."""
        return self

    def label(self, x: Tensor) -> Points:
        return Points(x, self.log_prob(x))

    def batches(self, count: int, generator: Generator) -> Iterator[Points]:
        """`sample`, a chunk at a time."""
        for start in range(0, count, CHUNK_ROWS):
            yield self.sample(min(CHUNK_ROWS, count - start), generator)

    def stream(self, count: int, generator: Generator) -> Callable[[], Points]:
        """Return a source of batches."""
        return lambda: self.sample(count, generator)


class NormalNoise(Noise):
    """A distribution that is a function of `dim` independent standard normal numbers."""

    @abstractmethod
    def from_normal(self, z: Tensor) -> Points:
        """Turn standard normal numbers, (dim, count), into samples. May overwrite `z`."""

    def sample(self, count: int, generator: Generator) -> Points:
        return self.from_normal(_normal(self.dim, count, generator))

    def stream(self, count: int, generator: Generator) -> Callable[[], Points]:
        """Return a source of batches that costs a fraction of what `sample` does.

        Drawing normal numbers takes as long as the model's forward pass. So a pool of rows is
        drawn once, and each batch picks `dim` distinct rows, in random order, as its coordinates.
        """
        pool = _normal(max(8 * self.dim, POOL_NUMBERS // count), count, generator)

        def draw() -> Points:
            rows = torch.randperm(len(pool), generator=generator, device=pool.device)
            return self.from_normal(pool.index_select(0, rows[: self.dim]))

        return draw


def noise_for(data: Tensor, sphere: bool) -> Noise:
    """The paper's noise: uniform on the sphere, and in Rⁿ the Gaussian that matches `data`."""
    return SphereNoise(data.shape[1]) if sphere else GaussianNoise.matching(data)


def white_noise(model: EnergyModel) -> Noise:
    """`noise_for` any whitened data in the model's domain."""
    if model.sphere:
        return SphereNoise(model.dim)
    identity = torch.eye(model.dim, device=model.c.device)
    return GaussianNoise(identity.new_zeros(model.dim), identity)


def moments(data: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and covariance, in float64, of (…, count, dim)."""
    columns = for_float64(data).mT.to(
        torch.float64, memory_format=torch.contiguous_format, copy=True
    )
    mean = columns.mean(dim=-1)
    columns -= mean[..., None]
    return mean, columns @ columns.mT / (data.shape[-2] - 1)


def _normal(rows: int, columns: int, generator: Generator) -> Tensor:
    return torch.randn(rows, columns, generator=generator, device=generator.device)


class SphereNoise(NormalNoise):
    """Uniform on the points with Σx = 0 and Σx² = n − 1, a sphere in n − 1 dimensions (Eq. 22).

    ln p_n is minus the logarithm of its area: −225.038 for n = 160.
    """

    sphere = True

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self.radius = math.sqrt(dim - 1)
        half = (dim - 1) / 2
        unit_area = math.log(2) + half * math.log(math.pi) - math.lgamma(half)
        self.log_density = -unit_area - (dim - 2) * math.log(self.radius)

    def log_prob(self, x: Tensor) -> Tensor:
        return x.new_full(x.shape[:1], self.log_density)

    def from_normal(self, z: Tensor) -> Points:
        z -= z.mean(dim=0)
        z *= self.radius * (z * z).sum(dim=0).rsqrt()
        return self.label(z.T)


class GaussianNoise(NormalNoise):
    """N(mean, covariance) in Rⁿ."""

    def __init__(
        self, mean: Tensor, covariance: Tensor, dtype: torch.dtype = torch.float32
    ) -> None:
        self.dim = len(mean)
        factor, failed = torch.linalg.cholesky_ex(for_float64(covariance).double())
        require(
            not failed and (factor.diagonal() > MIN_OWN_SPREAD * factor.norm(dim=1)).all(),
            "the covariance of the noise is singular: a coordinate is constant or follows from "
            "the others, or there are too few points; use fewer dimensions",
        )
        self.mean, self.factor = mean.to(dtype), factor.to(dtype).to(mean.device)
        self.log_peak = -factor.diagonal().log().sum().item() - self.dim / 2 * math.log(2 * math.pi)

    @classmethod
    def matching(cls, data: Tensor, dtype: torch.dtype = torch.float32) -> Self:
        """The Gaussian with the mean and covariance of `data`, (count, dim)."""
        mean, covariance = moments(data)
        return cls(mean.to(dtype).to(data.device), covariance, dtype)

    def widened(self, scale: float) -> Self:
        wider = copy.copy(self)
        wider.factor, wider.log_peak = (
            scale * self.factor,
            self.log_peak - self.dim * math.log(scale),
        )
        return wider

    def to(self, like: Tensor) -> Noise:
        moved = copy.copy(self)
        moved.mean, moved.factor = self.mean.to(like), self.factor.to(like)
        return moved

    def log_prob(self, x: Tensor) -> Tensor:
        centred = x - self.mean.to(x)
        z = torch.linalg.solve_triangular(self.factor.to(x).T, centred, upper=True, left=False)
        return self._log_density(z.T)

    def from_normal(self, z: Tensor) -> Points:
        z = z.to(self.mean.dtype)
        return Points(torch.addmm(self.mean[:, None], self.factor, z).T, self._log_density(z))

    def _log_density(self, z: Tensor) -> Tensor:
        return self.log_peak - 0.5 * (z * z).sum(dim=0)
