import numpy as np
import pytest
import tifffile
import torch
from scipy.signal import correlate2d
from test_models import f_th

import imstats
from imstats import ImstatsError
from imstats.estimation.objective import chance_objective

SIZE, INSIDE = 20, 12


@pytest.fixture(scope="module")
def field_patches(tmp_path_factory):
    path = tmp_path_factory.mktemp("mrf") / "patches.h5"
    settings = imstats.PatchSettings(size=SIZE, whitening="filter", count=8000, validation=1000)
    imstats.make_patches([], path, settings)
    return imstats.load_patches(path)


@pytest.fixture(scope="module")
def mrf(field_patches, device, tmp_path_factory):
    path = tmp_path_factory.mktemp("mrf") / "mrf.h5"
    result = imstats.train_model("mrf", field_patches, steps=300, device=str(device))
    imstats.save_model(result.model, path)
    return imstats.load_model(path)


def test_the_filter_whitens_an_image_whose_spectrum_is_known(tmp_path):
    """Undoing x = white * (1, 0.6) along rows must leave neighbours uncorrelated."""
    white = np.random.default_rng(0).normal(size=(500, 900)).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", white[:, 1:] + 0.6 * white[:, :-1])
    settings = imstats.PatchSettings(size=SIZE, whitening="filter", count=4000, variance_cut=0)
    imstats.make_patches(tmp_path / "a.tif", tmp_path / "p.h5", settings)
    x = imstats.load_patches(tmp_path / "p.h5").train.reshape(-1, INSIDE, INSIDE)
    # It was 0.44. Removing the means of tile and patch leaves up to 1/81 + 1/144.
    assert abs((x[:, :, 1:] * x[:, :, :-1]).mean()) < 1 / 81 + 1 / 144 + 4 / white.size**0.5


def test_the_field_is_the_papers_formula_on_pixels(mrf, field_patches):
    kernel, layers = field_patches.preprocessing.whiten.kernel, mrf.density
    filters, biases = layers.filters.weight.detach(), layers.nonlinearity.bias.detach()
    raw = field_patches.examples[0].astype(float)
    white = correlate2d(raw - raw.mean(), kernel, "valid")
    x = (white - white.mean()) / white.std(ddof=1)
    maps = np.array([correlate2d(x, w, "valid") for w in filters])
    found = imstats.encode(mrf, raw)
    np.testing.assert_allclose(found[0], x.ravel(), atol=1e-4)
    expected = f_th(maps + biases.numpy()[:, None, None]).sum()
    assert mrf(torch.from_numpy(found)).item() == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(
        correlate2d(raw - raw.mean(), imstats.pixel_filters(mrf)[3], "valid"),
        correlate2d(white, filters[3], "valid"),
        atol=1e-4,
    )


def test_the_field_learns_and_its_patches_decode(mrf, field_patches):
    curve = mrf.history["objective"]["validation"]
    assert curve[-1] > max(curve[0], chance_objective(10))
    x = field_patches.validation[:20]
    np.testing.assert_allclose(imstats.encode(mrf, imstats.decode(mrf, x)), x, atol=2e-3)


def test_the_field_has_its_figures(mrf, field_patches, tmp_path):
    names = {path.name for path in imstats.save_figures({"m": mrf}, tmp_path, field_patches)}
    assert {"m-filters.pdf", "m-gabors.csv", "samples.png", "patches.png"} <= names


def test_each_model_needs_its_own_whitening(patches, field_patches):
    with pytest.raises(ImstatsError, match="--whitening filter"):
        imstats.train_model("mrf", patches)
    with pytest.raises(ImstatsError, match="--whitening pca"):
        imstats.train_model("two-layer-spline", field_patches)
    with pytest.raises(ImstatsError, match="leave out dim"):
        imstats.PatchSettings(whitening="filter", dim=50)
