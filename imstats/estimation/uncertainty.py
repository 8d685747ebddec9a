"""Standard errors of an NCE estimate.

The estimate solves Σ r g = 0, with g = ∇ ln p_m, r = (1 − h)/T_d for data and −νh/T_n for noise.
So its covariance is the sandwich H⁻¹ V H⁻¹, where V is the variance of that sum and −H its
derivative. If the model holds the data's law, H is I = E_d[(1 − h) g gᵀ] and the sandwich becomes

    Σ / T_d,    Σ = I⁻¹ − (1 + 1/ν) I⁻¹ m mᵀ I⁻¹,    m = E_d[(1 − h) g]        (Theorem 3).
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from imstats.estimation.estimators import NCE
from imstats.estimation.family import UNDEFINED
from imstats.estimation.metric import informative_points, lengths, measure
from imstats.estimation.problems import Problems
from imstats.sampling.noise import moments

MIN_INFORMATION = 1e-9  # in the metric, where a direction that matters has about 1
MIN_LOADING = 1e-4  # of a parameter, on a direction without information
MAX_BEND = 0.1  # of the change in ln p over a finite difference


class Uncertainty(NamedTuple):
    """For (α, c). The rows and columns of parameters that are not identified mean nothing."""

    sandwich: Tensor  # (problems, size, size)
    theorem_3: Tensor
    unidentified: Tensor  # (problems, size)


def uncertainty(problems: Problems, theta: Tensor, matched: bool) -> Uncertainty:
    """`matched` says that the noise is the Gaussian fitted to these same data."""
    return _Estimate(problems, theta, matched).uncertainty()


def _sum_outer(weights: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return ((left * weights[..., None]).mT @ right).double()


class _Estimate:
    """Sums run in the metric's coordinates, where they are well conditioned."""

    def __init__(self, problems: Problems, theta: Tensor, matched: bool) -> None:
        self.problems, self.theta, self.matched = problems, theta, matched
        self.metric = measure(problems, theta)
        margins, weights = NCE().margins(theta, problems.terms(theta), problems.sample)
        self.h = (margins * weights.sign()).sigmoid()
        self.residuals = weights * (-margins).sigmoid()
        self.curvatures = self.residuals.abs() * margins.sigmoid()
        self.few = problems.at(informative_points(problems, self.curvatures))
        if matched:
            mean, covariance = moments(problems.sample.data)
            self.mean = mean[:, None].to(theta)
            self.whitening = torch.linalg.cholesky(covariance).inverse().mT.to(theta)

    def uncertainty(self) -> Uncertainty:
        sample, basis = self.problems.sample, self.metric.basis.double()
        information, sway = self._information()
        strengths, directions = torch.linalg.eigh(information)
        blind = strengths < MIN_INFORMATION
        scales = lengths(self.problems.family.slopes(self.theta[:, :-1], self.few.sample.x))
        loadings = (scales[..., None] * basis @ directions).abs()
        shares = loadings / loadings.amax(dim=1, keepdim=True)
        unidentified = ((shares > MIN_LOADING) & blind[:, None]).any(dim=2)

        # From here on I is the identity, and what cannot be identified is left out.
        root = directions * strengths.rsqrt().where(~blind, 0)[:, None]
        steps = basis @ root
        hessian = torch.eye(root.shape[1]).to(root) - self._residual_curvature(steps)
        bread = steps @ torch.linalg.pinv(hessian, hermitian=True) @ root.mT
        sandwich = bread @ self._variance(sway) @ bread.mT

        theorem_3 = steps @ steps.mT
        theorem_3[:, -1, -1] -= 1 + 1 / sample.nu  # m is I's column for c, whose slope is 1
        return Uncertainty(sandwich, theorem_3 / sample.data_count, unidentified)

    def _parts(self, first: int, end: int) -> Iterator[tuple[slice, Tensor]]:
        """Runs of points, with their slopes."""
        family, _, sample = self.problems
        width = max(family.size, self.matched * sample.x.shape[2] ** 2)
        rows = max(1, family.rows(width) // len(self.theta))
        for start in range(first, end, rows):
            run = slice(start, min(start + rows, end))
            slopes = family.slopes(self.theta[:, :-1], sample.x[:, run])
            yield run, slopes @ self.metric.basis

    def _noise_scores(self, run: slice) -> Tensor:
        """∇ ln p_n in the matched noise's mean and covariance, at a Fisher information of 1."""
        x = self.problems.sample.x[:, run]
        if not self.matched:
            return self.theta.new_empty(*x.shape[:2], 0)
        z = (x - self.mean) @ self.whitening
        second = z[..., None] * z[..., None, :] - torch.eye(z.shape[2]).to(z)
        return torch.cat([z, second.flatten(2) / 2**0.5], dim=2)

    def _information(self) -> tuple[Tensor, Tensor]:
        """I, from data and noise together, and how Σ r g sways with the noise's parameters."""
        information = sway = self.theta.new_zeros((), dtype=torch.float64)
        for run, slopes in self._parts(0, self.h.shape[1]):
            information = information + _sum_outer(self.curvatures[:, run], slopes, slopes)
            weights = self.h[:, run] * self.residuals[:, run]
            sway = sway + _sum_outer(weights, slopes, self._noise_scores(run))
        return information, sway.to(self.theta)

    def _variance(self, sway: Tensor) -> Tensor:
        """V. The counts of data and noise are fixed, so each varies about its own mean.

        A datum also moves the matched noise, and under a wrong model that moves the estimate.
        """
        data_count, count = self.problems.sample.data_count, self.h.shape[1]
        variance = sway.new_zeros((), dtype=torch.float64)
        for first, end in (0, data_count), (data_count, count):
            total = variance.new_zeros(())
            for run, slopes in self._parts(first, end):
                pulls = self.residuals[:, run, None] * slopes
                if first == 0:
                    pulls += self._noise_scores(run) @ sway.mT / data_count
                variance = variance + (pulls.mT @ pulls).double()
                total = total + pulls.sum(dim=1, keepdim=True).double()
            variance = variance - total.mT @ total / (end - first)
        return variance

    def _residual_curvature(self, steps: Tensor) -> Tensor:
        """Σ r ∇² ln p_m along the columns of `steps`, which is I − H.

        Autograd finds no curvature in |u|, though its kink holds plenty. So this is a difference
        of gradients, as wide as the bandwidth of a density estimate.
        """
        problems, theta = self.problems, self.theta
        bandwidth = (
            self.metric.mass.sqrt() * (self.metric.mass * problems.sample.data_count) ** -0.2
        )
        columns = []
        for direction in steps.to(theta).unbind(dim=2):
            if not direction.any():
                columns.append(direction)
                continue
            width = _straight_width(self.few, theta, direction, bandwidth)[:, None]
            ahead, behind = (
                problems.pull(theta + sign * width * direction, self.residuals) for sign in (1, -1)
            )
            columns.append((ahead - behind) / (2 * width))
        curvature = steps.mT @ torch.stack(columns, dim=2).double().nan_to_num(0, 0, 0)
        return (curvature + curvature.mT) / 2


def _straight_width(few: Problems, theta: Tensor, direction: Tensor, width: Tensor) -> Tensor:
    """Halve `width` until ln p is defined, and nearly linear, that far either way."""
    middle = few.terms(theta)
    for _ in range(40):
        try:
            ahead, behind = (few.terms(theta + s * width[:, None] * direction) for s in (1, -1))
        except UNDEFINED:
            width = width / 2
            continue
        bend = (ahead + behind) / 2 - middle
        size = (bend - bend.mean(dim=1, keepdim=True)).abs().mean(dim=1)
        slope = ((ahead - behind) / 2).std(dim=1)
        straight = size <= MAX_BEND * slope + torch.finfo(theta.dtype).eps ** 0.5
        if straight.all():
            break
        width = width.where(straight, width / 2)
    return width
