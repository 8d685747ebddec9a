"""What the precise solver needs to know of an estimator, and NCE in those terms.

θ holds α and then a level, which is c plus the mean of ln p⁰ over the first few data. A step in α
that shifts all of ln p⁰ by a thousand nats then moves c with it, and costs nothing.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor

from imstats.estimation.family import Family
from imstats.estimation.objective import objective
from imstats.estimation.samples import Sample
from imstats.sampling.noise import Noise, Points

ANCHORS = 256  # the data that define the level


def anchors(values: Tensor, sample: Sample) -> Tensor:
    return values[:, : min(ANCHORS, sample.data_count)]


def _c_of_level(theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
    return theta[:, -1] - anchors(terms, sample).mean(dim=1)


class Estimator:
    """Maximises `objective`, a function of one term for each point."""

    uses_noise: ClassVar[bool] = True
    needs_open_space: ClassVar[bool] = False  # it moves or differentiates x, so x must be in Rⁿ

    def check(self, family: Family, x: Tensor) -> None:
        """Refuse a model that this estimator cannot fit. `x` is a few data."""

    def contrast(self, data: Tensor, noise: Noise, count: int, generator: Generator) -> Points:
        """The points that the data are set against."""
        return noise.sample(count, generator)

    def terms(self, family: Family, alpha: Tensor, x: Tensor) -> Tensor:
        return family.log_density(alpha, x)

    def objective(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        raise NotImplementedError

    def c(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        """The estimate of −ln Z, or NaN from a method that has none."""
        return torch.full_like(theta[:, -1], math.nan)

    def curvatures(self, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        """Weights w, one a point, such that Σ w g gᵀ is about as curved as the objective."""
        return torch.full_like(terms[:, : sample.data_count], 1 / sample.data_count)


@dataclass(frozen=True)
class NCE(Estimator):
    """Noise-contrastive estimation: J_T of Eq. 8, on one fixed sample of noise."""

    def objective(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        return objective(*sample.split(self.logits(theta, terms, sample)), sample.nu)

    def c(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        return _c_of_level(theta, terms, sample)

    def logits(self, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        shift = _c_of_level(theta, terms, sample) - math.log(sample.nu)
        return terms + shift[:, None] - sample.log_noise

    def margins(self, theta: Tensor, terms: Tensor, sample: Sample) -> tuple[Tensor, Tensor]:
        """The log-odds of each point's true label, and its weight in J_T, negative for noise."""
        data, noise = sample.data_count, sample.noise_count
        weights = terms.new_full((data + noise,), -sample.nu / noise)
        weights[:data] = 1 / data
        return self.logits(theta, terms, sample) * weights.sign(), weights

    def curvatures(self, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        """h(1 − h). A point that is far on the wrong side has none, and gets the curvature of the
        parabola that carries it across."""
        margins, weights = self.margins(theta, terms, sample)
        right = torch.maximum(margins.sigmoid(), 0.5 / (1 + margins.abs()))
        return weights.abs() * (-margins).sigmoid() * right
