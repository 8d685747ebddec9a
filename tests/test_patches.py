import itertools
import os
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from images import SMALL, texture, write_textures, write_van_hateren
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.ndimage import gaussian_filter

import imstats
from imstats import ImstatsError
from imstats.data import pipeline, shuffling, steps, survey, whitening
from imstats.data.memory import keep_freed_memory


@pytest.fixture
def make(tmp_path):
    """Make a patch file; return it loaded, with its positions and the report."""

    def make(images, **settings):
        path = tmp_path / "out" / "patches.h5"
        settings = imstats.PatchSettings(**SMALL | settings)
        report = imstats.make_patches(images, path, settings)
        with h5py.File(path) as file:
            places = {name: dataset[()] for name, dataset in file["positions"].items()}
        return imstats.load_patches(path), places, report

    return make


def standardised(image):
    return (image - image.mean()) / image.std()


def cut_out(images, places, size=8):
    patches = np.array([images[i][r : r + size, c : c + size].ravel() for i, r, c in places])
    return patches - patches.mean(axis=1, keepdims=True)


TEXTURES = [standardised(texture(seed)) for seed in range(5)]


def test_rows_are_the_whitened_pixels_at_their_positions(make, image_folder):
    patches, places, _ = make(image_folder, sphere=False)
    train = cut_out(TEXTURES, places["train"])
    _, singular, axes = np.linalg.svd(train - train.mean(axis=0), full_matrices=False)
    whitening = axes[:12] / singular[:12, None] * np.sqrt(len(train))
    for name in ("train", "validation"):
        expected = (cut_out(TEXTURES, places[name]) - train.mean(axis=0)) @ whitening.T
        found = getattr(patches, name)
        np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-3)
    kept = (singular[:12] ** 2).sum() / (singular**2).sum()
    assert patches.preprocessing.whiten.variance_kept == pytest.approx(kept)


def test_with_every_dimension_the_pixels_come_back(make, image_folder):
    patches, places, _ = make(image_folder, sphere=False, dim=63)
    pixels = patches.preprocessing.to_pixels(patches.validation).reshape(-1, 64)
    expected = cut_out(TEXTURES, places["validation"]) - patches.preprocessing.whiten.mean
    np.testing.assert_allclose(pixels, expected, atol=1e-4)


def test_patches_lie_on_the_sphere(patches):
    for rows in (patches.train, patches.validation):
        assert rows.dtype == np.float32
        np.testing.assert_allclose(rows.sum(axis=1), 0, atol=1e-4)
        np.testing.assert_allclose((rows**2).sum(axis=1), 31, rtol=1e-5)


@pytest.mark.parametrize("split", ["regions", "images"])
def test_no_patch_repeats_and_no_pixel_serves_two_parts(make, image_folder, split):
    patches, places, _ = make(image_folder, split=split, count=8000)
    fit, holdout = np.split(places["train"], [len(patches.fit)])
    masks = np.zeros((3, 5, 90, 130), bool)
    for mask, part in zip(masks, [fit, holdout, places["validation"]], strict=True):
        assert len(np.unique(part, axis=0)) == len(part) > 0
        for image, row, column in part:
            mask[image, row : row + 8, column : column + 8] = True
    if split == "images":
        masks = masks.any(axis=(2, 3))
    assert not any((a & b).any() for a, b in itertools.combinations(masks, 2))


@pytest.mark.parametrize("cut", [0, 0.5, 0.8])
def test_the_variance_cut_keeps_the_top_of_the_distribution(make, image_folder, cut):
    _, places, _ = make(image_folder, variance_cut=cut, validation=None)
    variances = np.array([sliding_window_view(i, (8, 8)).var(axis=(2, 3)) for i in TEXTURES])
    training = np.delete(variances, np.r_[45:78, 110:117], axis=2)  # the middle and the seams
    ranks = np.searchsorted(np.sort(training.ravel()), variances[tuple(places["train"].T)])
    ranks = ranks / training.size
    assert cut - 0.015 < ranks.min() < cut + 0.005  # a level holds about 1% of the positions
    error = (1 - cut) / np.sqrt(12 * len(ranks))
    assert ranks.mean() == pytest.approx((ranks.min() + 1) / 2, abs=4 * error)


def test_flat_patches_are_never_used(make, tmp_path):
    image = texture(0, (200, 200))
    image[:150] = 255
    Image.fromarray(image).save(tmp_path / "sky.png")
    _, places, _ = make(tmp_path / "sky.png", variance_cut=0)
    assert places["train"][:, 1].min() >= 150 - 7


def test_van_hateren_files_are_halved_then_logged(make, tmp_path):
    pixels = write_van_hateren(tmp_path / "a.iml")[4:-4, 4:-4]
    patches, places, report = make(tmp_path / "a.iml", sphere=False)
    image = standardised(np.log(pixels.reshape(508, 2, 764, 2).mean(axis=(1, 3))))
    expected = patches.preprocessing.whiten(cut_out([image], places["train"]))
    np.testing.assert_allclose(patches.train, expected, atol=1e-3)
    assert (report["intensity"], report["downsample"][0]) == ("log", "2")


@given(st.floats(1e-3, 1e3), st.floats(0.3, 3), st.sampled_from(["log", "none"]))
def test_the_scale_of_a_file_does_not_matter_even_with_zeros(scale, gamma, transform):
    image = texture(0).astype(np.float32)
    image[:5] = 0
    chain = (steps.Gamma(gamma), steps.Intensity(transform), steps.Standardise())
    lifted = np.maximum(image, image[5:].min()) if transform == "log" else image
    expected = standardised(np.log(lifted) if transform == "log" else lifted**gamma)
    np.testing.assert_allclose(steps.apply_steps(chain, scale * image), expected, atol=1e-4)


def test_the_seed_decides_the_patches(make, image_folder):
    first, again, other = (make(image_folder, seed=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first.train, again.train)
    assert first.preprocessing.fingerprint == again.preprocessing.fingerprint
    assert first.preprocessing.fingerprint != other.preprocessing.fingerprint
    assert first.settings["seed"] == 1


def test_the_patches_do_not_depend_on_threads_or_on_kept_images(make, image_folder, monkeypatch):
    usual = make(image_folder)[0]
    monkeypatch.setattr(os, "cpu_count", lambda: 5)
    monkeypatch.setattr(survey, "KEPT_BYTES", 150_000)  # two of the five
    assert np.array_equal(make(image_folder)[0].train, usual.train)


def test_faint_components_are_whitened_too(make, tmp_path):
    """Those of a blurred image are too faint for products in float32."""
    tifffile.imwrite(tmp_path / "a.tif", gaussian_filter(texture(0, (200, 200)).astype("f4"), 1.8))
    rows = make(tmp_path / "a.tif", sphere=False, dim=40)[0]
    spread = np.linalg.norm(rows.preprocessing.whiten.dewhitening, axis=0)
    assert (spread[-1] / spread[0]) ** 2 < 1e-6
    np.testing.assert_allclose(np.cov(rows.train.T, bias=True), np.eye(40), atol=1e-3)


def test_whitenings_match_through_rounding_and_nothing_more(make, image_folder, monkeypatch):
    usual, other = (make(image_folder, seed=seed)[0].preprocessing for seed in (0, 1))
    monkeypatch.setattr(whitening, "FLOAT32_RANGE", 1)
    exact = make(image_folder)[0].preprocessing
    assert usual.fingerprint != exact.fingerprint
    assert usual.matches(exact)
    assert not usual.matches(other)
    for change in ({"sphere": False}, {"dim": 11}, {"gamma": 1.1}):
        assert not exact.matches(make(image_folder, **change)[0].preprocessing)


def test_copies_and_small_images_are_passed_over(make, tmp_path, image_folder):
    folder = write_textures(tmp_path / "images")
    shutil.copy(folder / "0.png", folder / "copy.png")
    Image.fromarray(texture(0, (7, 200))).save(folder / "thin.png")
    assert np.array_equal(make(folder)[0].train, make(image_folder)[0].train)
    with h5py.File(tmp_path / "out" / "patches.h5") as file:
        assert list(file["sources/name"].asstr()) == [f"{seed}.png" for seed in range(5)]


def test_memory_does_not_grow_with_the_count(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 2**20)  # so that both counts fill every buffer
    monkeypatch.setattr(pipeline, "CHUNK_PIXELS", 2**14)
    keep_freed_memory()  # whose untouched block would count as the peak

    def peak(count):
        tracemalloc.start()
        imstats.make_patches([], tmp_path / "p.h5", imstats.PatchSettings(16, 64, count))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    # Only the positions in the few images at hand grow, by five int64 each. A row has 256 bytes.
    assert peak(400_000) - peak(100_000) < 300_000 * 5 * 8


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"count": 10**6}, "distinct training patches"),
        ({"validation": 10**6}, "distinct validation patches"),
        ({"dim": 64}, "rank 63"),
        ({"count": 10}, "rank 9"),
        ({"size": 60}, "too small .* three separate regions"),
        ({"downsample": 200}, "too small"),
        ({"variance_cut": 1}, "variance cut"),
        ({"gamma": float("nan")}, "gamma"),
        ({"seed": -1}, "seed"),
    ],
)
def test_impossible_settings_are_refused(make, image_folder, settings, cause):
    with pytest.raises(ImstatsError, match=cause):
        make(image_folder, **settings)


def test_the_rank_of_the_data_is_found(make, tmp_path):
    Image.fromarray(np.tile(texture(0)[:, :1], 200)).save(tmp_path / "stripes.png")
    with pytest.raises(ImstatsError, match="have rank 7"):
        make(tmp_path / "stripes.png", dim=8)
    assert np.isfinite(make(tmp_path / "stripes.png", dim=7)[0].train).all()


def test_mixed_kinds_need_their_options(make, tmp_path, image_folder):
    write_van_hateren(tmp_path / "a.iml")
    with pytest.raises(ImstatsError, match="--intensity and --downsample"):
        make([image_folder, tmp_path / "a.iml"])
    assert (
        make([image_folder, tmp_path / "a.iml"], intensity="log", downsample=1)[2]["images"] == "6"
    )
