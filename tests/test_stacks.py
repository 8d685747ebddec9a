"""Images and ready-made patches in NumPy and MATLAB arrays."""

import forms
import h5py
import numpy as np
import pytest
import scipy.io
from images import SMALL, texture
from numpy.lib.stride_tricks import sliding_window_view

import imstats
from imstats import ImstatsError
from imstats.data import survey
from imstats.data.decoding import Layout, read_images

STACK = np.stack([texture(seed) for seed in range(5)])
INDEX_LAST = STACK.transpose(1, 2, 0)
PATCHES = sliding_window_view(texture(0, (400, 400)), (8, 8))[::8, ::8].reshape(-1, 8, 8)


def make(images, path, like=None, **settings):
    report = imstats.make_patches(images, path, imstats.PatchSettings(**settings), like=like)
    return imstats.load_patches(path), report


@pytest.mark.parametrize(
    ("name", "write", "array", "axes"),
    [
        ("a.npy", forms.npy, STACK, None),
        ("a.npy", forms.npy, STACK[..., None], None),
        ("a.npy", forms.npy, INDEX_LAST, "yxn"),
        ("a.npy", forms.npy, STACK.T, "xyn"),
        ("a.mat", forms.mat(), INDEX_LAST / 255, None),
        ("a.mat", forms.mat(), INDEX_LAST[:, :, None], None),
        ("a.mat", forms.mat73, INDEX_LAST / 255, None),
        ("a.tif", forms.tiff(photometric="minisblack"), STACK, None),
    ],
)
def test_a_stack_gives_the_patches_of_its_images(
    tmp_path, image_folder, monkeypatch, name, write, array, axes
):
    expected = make(image_folder, tmp_path / "files.h5", **SMALL)[0]
    write(tmp_path / name, array)
    monkeypatch.setattr(survey, "KEPT_BYTES", 150_000)  # so that three are read again
    found = make(tmp_path / name, tmp_path / "p.h5", **SMALL, axes=axes)[0]
    assert np.array_equal(found.train, expected.train)
    with h5py.File(tmp_path / "p.h5") as file:
        assert list(file["sources/page"]) == [0, 1, 2, 3, 4]
    more = make(tmp_path / name, tmp_path / "more.h5", tmp_path / "p.h5", count=4000)[0]
    assert np.array_equal(more.validation, expected.validation)


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("a.npy", STACK[:3], "ambiguous"),
        ("a.mat", INDEX_LAST[..., :3], "ambiguous"),
        ("a.npy", INDEX_LAST, "ambiguous"),
        ("a.npy", INDEX_LAST[..., :4], "RGBA or four images"),
        ("a.mat", STACK, "ambiguous"),
        ("a.npy", np.zeros((5, 6, 7, 8)), "ambiguous"),
        ("a.npy", np.random.default_rng(0).permutation(PATCHES).reshape(-1, 64), "imstats import"),
        ("a.npy", STACK * 1j, "not real numbers"),
        ("a.npy", np.array([STACK, None], object), "not a .npy array of numbers"),
        ("a.mat", np.array([STACK, "cell"], object), "cells"),
        ("a.npy", STACK * np.nan, "NaN"),
    ],
)
def test_an_array_that_could_be_misread_is_refused(tmp_path, name, array, cause):
    (forms.npy if name == "a.npy" else forms.mat())(tmp_path / name, array)
    with pytest.raises(ImstatsError, match=f"{name}.*{cause}"):
        list(read_images(tmp_path / name))


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_one_of_several_variables_must_be_chosen(tmp_path, version):
    path, other = tmp_path / "a.mat", texture(7)
    if version == "5":
        scipy.io.savemat(path, {"IMAGES": INDEX_LAST, "other": other})
    else:
        forms.mat73(path, INDEX_LAST, other=other)
    with pytest.raises(ImstatsError, match="IMAGES, other: choose with --variable"):
        list(read_images(path))
    assert np.array_equal([*read_images(path, layout=Layout(variable="other"))], [other])


def test_a_mat_file_is_not_followed_into_another(tmp_path):
    forms.mat73(tmp_path / "secret.mat", INDEX_LAST)
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file["IMAGES"] = h5py.ExternalLink("secret.mat", "IMAGES")
    with pytest.raises(ImstatsError, match="links"):
        list(read_images(tmp_path / "a.mat"))


def test_labels_beside_images_are_passed_over(tmp_path):
    np.save(tmp_path / "images.npy", STACK)
    np.save(tmp_path / "labels.npy", ["cat", "dog"])
    report = make(tmp_path, tmp_path / "p.h5", **SMALL)[1]
    assert (report["images"], report["passed over"]) == ("5", "arrays that hold no image: 1")


def imported(array, path, **options):
    report = imstats.import_patches(array, path, **{"dim": 63, "sphere": False} | options)
    with h5py.File(path) as file:
        indices = {name: places[:, 1] // 8 for name, places in file["positions"].items()}
    return imstats.load_patches(path), indices, report


def test_imported_rows_are_the_patches_whitened_and_split_in_order(tmp_path):
    patches, indices, _ = imported(PATCHES, tmp_path / "p.h5")
    fit, holdout = np.split(indices["train"], [len(patches.fit)])
    parts = [np.sort(part) for part in (fit, holdout, indices["validation"])]
    assert np.array_equal(np.concatenate(parts), np.arange(2500))
    assert [*map(len, parts)] == [1900, 100, 500]
    np.testing.assert_allclose(np.cov(patches.train.T, bias=True), np.eye(63), atol=1e-3)
    expected = (PATCHES - PATCHES.mean(axis=(1, 2), keepdims=True)) / PATCHES.std()
    found = patches.preprocessing.to_pixels(patches.validation)
    found += patches.preprocessing.whiten.mean.reshape(8, 8)
    np.testing.assert_allclose(found, expected[indices["validation"]], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "write", "array"),
    [
        ("a.npy", forms.npy, PATCHES / 255),
        ("a.npy", forms.npy, PATCHES.reshape(-1, 64)),
        ("a.mat", forms.mat(), PATCHES.transpose(1, 2, 0)),
        ("a.mat", forms.mat73, PATCHES.transpose(1, 2, 0).reshape(64, -1, order="F")),
    ],
)
def test_every_layout_of_patches_imports_alike(tmp_path, name, write, array):
    write(tmp_path / name, array)
    found, expected = (imported(x, tmp_path / "p.h5")[0] for x in (tmp_path / name, PATCHES))
    assert np.array_equal(found.train, expected.train)


def test_flat_patches_and_copies_are_left_out(tmp_path):
    array = np.concatenate([np.full((3, 8, 8), 7), PATCHES, PATCHES[:40]])
    _, indices, report = imported(array, tmp_path / "p.h5")
    assert report["passed over"] == "flat patches: 3; copies of another patch: 40"
    assert sorted(np.concatenate([*indices.values()])) == list(range(3, 2503))


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (PATCHES[:, :7], {}, "must be square"),
        (PATCHES.reshape(-1, 64)[:, :60], {}, "ambiguous"),
        (PATCHES * np.nan, {}, "NaN"),
        (PATCHES[:70], {}, "have rank 55"),
        (PATCHES * 0, {}, "0 usable patches"),
        (PATCHES, {"validation": 2500}, "too few"),
        (PATCHES, {"colour": True}, "no colour"),
        (PATCHES, {"axes": "nyy"}, "axes must"),
    ],
)
def test_an_import_that_cannot_be_right_is_refused(tmp_path, array, options, cause):
    with pytest.raises(ImstatsError, match=cause):
        imported(array, tmp_path / "p.h5", **options)
    assert not list(tmp_path.iterdir())
