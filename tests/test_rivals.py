"""Each rival against its closed form, or the likelihood's maximum."""

import math

import numpy as np
import pytest
import torch
from formulas import Formula, KnownNormal, natural_gaussian
from scipy.optimize import minimize_scalar
from scipy.special import log_expit
from simulations.planted import Gaussian, Laplacian, Logistic, ica_problems

import imstats

COUNT = 4000
DATA = np.random.default_rng(0).normal(size=(COUNT, 2)) @ [[1, 0.5], [0, 0.7]]
PRECISION = np.linalg.inv(DATA.T @ DATA / COUNT)
ENTRIES = PRECISION[np.tril_indices(2)]
# The MLE's own standard errors.
SPREADS = np.sqrt((PRECISION**2 + np.outer(*[PRECISION.diagonal()] * 2)) / COUNT)[
    np.tril_indices(2)
]


def misses(result):
    return np.abs(result.parameters["entries"].cpu().numpy() - ENTRIES) / SPREADS


@pytest.mark.parametrize("scale", [1, 1e-3, 1e3])
@pytest.mark.parametrize("method", [imstats.MaximumLikelihood(), imstats.ScoreMatching()])
def test_both_invert_a_gaussians_second_moments(method, scale, device):
    result = imstats.fit(Gaussian(2), torch.tensor(scale * DATA, device=device), method=method)
    assert result.converged
    entries = result.parameters["entries"].cpu().numpy() * scale**2
    assert (np.abs(entries - ENTRIES) < 0.01 * SPREADS).all()


def test_only_some_methods_give_a_normaliser():
    exact = imstats.fit(Gaussian(2), DATA, method=imstats.MaximumLikelihood())
    assert exact.c + imstats.quadrature_log_z(exact.model) == pytest.approx(0, abs=1e-9)
    assert exact.objective == pytest.approx(exact.c - 1, abs=1e-4)
    assert math.isnan(imstats.fit(Gaussian(2), DATA, method=imstats.ScoreMatching()).c)


def test_importance_sampling_on_a_fine_grid_is_maximum_likelihood():
    x = DATA[:, 0]
    method, grid = imstats.ImportanceSampling(), KnownNormal(0, 3)
    result = imstats.fit(natural_gaussian(), x, noise=grid, method=method)
    c = -0.5 * (x.mean() ** 2 / x.var() + math.log(2 * math.pi * x.var()))
    wanted = [x.mean() / x.var(), -0.5 / x.var(), c]
    np.testing.assert_allclose(result.estimate, wanted, atol=0.01 / COUNT**0.5)


@pytest.mark.parametrize("epsilon", [0.3, 1])
def test_conditional_nce_meets_its_objective_by_quadrature(epsilon):
    x, nu = np.random.default_rng(1).laplace(size=500), 1000
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    y = x[:, None] + epsilon * x.std(ddof=1) * nodes

    def loss(a):
        return -2 * np.mean(log_expit(a * (y**2 - x[:, None] ** 2)) @ weights) / weights.sum()

    best = minimize_scalar(loss, bounds=(0, 2))
    module = Formula(lambda p, x: -p.a * x * x, a=1)
    result = imstats.fit(module, x, nu, method=imstats.ConditionalNCE(epsilon))
    chance = 4 / (nu * len(x)) ** 0.5  # a pair's gradient is of the order of ε, its curvature of ε²
    assert result.parameters["a"].item() == pytest.approx(best.x, rel=2 * chance / epsilon)
    assert result.objective == pytest.approx(-best.fun, abs=chance)


def test_an_objective_without_a_maximum_is_not_called_converged():
    method, aside = imstats.ImportanceSampling(), KnownNormal(9, 1)
    assert not imstats.fit(natural_gaussian(), DATA[:200, 0], noise=aside, method=method).converged


@pytest.mark.parametrize(
    "method",
    [
        imstats.ConditionalNCE(),
        imstats.ImportanceSampling(),
        imstats.ContrastiveDivergence(steps=300),
        imstats.ContrastiveDivergence(persistent=True, steps=300, moves=2, leapfrogs=2),
    ],
    ids=repr,
)
def test_with_plenty_of_noise_each_comes_close_to_the_mle(method, device):
    datasets = torch.tensor(np.stack([DATA, DATA[::-1]]), device=device)
    for result in imstats.fit_many(Gaussian(2), datasets, 20, method=method):
        assert misses(result).max() < 2
        assert result.converged != isinstance(method, imstats.ContrastiveDivergence)


def test_persistent_chains_reach_the_mle_of_a_wrong_model_where_short_chains_do_not():
    x = np.random.default_rng(1).laplace(size=COUNT)
    module = Formula(lambda p, x: -p.a * x.abs() ** 3, a=0.3)
    short, persistent = (
        imstats.fit(module, x, method=imstats.ContrastiveDivergence(kept, leapfrogs=1))
        for kept in (False, True)
    )
    mle = pytest.approx(1 / (3 * np.mean(np.abs(x) ** 3)), rel=2 * (3 / COUNT) ** 0.5)
    assert persistent.parameters["a"] == mle
    assert short.parameters["a"] != mle


def test_a_modules_own_derivatives_agree_with_autograd():
    data = ica_problems(range(1), COUNT, 3, Logistic).data[0]
    bare = Formula(
        lambda p, x: -2 * (Logistic.k * x @ p.weight.T).cosh().log().sum(1), weight=torch.eye(3)
    )
    own, automatic = (
        imstats.fit(m, data, method=imstats.ScoreMatching()) for m in (Logistic(3), bare)
    )
    assert own.objective == pytest.approx(automatic.objective, rel=1e-8)


@pytest.mark.parametrize(
    "module", [Laplacian(2), Logistic(2), Gaussian(2)], ids=lambda m: type(m).__name__
)
def test_the_simulations_models_know_their_normalisers(module):
    with torch.no_grad():
        next(module.parameters()).add_(0.3)
        log_z = imstats.quadrature_log_z(imstats.EnergyModel(module, 2))
        assert module.log_z() == pytest.approx(log_z, abs=1e-4)
