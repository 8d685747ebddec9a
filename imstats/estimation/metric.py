"""Coordinates for θ in which the objective is about equally curved in every direction.

They come from the slopes g = ∇ ln p_m, as the inverse square root of Σ w g gᵀ, which for NCE is
the matrix I of Theorem 3. So they know nothing of the units or the origin of the data and the
parameters, and a step of 1/√T_d in them is about one standard error.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from imstats.estimation.estimators import anchors
from imstats.estimation.objective import systematic_resample
from imstats.estimation.problems import Problems

MAX_DENSE = 500  # with more parameters, only their scales are measured
MAX_THOROUGH = 2000  # the same, when those have not been enough
POINTS_A_PARAMETER = 20
MIN_POINTS, MAX_POINTS = 500, 8000


class Metric(NamedTuple):
    basis: Tensor  # columns of steps in (α, c), (problems, size, size), or a diagonal in θ
    drift: Tensor  # the level's slope in α, and a 0
    mass: Tensor  # Σ w, (problems,)
    damped: Tensor  # the share of the curvature, summed over directions, that is damping

    def step(self, white: Tensor) -> Tensor:
        """A step in these coordinates, as one in θ."""
        if self.basis.ndim == 2:
            return self.basis * white
        step = (self.basis @ white[..., None])[..., 0]
        step[:, -1] += (self.drift * step).sum(dim=1)
        return step

    def gradient(self, gradient: Tensor) -> Tensor:
        """A gradient in θ, as one in these coordinates."""
        if self.basis.ndim == 2:
            return self.basis * gradient
        return ((gradient + self.drift * gradient[:, -1:])[:, None] @ self.basis)[:, 0]


def point_count(size: int) -> int:
    """Enough points to measure the curvature in `size` parameters."""
    return min(max(POINTS_A_PARAMETER * size, MIN_POINTS), MAX_POINTS)


def informative_points(problems: Problems, weights: Tensor) -> Tensor:
    """A few points of each problem, drawn in proportion to `weights`."""
    shares = (weights / weights.amax(dim=1, keepdim=True)).nan_to_num(1)
    rows = systematic_resample(shares, point_count(problems.family.size), 0.5)
    x = problems.sample.x
    return x.gather(1, rows[..., None].expand(-1, -1, x.shape[2]))


def lengths(matrix: Tensor) -> Tensor:
    """Of its columns, with 1 for an empty one."""
    norms = matrix.norm(dim=1)
    return norms.where(norms > torch.finfo(norms.dtype).tiny ** 0.25, 1)


def triangular(matrix: Tensor) -> Tensor:
    """R with RᵀR = MᵀM. It keeps the digits that forming MᵀM would lose on uncentred data."""
    return torch.linalg.qr(matrix, mode="r").R


def whitening(matrix: Tensor) -> Tensor:
    """A basis in which the columns of `matrix` are orthonormal, as far as they have the rank."""
    scales = lengths(matrix)
    _, strengths, directions = torch.linalg.svd(matrix / scales[:, None], full_matrices=False)
    # What changes nothing has no scale of its own, and its gradient is only rounding error.
    strengths = strengths.where(strengths > torch.finfo(matrix.dtype).eps ** 0.75, 1)
    return directions.mT / strengths[:, None] / scales[..., None]


def measure(
    problems: Problems, theta: Tensor, gradient: Tensor | None = None, thorough: bool = False
) -> Metric:
    """With a `gradient`, the metric is damped as in Levenberg's method, in proportion to its size.

    A step along it then changes no parameter by much more than 1 + its magnitude.
    """
    gradient = torch.zeros_like(theta) if gradient is None else gradient
    count, sample = point_count(problems.family.size), problems.sample
    few = problems._replace(sample=sample.first(2 * count)._replace(nu=sample.nu))
    weights = few.curvatures(theta)
    # Where data and noise hardly overlap, few points carry weight, and all must be searched.
    if not (weights.sum(dim=1).square() > count * weights.square().sum(dim=1)).all():
        few, weights = problems, problems.curvatures(theta)
    dense = problems.family.size <= (MAX_THOROUGH if thorough else MAX_DENSE)
    parts = [_measure(dense, *group) for group in few.groups(theta, gradient, weights)]
    return Metric(*map(torch.cat, zip(*parts, strict=True)))


def _measure(
    dense: bool, problems: Problems, theta: Tensor, gradient: Tensor, weights: Tensor
) -> Metric:
    family, _, sample = problems
    mass = weights.sum(dim=1).clamp(min=torch.finfo(theta.dtype).eps ** 2)
    # The anchors all count, by their own weights, so that a level that they leave loose shows.
    own, others = anchors(weights, sample), weights.clone()
    anchors(others, sample).zero_()
    chosen = informative_points(problems, others)
    shared = (others.sum(dim=1, keepdim=True) / chosen.shape[1]).expand(chosen.shape[:2])
    floor = torch.finfo(theta.dtype).eps * mass[:, None] / sample.data_count
    roots = torch.cat([own.maximum(floor), shared], dim=1).sqrt()

    slopes = family.slopes(theta[:, :-1], torch.cat([anchors(sample.x, sample), chosen], dim=1))
    drift = anchors(slopes, sample).mean(dim=1)
    drift[:, -1] = 0
    slopes *= roots[..., None]
    factor = triangular(slopes) if dense else slopes

    # Each slope about its mean, which for one that is constant leaves only rounding error.
    spreads = lengths(factor - factor[..., -1:] * drift[:, None])
    spreads = spreads.maximum(torch.finfo(theta.dtype).eps ** 0.5 * lengths(factor))
    ridge = (gradient / spreads).norm(dim=1, keepdim=True).nan_to_num(0, 0) / (1 + theta.abs())
    ridge[:, -1] = 0
    if not dense:
        basis = 1 / torch.hypot(spreads, ridge)
        return Metric(basis, drift, mass, (ridge * basis).square().sum(dim=1))
    basis = whitening(torch.cat([factor, ridge.diag_embed()], dim=1))
    return Metric(basis, drift, mass, (ridge[..., None] * basis).square().sum(dim=(1, 2)))
