import math

import pytest
import torch
from planted import MIXING
from scipy import stats

import imstats

MEAN, COVARIANCE = torch.tensor([1.0, -2, 0.5]), MIXING @ MIXING.T
P_VALUE = 1e-4


@pytest.fixture(params=["sample", "stream"])
def draw(request, generator):
    def draw(noise):
        if request.param == "sample":
            return noise.sample(20_000, generator)
        source = noise.stream(1000, generator)
        return tuple(map(torch.cat, zip(*(source() for _ in range(20)), strict=True)))

    return draw


@pytest.mark.parametrize(
    ("dim", "area"), [(3, 2 * math.pi * math.sqrt(2)), (4, 12 * math.pi), (160, math.exp(225.038))]
)
def test_the_sphere_has_its_area(dim, area):
    assert imstats.SphereNoise(dim).log_density == pytest.approx(-math.log(area), abs=5e-4)


@pytest.mark.parametrize("dim", [3, 4, 40])
def test_sphere_noise_is_uniform(draw, dim, generator):
    x, _ = draw(imstats.SphereNoise(dim))
    assert x.sum(dim=1).abs().max() < 1e-3
    assert (x.square().sum(dim=1) / (dim - 1) - 1).abs().max() < 1e-5
    axis = torch.randn(dim, generator=generator)
    cosine = torch.cosine_similarity(x, axis - axis.mean())
    law = stats.beta((dim - 2) / 2, (dim - 2) / 2, loc=-1, scale=2)
    assert stats.kstest(cosine, law.cdf).pvalue > P_VALUE


def test_gaussian_noise_has_its_law_and_knows_its_density(draw):
    noise = imstats.GaussianNoise(MEAN, COVARIANCE)
    x, log_noise = draw(noise)
    expected = stats.multivariate_normal(MEAN, COVARIANCE).logpdf(x)
    assert log_noise.numpy() == pytest.approx(expected, abs=1e-4)
    assert noise.log_prob(x).numpy() == pytest.approx(expected, abs=1e-4)
    distances = ((x - MEAN) @ MIXING.inverse().T).square().sum(dim=1)
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > P_VALUE


def test_a_stream_outlasts_its_pool_without_repeating(generator):
    source = imstats.SphereNoise(16).stream(2**16, generator)  # the pool holds 8 batches
    firsts = torch.stack([source().x[0] for _ in range(50)])
    assert len(firsts.unique(dim=0)) == 50


def test_singular_data_have_no_matching_gaussian():
    with pytest.raises(imstats.ImstatsError, match="singular"):
        imstats.GaussianNoise.matching(torch.ones(10, 2))
