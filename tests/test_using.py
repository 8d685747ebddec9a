"""A fitted model on new images and stimuli."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from images import texture, write_van_hateren

import imstats
from imstats import ImstatsError
from imstats.analysis import scanning
from imstats.data.sources import default_photographs


def above_noise(model, x):
    log_p = model.log_prob(torch.from_numpy(x)).detach().numpy()
    return log_p - imstats.SphereNoise(model.dim).log_density


def test_a_scan_gives_the_patches_that_the_patch_file_holds(two_layer, patches):
    scan = imstats.scan_image(two_layer, default_photographs()[0], responses=True)
    image, row, column = patches.validation_positions.T
    x, row, column = patches.validation[image == 0], row[image == 0], column[image == 0]
    s = x @ two_layer.density.filters.weight.detach().numpy().T
    np.testing.assert_allclose(scan.first[row, column], s, atol=1e-3)
    y = s**2 @ two_layer.density.pooling.weight.detach().numpy().T
    np.testing.assert_allclose(scan.second[row, column], y, rtol=1e-3)
    assert np.array_equal(scan.rows[row], row + 4.5)
    found = scan.log_density[row + 4, column + 4]
    np.testing.assert_allclose(found, above_noise(two_layer, x), atol=1e-3)


def test_a_map_lies_on_the_pixels_of_a_cropped_and_halved_file(tmp_path):
    write_van_hateren(path := tmp_path / "a.iml")
    imstats.make_patches(path, tmp_path / "p.h5", imstats.PatchSettings(size=5, dim=8, count=2000))
    patches = imstats.load_patches(tmp_path / "p.h5")
    model = imstats.train_model("one-layer", patches, steps=5, device="cpu").model
    scan = imstats.scan_image(model, path)
    assert scan.log_density.shape == scan.image.shape == (1024, 1536)
    _, row, column = 4 + 2 * patches.validation_positions.T  # each covers ten pixels from here
    for down, right in [(4, 4), (5, 5), (4, 5)]:
        found = scan.log_density[row + down, column + right]
        np.testing.assert_allclose(found, above_noise(model, patches.validation), atol=1e-3)


@given(st.integers(10, 40), st.integers(10, 40), st.integers(1, 7))
def test_the_mask_is_the_training_cut_at_any_stride(two_layer, height, width, stride):
    image = texture(0)[:height, :width] * np.linspace(0, 1, width) ** 4
    scan = imstats.scan_image(two_layer, image, stride=stride, responses=True)
    windows = np.lib.stride_tricks.sliding_window_view(image / image.std(), (10, 10))
    passes = windows[::stride, ::stride].var(axis=(2, 3)) >= two_layer.preprocessing.min_variance
    assert np.array_equal(np.isfinite(scan.first[..., 0]), passes)
    centres = np.ix_(scan.rows.astype(int), scan.columns.astype(int))
    assert np.array_equal(np.isfinite(scan.log_density[centres]), passes)
    full = imstats.scan_image(two_layer, 7 * image + 3).log_density
    np.testing.assert_allclose(scan.log_density[centres], full[centres], atol=2e-3)


def test_a_blank_image_is_all_masked_and_still_drawn(two_layer, tmp_path):
    scan = imstats.scan_image(two_layer, np.ones((20, 30, 3), np.uint8))
    assert np.isnan(scan.log_density).all()
    imstats.plot_scan(scan).savefig(tmp_path / "a.png")


def test_stimuli_encode_to_the_files_rows_and_decode_to_what_encodes_alike(two_layer, patches):
    x = imstats.encode(two_layer, patches.examples)
    assert x.shape == (49, 32)
    assert (
        torch.cdist(*(torch.from_numpy(a).double() for a in (x, patches.validation))).amin(1).max()
        < 1e-3
    )
    np.testing.assert_allclose(
        imstats.encode(two_layer, imstats.decode(two_layer, x)), x, atol=1e-3
    )
    found = imstats.responses(two_layer, x).log_density
    np.testing.assert_allclose(found, above_noise(two_layer, x), atol=1e-4)


@pytest.mark.parametrize(
    ("function", "values", "cause"),
    [
        ("encode", np.ones((3, 10, 10)), "stimulus 0 is flat"),
        ("encode", np.eye(10)[..., None], r"shape \(count, 10, 10\)"),
        ("encode", np.eye(10) * np.nan, "NaN"),
        ("encode", np.eye(10) * 1j, "real numbers"),
        ("decode", np.ones((0, 32)), "empty"),
        ("responses", np.ones(32), "do not lie on the sphere"),
        ("scan_image", np.eye(9), "a patch covers 10 pixels"),
        ("scan_image", np.ones((3, 20, 20)), "must have shape"),
        ("draw_samples", 0, "count must be"),
    ],
)
def test_mistakes_are_named(two_layer, function, values, cause):
    with pytest.raises(ImstatsError, match=cause):
        getattr(imstats, function)(two_layer, values)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda stimuli: stimuli.astype(">u2"),
        lambda stimuli: stimuli.astype(np.float16),
        lambda stimuli: stimuli[::-1].copy()[::-1],
        lambda stimuli: stimuli.tolist(),
        lambda stimuli: torch.tensor(stimuli * 1.0, requires_grad=True),
    ],
)
def test_stimuli_encode_alike_however_they_are_stored(two_layer, form):
    stimuli = texture(0, (30, 10)).reshape(3, 10, 10)
    expected = imstats.encode(two_layer, stimuli.astype(float))
    np.testing.assert_allclose(imstats.encode(two_layer, form(stimuli)), expected, atol=1e-4)


def test_too_many_responses_are_refused_with_a_stride_that_works(two_layer, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_RESPONSES", 100_000)
    with pytest.raises(ImstatsError, match="stride of 3"):
        imstats.scan_image(two_layer, texture(0), responses=True)
    assert imstats.scan_image(two_layer, texture(0), responses=True, stride=3).first.shape == (
        27,
        41,
        32,
    )
