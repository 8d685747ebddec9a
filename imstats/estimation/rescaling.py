"""A start for data that are far from centred, or far from unit scale.

A module's initial values usually suit data near 0 with a spread near 1. On data at 1000 ± 1 it may
then be flat, or have no slope at all in its location, and no local step can help. So it is fitted
to standardised data, and its parameters are carried along as the points move back to where they
belong, in such a way that every point keeps its ln p⁰ up to a constant.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from imstats.estimation.estimators import anchors
from imstats.estimation.family import UNDEFINED, Family
from imstats.estimation.metric import MAX_DENSE, point_count, triangular, whitening
from imstats.estimation.problems import Problems
from imstats.sampling.noise import moments

MAX_MOVES = 150
CORRECTIONS = 4
MAX_MISFIT = 0.01  # nats
MIN_MOVE = 0.02  # in spreads, or in the logarithm of the scale


def suited_start(
    problems: Problems, theta: Tensor, count: int, improve: Callable[[Problems, Tensor], Tensor]
) -> Tensor:
    """θ, changed for the problems whose standardised data it suits better than the real ones.

    `improve` is given `count` standardised data, with their noise.
    """
    family, _, sample = problems
    data = anchors(sample.x, sample)
    if family.model.sphere or not data.is_floating_point() or not 0 < family.size <= MAX_DENSE:
        return theta
    theta, waiting = theta.clone(), torch.ones_like(theta[:, 0], dtype=torch.bool)
    mean, spread = data.mean(dim=1, keepdim=True), data.std(dim=1, keepdim=True)
    scale = spread.where(spread > 0, 1)
    offset = mean.where((mean.abs() > scale).any(dim=2, keepdim=True), 0)
    for centre in offset, 0 * offset:  # a model of positive data has a scale but no location
        waiting &= (centre.any(dim=2) | (scale.log().abs() > 1).any(dim=2))[:, 0]
        rows = waiting.nonzero()[:, 0]
        if not len(rows):
            break
        try:
            z = (data[rows] - centre[rows]) / scale[rows]
            rows = rows[_misfit(family, theta[rows], z) < _misfit(family, theta[rows], data[rows])]
            if len(rows):
                own = problems.first(count).take(rows)
                moved, arrived = _by_way_of(own, theta[rows], centre[rows], scale[rows], improve)
                theta[rows[arrived]], waiting[rows[arrived]] = moved[arrived], False
        except UNDEFINED:
            pass  # the model does not take the standardised points
        waiting &= offset.any(dim=2)[:, 0]
    return theta


def _misfit(family: Family, theta: Tensor, x: Tensor) -> Tensor:
    """How far ln p⁰ is from the shape of the Gaussian of `x`, or from any shape if it is flat."""
    mean, covariance = moments(x)
    spread = covariance.diagonal(dim1=1, dim2=2).sqrt()[:, None].clamp(min=1e-300)
    z = (x - mean[:, None]) / spread
    precision = torch.linalg.pinv(covariance / spread / spread.mT, hermitian=True)
    gaussian, own = -0.5 * (z @ precision * z).sum(dim=2), family.log_density(theta[:, :-1], x)
    return (own - gaussian).std(dim=1) / (own.std(dim=1) * gaussian.std(dim=1)).sqrt()


def _by_way_of(
    problems: Problems,
    theta: Tensor,
    centre: Tensor,
    scale: Tensor,
    improve: Callable[[Problems, Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    family, _, sample = problems
    standard = problems.at((sample.x - centre) / scale)
    theta = improve(standard, theta)
    z = standard.sample.data[:, : point_count(family.size)]
    alpha, scaled = _carry(family, theta[:, :-1], lambda t: z * scale**t, scale.log())
    alpha, shifted = _carry(family, alpha, lambda t: z * scale + t * centre, centre / scale)
    return torch.cat([alpha, theta[:, -1:]], dim=1), scaled & shifted


def _carry(
    family: Family, alpha: Tensor, path: Callable[[Tensor], Tensor], extent: Tensor
) -> tuple[Tensor, Tensor]:
    """Follow the points path(t) from t = 0 to 1. Returns α there, and which problems arrived.

    Each move extrapolates the last one and is corrected by Gauss-Newton steps. Moves grow while
    they succeed, so a shift of a million spreads takes about a dozen.
    """
    length = extent.abs().amax(dim=2)
    t, move, velocity = torch.zeros_like(length), 0.3 / length, torch.zeros_like(alpha)
    target = family.log_density(alpha, path(t[..., None]))
    for _ in range(MAX_MOVES):
        moving = (t < 1) & ~(move * length < MIN_MOVE)
        if not moving.any():
            break
        goal = (t + move).clamp(max=1)
        try:
            guess = alpha + velocity * (goal - t)
            found, misfit = _correct(family, guess, path(goal[..., None]), target)
        except UNDEFINED:
            found, misfit = alpha, torch.full_like(t, torch.inf)
        fits = moving & (misfit < MAX_MISFIT)
        velocity = ((found - alpha) / (goal - t)).where(fits, velocity)
        alpha, t, move = (
            found.where(fits, alpha),
            goal.where(fits, t),
            (3 * move).where(fits, move / 3),
        )
    return alpha, (t >= 1)[:, 0]


def _correct(family: Family, alpha: Tensor, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    for done in range(CORRECTIONS + 1):
        residuals = target - family.log_density(alpha, x)
        residuals = residuals - residuals.mean(dim=1, keepdim=True)
        misfit = residuals.std(dim=1, keepdim=True)
        if done == CORRECTIONS or not (misfit > MAX_MISFIT / 100).any():
            break
        slopes = family.slopes(alpha, x)
        basis = whitening(triangular(slopes))
        alpha = alpha + (residuals[:, None] @ (slopes @ basis) @ basis.mT)[:, 0, :-1]
    return alpha, misfit
