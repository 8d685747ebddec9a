"""ĉ against Z: fit known models with the shipped trainer, and integrate what it returns."""

import math

import pytest
import torch
from planted import MIXING, Gaussian, ica, normaliser_error, perturbed, planted

import imstats
from imstats.estimation import objective
from imstats.sampling.noise import Points

FLAT = [(kind, dim, False) for kind in ("gaussian", "ica") for dim in (1, 2, 3)]
ROUND = [(kind, dim, True) for kind in ("ica", "two-layer") for dim in (3, 4)]


def fit_and_integrate(case, nu, count, device, seed=0):
    """Return ĉ + ln Z and four of its standard errors.

    The error is Theorem 3's, for νT noise points. The trainer ends on no fewer, so it is a bound.
    """
    assert nu * count <= 10 * imstats.TrainSettings.check_points
    generator = torch.Generator().manual_seed(seed)
    truth, data = planted(*case, count, generator)
    model, data = perturbed(truth, generator).to(device), data.to(device)
    if model.sphere:
        noise = imstats.SphereNoise(model.dim)
    else:  # unlike the data, or c would have nothing to find
        eye = torch.eye(model.dim, device=device)
        noise = imstats.GaussianNoise(0.3 * eye[0], 2 * eye)
    settings = imstats.TrainSettings(nu=nu, steps=600, rate=0.02, seed=seed)
    imstats.train(model, data, noise, settings)
    miss = model.c.item() + imstats.quadrature_log_z(model)
    return miss, 4 * normaliser_error(truth, noise, nu, count)


@pytest.mark.parametrize("nu", [0.4, 1, 10])
@pytest.mark.parametrize("case", FLAT + ROUND, ids=str)
def test_c_is_minus_log_z(case, nu, device):
    miss, tolerance = fit_and_integrate(case, nu, 20_000 if nu >= 1 else 40_000, device)
    assert abs(miss) < tolerance
    assert tolerance < 0.05  # so a c that is off by 0.1, either way, cannot pass


@pytest.mark.parametrize("case", [("ica", 2, False), ("two-layer", 4, True)], ids=str)
@pytest.mark.slow
def test_the_miss_shrinks_as_the_sample_grows(case, device):
    sizes = []
    for count in (200, 50_000):
        fits = [fit_and_integrate(case, 2, count, device, seed) for seed in range(5)]
        assert all(abs(miss) < tolerance for miss, tolerance in fits)
        sizes.append(math.hypot(*(miss for miss, _ in fits)))
    assert sizes[1] < sizes[0]


@pytest.mark.parametrize("case", [("gaussian", 2, False), ("two-layer", 3, True)], ids=str)
@pytest.mark.parametrize("fault", ["no ln ν", "noise constant"])
def test_a_planted_fault_is_caught(case, fault, device, monkeypatch):
    right = objective.logits

    def wrong(model, points, nu):
        if fault == "no ln ν":
            return right(model, points, 1)
        return right(model, Points(points.x, points.log_noise + 0.1), nu)

    monkeypatch.setattr(objective, "logits", wrong)
    miss, tolerance = fit_and_integrate(case, 2, 20_000, device)
    assert abs(miss) > tolerance
    assert miss == pytest.approx(-math.log(2) if fault == "no ln ν" else 0.1, abs=tolerance)


# Quadrature is the oracle above, so it is held to closed forms, far inside those tolerances.


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_quadrature_in_space(dim):
    weight = MIXING[:dim, :dim].inverse()
    log_volume = MIXING[:dim, :dim].det().abs().log().item()
    gaussian, laplacian = (imstats.EnergyModel(make(weight), dim) for make in (Gaussian, ica))
    expected = log_volume + dim / 2 * math.log(2 * math.pi)
    assert imstats.quadrature_log_z(gaussian) == pytest.approx(expected, abs=1e-6)
    expected = log_volume + dim / 2 * math.log(2)
    assert imstats.quadrature_log_z(laplacian) == pytest.approx(expected, abs=1e-4)
    assert imstats.exact_log_z(laplacian) == pytest.approx(expected, abs=1e-6)
    assert imstats.exact_log_z(gaussian) is None


@pytest.mark.parametrize("dim", [3, 4])
def test_quadrature_on_the_sphere_gives_the_von_mises_fisher_constant(dim):
    linear = torch.nn.Linear(dim, 1, bias=False)
    linear.weight.data = torch.tensor([[2.0, -1.5, -0.5, 0][:dim]])
    model = imstats.EnergyModel(torch.nn.Sequential(linear, torch.nn.Flatten(0)), dim, sphere=True)
    radius = math.sqrt(dim - 1)
    kappa = radius * linear.weight.detach().double().norm()
    unit = 2 * math.pi * kappa.i0() if dim == 3 else 4 * math.pi * kappa.sinh() / kappa
    assert imstats.quadrature_log_z(model) == pytest.approx(math.log(unit * radius ** (dim - 2)))
