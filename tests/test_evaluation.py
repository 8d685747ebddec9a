import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from images import SMALL
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

import imstats
from imstats.analysis.standard_errors import position_blocks, standard_error
from imstats.recipes.tables import likelihood_tables


@pytest.mark.parametrize(("images", "between"), [(1, 0), (20, 0), (20, 0.2)])
def test_standard_errors_allow_for_overlap_and_for_differences_between_images(images, between):
    """Each patch's value is the mean of its white pixels, so the true mean is 0."""
    rng, size, trials = np.random.default_rng(0), 5, 150
    side = int(240 / images**0.5)
    positions = rng.integers([images, side - size, side - size], size=(20_000, 3))
    blocks = position_blocks(positions, size)
    means, errors, naive = [], [], []
    for _ in range(trials):
        pixels = rng.normal(size=(images, side, side)) + between * rng.normal(size=(images, 1, 1))
        windows = sliding_window_view(pixels, (size, size), axis=(1, 2))
        values = windows[tuple(positions.T)].mean(axis=(1, 2))
        means.append(values.mean())
        errors.append(standard_error(values, blocks))
        naive.append(stats.sem(values))
    low, high = stats.chi2.interval(0.9999, trials)
    assert low < np.square(means).sum() / np.square(errors).mean() < high
    assert np.square(means).sum() / np.square(naive).mean() > high


@given(st.integers(0, 2**32), st.integers(2, 30), st.integers(1, 9))
def test_copies_of_a_patch_add_no_certainty(seed, count, copies):
    values = np.random.default_rng(seed).normal(size=count)
    blocks = np.arange(count).repeat(copies)
    assert standard_error(values.repeat(copies), blocks) == pytest.approx(stats.sem(values))


@pytest.fixture(scope="module")
def ica_in_space(tmp_path_factory, image_folder):
    path = tmp_path_factory.mktemp("space") / "patches.h5"
    imstats.make_patches(image_folder, path, imstats.PatchSettings(**SMALL, sphere=False))
    patches = imstats.load_patches(path)
    return imstats.train_model("ica", patches, steps=100, device="cpu").model, patches


def test_the_table_gives_icas_exact_likelihood_whatever_c_is(ica_in_space, device):
    model, patches = ica_in_space
    shifted = imstats.EnergyModel(model.density, model.dim, preprocessing=model.preprocessing)
    shifted.c.data = model.c.data + 3
    row, wrong = imstats.evaluate([model, shifted], patches, device=str(device))

    weight, x = model.density.filters.weight.detach().numpy(), patches.validation
    exact = stats.laplace(scale=0.5**0.5).logpdf(x @ weight.T).sum(axis=1).mean()
    exact += np.linalg.slogdet(weight)[1]
    gaussian = stats.multivariate_normal(patches.fit.mean(axis=0), np.cov(patches.fit.T))
    assert abs(row.log_likelihood - exact) < 4 * row.log_z_se
    assert row.gain == pytest.approx(row.log_likelihood - gaussian.logpdf(x).mean(), abs=1e-4)
    assert row.log_z == max(row.log_z_forward, row.log_z_reverse)
    assert row.log_likelihood_nce == pytest.approx(exact + row.log_z_exact + row.c, abs=1e-4)
    assert wrong.log_likelihood == pytest.approx(row.log_likelihood, abs=1e-4)
    assert wrong.log_likelihood_nce == pytest.approx(row.log_likelihood_nce + 3, abs=1e-4)
    assert wrong.objective < row.objective


def test_a_model_equal_to_the_noise_gains_nothing(patches, two_layer, device):
    flat = imstats.start_model(
        "one-layer-spline", torch.from_numpy(patches.fit), patches.preprocessing, init=two_layer
    )
    flat.c.data.fill_(imstats.SphereNoise(32).log_density)
    row, best = imstats.evaluate([flat, two_layer], patches, nu=1, device=str(device))
    assert (row.objective, row.gain, row.c + row.log_z) == pytest.approx(
        (-2 * np.log(2), 0, 0), abs=1e-4
    )
    assert (row.below_best, row.below_best_se) == pytest.approx((best.gain, best.gain_se), abs=1e-3)
    assert best.below_best == 0

    tables = likelihood_tables(["a", "b"], [row, dataclasses.replace(best, agreed=False)])
    assert "(!) b: forward and reverse AIS never agreed" in str(tables[0])
    assert "(!) a" not in str(tables[0])
