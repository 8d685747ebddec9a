"""Known models, exact samples from them, and the standard error of ĉ + ln Z."""

import copy
import math

import torch
from scipy.optimize import linear_sum_assignment
from torch import nn

import imstats
from imstats.analysis.normalisers import quadrature_rule
from imstats.models.parts import Filters, Laplace, Layered, Pooling, Threshold, Unpooled

MIXING = torch.tensor([[1.0, 0.4, -0.2], [-0.3, 0.8, 0.3], [0.2, -0.1, 0.7]])


class Gaussian(nn.Module):
    """ln p⁰ = −½ |Wx|²."""

    def __init__(self, weight):
        super().__init__()
        self.filters = Filters(weight)

    def forward(self, x):
        return -0.5 * self.filters(x).square().sum(dim=1)


def ica(weight):
    return Layered(Filters(weight), Unpooled(), Laplace())


def laplacian(shape, generator):
    first, second = torch.empty(2, *shape).exponential_(generator=generator)
    return (first - second) / math.sqrt(2)


def planted(kind, dim, sphere, count, generator):
    """A known model, without its c, and data drawn from it."""
    if not sphere:
        mixing = MIXING[:dim, :dim]
        normal = torch.randn(count, dim, generator=generator)
        sources = normal if kind == "gaussian" else laplacian((count, dim), generator)
        density = (Gaussian if kind == "gaussian" else ica)(mixing.inverse())
        return imstats.EnergyModel(density, dim), sources @ mixing.T
    weight = torch.eye(dim)[: dim - 1] * torch.linspace(2, 0.7, dim - 1)[:, None] + 0.2
    if kind == "ica":
        density = ica(weight)
    else:
        pooling = 6 * torch.eye(dim - 1) + 1
        density = Layered(Filters(weight), Pooling(pooling), Threshold(-torch.ones(dim - 1)))
    model = imstats.EnergyModel(density, dim, sphere=True)
    return model, rejection_sample(model, count, generator)


@torch.no_grad()
def rejection_sample(model, count, generator):
    ceiling = model(quadrature_rule(model.dim, True)[0].float()).max() + 0.1
    kept = torch.empty(0, model.dim)
    while len(kept) < count:
        z = torch.randn(4 * count, model.dim, generator=generator, dtype=torch.float64)
        x = ((z - z.mean(dim=1, keepdim=True)) / z.std(dim=1, keepdim=True)).float()
        accepted = torch.rand(len(x), generator=generator).log() < model(x) - ceiling
        kept = torch.cat([kept, x[accepted]])
    return kept[:count]


def perturbed(model, generator):
    """A start that is well away from the truth."""
    start = copy.deepcopy(model)
    for parameter in start.parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        parameter.data = 0.7 * parameter.data + 0.15 * noise
    return start


def asymptotic_covariance(truth, noise, nu):
    """Σ of Theorem 3, by quadrature at the true parameters, and E_d[∇ ln p_m]. c comes first."""
    x, log_weights = quadrature_rule(truth.dim, truth.sphere, 60 if truth.dim > 2 else 40)
    exact = copy.deepcopy(truth).double()
    values = {name: p.detach() for name, p in exact.density.named_parameters()}

    def log_density(values, point):
        return torch.func.functional_call(exact.density, values, point[None])[0]

    slopes = torch.func.vmap(torch.func.grad(log_density), (None, 0))(values, x)
    g = torch.column_stack([torch.ones(len(x)), *(s.flatten(1) for s in slopes.values())])
    log_data = exact(x).detach()
    log_data = log_data - (log_data + log_weights).logsumexp(dim=0)
    mass = (log_data + log_weights).exp()
    weight = mass * torch.sigmoid(math.log(nu) + noise.log_prob(x) - log_data)
    # The pseudoinverse leaves out directions, such as rescaling W against Q, that change nothing.
    inverse = torch.linalg.pinv(g.T @ (weight[:, None] * g), rtol=1e-10, hermitian=True)
    pulled = inverse @ (weight @ g)
    return inverse - (1 + 1 / nu) * torch.outer(pulled, pulled), mass @ g


def misses(found, noise, nu, count):
    """How many standard errors each entry of a fitted unmixing matrix lies from the planted one."""
    _, order = linear_sum_assignment((found @ MIXING).abs().T, maximize=True)
    found = found[order] * (found[order] @ MIXING).diagonal().sign()[:, None]
    covariance, _ = asymptotic_covariance(imstats.EnergyModel(ica(MIXING.inverse()), 3), noise, nu)
    errors = (covariance.diagonal()[1:].reshape(3, 3) / count).sqrt()
    return (found - MIXING.inverse()).abs() / errors


def normaliser_error(truth, noise, nu, count):
    """The standard error of ĉ + ln Z(α̂), whose gradient in the parameters is E_d[∇ ln p_m]."""
    covariance, gradient = asymptotic_covariance(truth, noise, nu)
    return math.sqrt(gradient @ covariance @ gradient / count)
