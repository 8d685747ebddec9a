"""AIS and its chains, against closed forms, quadrature and planted modes."""

import math

import numpy as np
import pytest
import torch
from planted import ica, laplacian, planted
from scipy import special, stats
from torch import nn

import imstats
from imstats.analysis.ais import FIRST_TEMPERATURES
from imstats.sampling.noise import noise_for


class Formula(nn.Module):
    def __init__(self, log_density):
        super().__init__()
        self.forward = log_density


def estimate(model, data, device="cpu", **options):
    data = data.to(device)
    return imstats.ais_log_z(model.to(device), data, noise_for(data, model.sphere), **options)


def assert_finds(result, log_z):
    assert result.agreed
    for direction in (result.forward, result.reverse, result.pooled):
        assert abs(direction.log_z - log_z) < 4 * direction.se


@pytest.mark.parametrize(
    ("kind", "dim", "sphere"), [("two-layer", 3, True), ("two-layer", 4, True), ("ica", 2, False)]
)
def test_quadrature_agrees(generator, device, kind, dim, sphere):
    model, data = planted(kind, dim, sphere, 2000, generator)
    assert_finds(estimate(model, data, device), imstats.quadrature_log_z(model))


def test_ica_in_40_dimensions_has_its_closed_form(generator, device):
    mixing = 30 * (torch.eye(40) + 0.1 * torch.randn(40, 40, generator=generator))
    model = imstats.EnergyModel(ica(mixing.inverse()), 40)
    data = laplacian((5000, 40), generator) @ mixing.T
    assert_finds(estimate(model, data, device), 20 * math.log(2) + mixing.slogdet()[1].item())


def test_a_gaussian_far_from_its_noise_has_its_closed_form(generator):
    scales = torch.logspace(-1, 0.3, 10)
    model = imstats.EnergyModel(Formula(lambda x: 300 - ((x - 2) / scales).square().sum(1) / 2), 10)
    data = 2 + scales * torch.randn(2000, 10, generator=generator)
    result = imstats.ais_log_z(model, data, imstats.GaussianNoise(torch.ones(10), torch.eye(10)))
    assert_finds(result, 300 + 5 * math.log(2 * math.pi) + scales.log().sum().item())


def von_mises_fisher(dim, kappa):
    """exp(κ cos θ) on the sphere of Eq. 22, exact samples, its ln Z and its mean direction."""
    radius, half = math.sqrt(dim - 1), (dim - 1) / 2
    plane = torch.linalg.svd(torch.ones(1, dim)).Vh[1:]
    unit = stats.vonmises_fisher(np.eye(dim - 1)[0], kappa).rvs(2000, random_state=0)
    bessel = math.log(special.ive(half - 1, kappa)) + kappa
    log_z = half * math.log(2 * math.pi) + bessel - (half - 1) * math.log(kappa)
    model = imstats.EnergyModel(Formula(lambda x: x @ plane[0] * kappa / radius), dim, sphere=True)
    data = radius * torch.from_numpy(unit).float() @ plane
    return model, data, log_z + (dim - 2) * math.log(radius), plane[0]


def test_a_von_mises_fisher_density_in_160_dimensions_has_its_closed_form():
    model, data, log_z, _ = von_mises_fisher(160, 100.0)
    assert_finds(estimate(model, data), log_z)


@pytest.mark.slow
def test_standard_errors_are_the_spread_over_seeds():
    model, data, log_z, _ = von_mises_fisher(10, 8.0)
    results = [estimate(model, data, max_temperatures=30, seed=seed) for seed in range(15)]
    scores = [(e.log_z - log_z) / e.se for r in results for e in (r.forward, r.reverse)]
    low, high = stats.chi2.interval(0.9999, len(scores))
    assert low < np.square(scores).sum() < high


def test_samples_and_likely_points_of_a_known_density():
    model, data, _, direction = von_mises_fisher(30, 20.0)
    samples = imstats.draw_samples(model, 1000)
    model.checked(samples, "sampled")
    assert stats.ks_2samp(samples @ direction, data @ direction).pvalue > 1e-4
    assert (model(samples).diff() <= 1e-4).all()
    peaks = imstats.likely_points(model, 5)
    torch.testing.assert_close(peaks, 29**0.5 * direction.expand(5, -1), atol=0.01, rtol=0)


def with_narrow_mode(share_of_data, generator):
    """N(0, I) plus a spike of 9 times its mass, so that Z = 10."""
    dim, width = 8, 0.01

    def log_density(x):
        spike = math.log(9 / width**dim) - ((x - 1) / width).square().sum(dim=1) / 2
        return spike.logaddexp(-x.square().sum(dim=1) / 2) - dim / 2 * math.log(2 * math.pi)

    data = torch.randn(4000, dim, generator=generator)
    inside = int(share_of_data * len(data))
    data[:inside] = 1 + width * data[:inside]
    noise = imstats.GaussianNoise(torch.zeros(dim), 1.5 * torch.eye(dim))
    return imstats.EnergyModel(Formula(log_density), dim), data, noise


def test_a_narrow_mode_that_holds_data_is_found_in_reverse_and_reported(generator):
    tried = []
    options = {"chains": 512, "max_temperatures": 700, "progress": tried.append}
    result = imstats.ais_log_z(*with_narrow_mode(0.9, generator), **options)
    assert abs(result.forward.log_z - 0) < 4 * result.forward.se  # it saw the broad part alone
    assert abs(result.reverse.log_z - math.log(10)) < 4 * result.reverse.se
    assert result.cautious == result.reverse
    assert not result.agreed
    assert tried == [f"AIS with {count} temperatures" for count in (250, 500, 700)]


def test_agreement_is_no_bound_for_a_narrow_mode_without_data(generator):
    result = imstats.ais_log_z(*with_narrow_mode(0, generator))
    assert_finds(result, 0)
    assert result.temperatures == FIRST_TEMPERATURES
