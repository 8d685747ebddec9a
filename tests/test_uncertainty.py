"""Standard errors against quadrature, and against the scatter of many fits."""

import math

import numpy as np
import pytest
import torch
from formulas import Formula, laplace, natural_gaussian
from planted import asymptotic_covariance, planted
from torch import distributions

import imstats

FITS, COUNT = 600, 2000
RNG = np.random.default_rng(0)
NORMAL, LAPLACIAN = RNG.normal(size=(FITS, COUNT)), RNG.laplace(size=(FITS, COUNT))
SCATTER_ERROR = (2 * FITS) ** -0.5  # of a standard deviation, as a share of it


def ratios(fits, kind):
    """The reported standard errors over the real ones."""
    variances = torch.stack([getattr(fit, kind).covariance.diagonal() for fit in fits])
    return (variances.mean(dim=0).sqrt() / torch.stack([f.estimate for f in fits]).std(dim=0)).cpu()


@pytest.mark.parametrize("nu", [0.5, 5])
def test_both_covariances_are_theorem_3s_under_the_true_model(nu, generator, device):
    count = 100_000
    truth, data = planted("ica", 2, False, count, generator)
    noise = imstats.GaussianNoise(torch.zeros(2), torch.eye(2))
    result = imstats.fit(truth.density, data.to(device), nu, noise=noise)
    exact = asymptotic_covariance(truth, noise, nu)[0].roll((-1, -1), (0, 1)) / count
    spreads = exact.diagonal().sqrt()
    # The sandwich's kinks are measured from a tenth of the points, and H enters it twice.
    for errors, share in (result.theorem_3, 1), (result.sandwich, 0.1):
        misses = (errors.covariance.cpu() - exact) / spreads / spreads[:, None]
        assert misses.abs().max() < 4 * 2 * (2 / (share * min(nu, 1) * count)) ** 0.5


@pytest.mark.parametrize(
    ("module", "datasets", "noise"),
    [
        (natural_gaussian(), LAPLACIAN, distributions.Normal(0.0, 2.0)),
        (natural_gaussian(), LAPLACIAN, None),
        (laplace(), NORMAL, distributions.Normal(0.0, 2.0)),
        (laplace(), 50 + 10 * NORMAL, None),
    ],
    ids=["smooth", "smooth, matched noise", "kinked", "kinked, matched noise, uncentred"],
)
def test_only_the_sandwich_is_right_under_a_wrong_model(module, datasets, noise):
    fits = imstats.fit_many(module, datasets, 1, noise=noise, tolerance=0.01)
    assert (ratios(fits, "sandwich") - 1).abs().max() < 4 * SCATTER_ERROR
    assert (ratios(fits, "theorem_3") - 1).abs().max() > 4 * SCATTER_ERROR


def test_intervals_cover_the_truth():
    fits = imstats.fit_many(laplace(), LAPLACIAN, 2, tolerance=0.01)
    misses = torch.stack([fit.estimate for fit in fits]) - torch.tensor([0, 0, -math.log(2)])
    spreads = torch.stack([fit.sandwich.covariance.diagonal().sqrt() for fit in fits])
    covered = (misses.abs() < 1.96 * spreads).double().mean(dim=0)
    assert (covered - 0.95).abs().max() < 3.5 * (0.95 * 0.05 / FITS) ** 0.5


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(
    ("formula", "names"),
    [
        (lambda p, x: p.a * x - p.b * x * x + p.u[0] * x**3 / 50 - p.u[1] * x.abs(), []),
        (lambda p, x: p.a * x - p.b * x * x, ["u[0]", "u[1]"]),
        (lambda p, x: p.a * x - p.b * x * x + p.u[0] - p.u[1] * x.abs(), ["u[0]", "c"]),
        (lambda p, x: p.a * x - p.b * p.u[1] * x * x - p.u[0] * x.abs(), ["b", "u[1]"]),
    ],
    ids=["none", "unused", "a twin of c", "a product"],
)
def test_parameters_that_are_not_identified_are_named(formula, names, dtype):
    result = imstats.fit(Formula(formula, a=0.1, b=1, u=[0.2, 0.7]), NORMAL[0], dtype=dtype)
    assert result.converged
    assert result.unidentified == names
    assert ("not identified" in str(result)) == bool(names)
    flat = torch.cat([value.flatten() for value in result.standard_errors.values()])
    assert flat.isinf().tolist() == [label in names for label in result.labels]


def test_a_redundant_parameter_leaves_the_others_errors_alone():
    plain = imstats.fit(natural_gaussian(), LAPLACIAN[0])
    twice = Formula(lambda p, x: p.a * x - p.b * p.c * x * x, a=0, b=1, c=2)
    result = imstats.fit(twice, LAPLACIAN[0])
    assert result.unidentified == ["b", "density.c"]
    for name in "a", "c":
        assert result.standard_errors[name] == pytest.approx(
            plain.standard_errors[name].item(), rel=0.01
        )


def test_uncentred_data_identify_as_much_as_centred_data():
    plain, far = (imstats.fit(natural_gaussian(), mean + NORMAL[0]) for mean in (0, 1e4))
    assert far.unidentified == []
    assert far.standard_errors["b"] == pytest.approx(plain.standard_errors["b"].item(), rel=0.01)
