"""Other estimators of an unnormalised model (section 4.2). Each is its objective."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import logsigmoid

from imstats.errors import require, require_positive
from imstats.estimation.estimators import Estimator, anchors
from imstats.estimation.family import Family
from imstats.estimation.samples import Sample
from imstats.sampling.noise import Noise, Points


class _Likelihood(Estimator):
    """mean_x ln p⁰ − ln Z (Eq. 18)."""

    def objective(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        return sample.split(terms)[0].mean(dim=1) + self.c(family, theta, terms, sample)


@dataclass(frozen=True)
class MaximumLikelihood(_Likelihood):
    """For a module with a method `log_z()` that returns the exact ln Z."""

    uses_noise = False

    def check(self, family: Family, x: Tensor) -> None:
        log_z = getattr(family.model.density, "log_z", None)
        require(
            callable(log_z) and getattr(log_z(), "shape", None) == (),
            "maximum likelihood needs a method log_z() on the module that returns ln Z, as a "
            "tensor of shape ()",
        )

    def c(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        return -family.each(lambda model: model.density.log_z(), theta[:, :-1])


@dataclass(frozen=True)
class ImportanceSampling(_Likelihood):
    """Maximum likelihood with Z ≈ mean_y p⁰(y) / p_n(y) (Geyer 1994)."""

    def c(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        log_ratios = sample.split(terms - sample.log_noise)[1]
        return math.log(sample.noise_count) - log_ratios.logsumexp(dim=1)


@dataclass(frozen=True)
class ScoreMatching(Estimator):
    """Minimise mean_x Σ_i (½ψ_i² + ∂_i ψ_i), with ψ = ∇_x ln p⁰ (Hyvärinen 2005).

    Autograd takes a pass for each dimension. A module may save those with a method
    `derivatives(x)` that returns ψ and Σ_i ∂_i ψ_i, and one with kinks must, with smooth stand-ins.
    """

    uses_noise, needs_open_space = False, True

    def check(self, family: Family, x: Tensor) -> None:
        require(
            _derivatives(family, family.start()[None], x[None])[..., -1].any(),
            "score matching needs a second derivative of ln p⁰ in x, and this model's is 0; "
            "smooth its kinks",
        )

    def terms(self, family: Family, alpha: Tensor, x: Tensor) -> Tensor:
        psi, divergence = _derivatives(family, alpha, x).split([x.shape[2], 1], dim=2)
        return 0.5 * (psi * psi).sum(dim=2) + divergence[..., 0]

    def objective(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        # The terms have the units of 1/x², and the solver expects none.
        return -terms.mean(dim=1) * anchors(sample.x, sample).var(dim=1).mean(dim=1)


def _own_derivatives(model: Any, x: Tensor) -> Tensor:
    psi, divergence = model.density.derivatives(x.reshape(len(x), *model.shape))
    return torch.cat([psi.reshape(x.shape), divergence[:, None]], dim=1)


@torch.enable_grad()
def _derivatives(family: Family, alpha: Tensor, x: Tensor) -> Tensor:
    """ψ, and then its divergence, along the last axis."""
    if hasattr(family.model.density, "derivatives"):
        return family.each(_own_derivatives, alpha, x)
    x = x.detach().requires_grad_()

    def slope(values: Tensor) -> Tensor:
        total = values.sum() + 0 * x.sum()  # a constant has a slope too
        return torch.autograd.grad(total, x, create_graph=True)[0]

    psi = slope(family.log_density(alpha, x))
    diagonal = torch.stack([slope(psi[..., i])[..., i] for i in range(x.shape[2])], dim=2)
    return torch.cat([psi, diagonal.sum(dim=2, keepdim=True)], dim=2)


@dataclass(frozen=True)
class ConditionalNCE(Estimator):
    """Tell x from a neighbour y = x + εξ: maximise 2 mean ln sigmoid(ln p⁰(x) − ln p⁰(y)).

    ξ is symmetric, with the noise's covariance, and there are ν neighbours for each datum
    (Ceylan & Gutmann 2018).
    """

    epsilon: float = 0.5
    needs_open_space = True

    def __post_init__(self) -> None:
        require_positive(epsilon=self.epsilon)

    def contrast(self, data: Tensor, noise: Noise, count: int, generator: Generator) -> Points:
        first, second = noise.sample(2 * count, generator).x.chunk(2)
        y = data[_owners(count, len(data), data.device)] + self.epsilon * (first - second) / 2**0.5
        return Points(y, y.new_zeros(count))

    def objective(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        data, neighbours = sample.split(terms)
        owners = _owners(sample.noise_count, sample.data_count, terms.device)
        return 2 * logsigmoid(data.index_select(1, owners) - neighbours).mean(dim=1)


def _owners(count: int, data_count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device) % data_count
