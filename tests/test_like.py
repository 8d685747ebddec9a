"""patches --like: more patches, or other images, under a file's preprocessing."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from images import SMALL

import imstats
from imstats.data.decoding import read_image
from imstats.data.hdf5 import FORMAT_VERSION
from imstats.data.sources import default_photographs


def make(images, path, like=None, **settings):
    imstats.make_patches(images, path, imstats.PatchSettings(**settings), like=like)
    return imstats.load_patches(path)


def places(path, rows):
    """Each patch's image, by its checksum, and its row and column."""
    with h5py.File(path) as file:
        digests = file["sources/sha256"][()]
        return {(digests[image], *corner) for image, *corner in file[f"positions/{rows}"][()]}


@pytest.mark.parametrize("split", ["regions", "images"])
def test_more_patches_keep_the_validation_set_and_stay_clear_of_it(image_folder, tmp_path, split):
    first = make(image_folder, tmp_path / "a.h5", **SMALL | {"split": split})
    reordered = sorted(image_folder.iterdir(), reverse=True)
    more = make(reordered, tmp_path / "b.h5", tmp_path / "a.h5", count=10**9, or_all=True, seed=5)
    assert more.preprocessing.fingerprint == first.preprocessing.fingerprint
    assert np.array_equal(more.validation, first.validation)
    assert np.array_equal(more.examples, first.examples)
    assert more.settings["count"] == len(more.train) > len(first.train)
    reported, trained = (places(tmp_path / "b.h5", rows) for rows in ("validation", "train"))
    assert reported == places(tmp_path / "a.h5", "validation")
    assert trained > places(tmp_path / "a.h5", "train")
    size = SMALL["size"]
    columns = {(image, left + x) for image, _, left in reported for x in range(size)}
    assert not columns & {(image, left + x) for image, _, left in trained for x in range(size)}


def test_other_images_get_the_same_steps_and_a_validation_set_of_their_own(
    image_folder, patch_file, patches, tmp_path
):
    image = sorted(image_folder.iterdir())[0]
    other = make(image, tmp_path / "b.h5", patch_file, count=100, or_all=True)
    preprocessing, (_, top, left) = patches.preprocessing, other.validation_positions[0]
    pixels = preprocessing.prepare(read_image(image))[top : top + 10, left : left + 10]
    wanted = preprocessing.encode(pixels.reshape(1, -1))
    np.testing.assert_allclose(other.validation[:1], wanted, atol=1e-4)
    assert other.preprocessing.fingerprint == preprocessing.fingerprint


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_released_files_serve_as_the_pattern(version, tmp_path):
    like = Path(__file__).parent / "formats" / f"patches-{version}.h5"
    first = imstats.load_patches(like)
    images = default_photographs()
    more = make(images, tmp_path / "b.h5", like, count=50)
    assert more.preprocessing.fingerprint == first.preprocessing.fingerprint


def test_what_would_be_another_preprocessing_is_refused(image_folder, other_patch_file, tmp_path):
    like = shutil.copy(other_patch_file, tmp_path / "a.h5")
    for images, output, settings, cause in [
        (image_folder, "b.h5", {"size": 30}, "size comes from"),
        (image_folder, "b.h5", {"scramble": True}, "scramble comes from"),
        ([], "b.h5", {}, "name them again"),
        (image_folder, "a.h5", {}, "input"),
    ]:
        with pytest.raises(imstats.ImstatsError, match=cause):
            make(images, tmp_path / output, like, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
