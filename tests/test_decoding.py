import os
import struct
import zlib

import forms
import numpy as np
import pytest
import tifffile
from forms import GREY, RGB
from hypothesis import given
from hypothesis import strategies as st
from images import SMALL, texture, write_van_hateren
from PIL import Image

import imstats
from imstats import ImstatsError
from imstats.data.decoding import read_image, read_images
from imstats.data.decoding.intensities import intensities
from imstats.data.decoding.picture import Picture
from imstats.data.sources import find_images

LUMA = RGB @ [0.2126, 0.7152, 0.0722]
LOSSLESS = {f"grey {name}": (write, GREY) for name, write in forms.OF_GREY.items()}
LOSSLESS |= {f"colour {name}": (write, RGB) for name, write in forms.OF_COLOUR.items()}


def rows_of(path, **settings):
    output = path.with_name("patches.h5")
    imstats.make_patches(path, output, imstats.PatchSettings(**SMALL | {"count": 1500} | settings))
    return imstats.load_patches(output).train


@pytest.fixture(scope="module")
def plain_rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for pixels in (GREY, RGB):
        Image.fromarray(pixels).save(folder / f"{pixels.ndim}.png")
    return {ndim: rows_of(folder / f"{ndim}.png") for ndim in (2, 3)}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_form_gives_the_picture_and_the_same_patches(tmp_path, plain_rows, name):
    write, pixels = LOSSLESS[name]
    write(path := tmp_path / name, pixels)
    assert np.array_equal(next(read_images(path, colour=True)), pixels)
    assert np.array_equal(rows_of(path), plain_rows[pixels.ndim])


@pytest.mark.parametrize("name", forms.LOSSY)
def test_every_lossy_form_gives_nearly_the_picture(tmp_path, name):
    forms.LOSSY[name](tmp_path / name, RGB)
    # With red and blue exchanged it would be 0.96, and turned, about 0.
    assert np.corrcoef(read_image(tmp_path / name).ravel(), LUMA.ravel())[0, 1] > 0.98


def test_colour_becomes_luma(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    np.testing.assert_allclose(read_image(tmp_path / "a.png"), LUMA, rtol=1e-6)


@given(st.integers(0, 99), st.sampled_from([2**8, 2**12, 2**16]), st.floats(1e-20, 1e20))
def test_levels_on_any_scale_come_back_as_whole_numbers(seed, top, scale):
    levels = np.random.default_rng(seed).integers(top, size=(200, 300))
    assert np.array_equal(intensities(Picture((scale * levels).astype(np.float32))), levels)


@given(st.integers(0, 99), st.floats(1e-100, 1e100))
def test_floats_without_levels_keep_their_ratios(seed, scale):
    values = np.random.default_rng(seed).normal(size=(20, 30))
    ratios = intensities(Picture(scale * values)) / values
    np.testing.assert_allclose(ratios, ratios[0, 0], rtol=1e-6)


def test_van_hateren_files_are_big_endian_rows_without_their_border(tmp_path):
    pixels = write_van_hateren(path := tmp_path / "a.IMC")
    assert np.array_equal(read_image(path), pixels[4:-4, 4:-4])
    pixels.byteswap().tofile(path)
    with pytest.raises(ImstatsError, match="swapped"):
        read_image(path)


def test_zeros_and_a_clipped_sky_give_finite_patches_below_the_sky(tmp_path):
    pixels = write_van_hateren(path := tmp_path / "a.iml")
    pixels[:404], pixels[600::7, ::5] = pixels.max(), 0
    pixels.tofile(path)
    assert np.isfinite(rows_of(path, variance_cut=0)).all()
    assert imstats.load_patches(tmp_path / "patches.h5").validation_positions[:, 1].min() > 192


HIDDEN = np.hypot(*(np.indices(GREY.shape) - [[[40]], [[30]]])) < 20
ALPHA = np.where(HIDDEN, 0, 255).astype(np.uint8)
TRANSPARENT = {
    **{
        f"{mode}.{ending}": forms.of(forms.with_alpha(ALPHA), forms.pillow(mode, lossless=True))
        for mode, ending in [("RGBA", "png"), ("RGBA", "webp"), ("LA", "png"), ("RGBA", "tif")]
    },
    "grey value.png": forms.pillow(transparency=0),
    "colour value.png": forms.pillow("RGB", transparency=(0, 0, 0)),
    "palette entry.png": forms.pillow("P", transparency=0),
    "16-bit value.png": forms.of(forms.deep(257), forms.pillow(transparency=0)),
    "RGBA.npy": lambda path, x: forms.npy(path, np.dstack([x, x, x, ALPHA]) / 255),
}


@pytest.mark.parametrize("name", TRANSPARENT)
def test_transparent_pixels_are_nan(tmp_path, name):
    TRANSPARENT[name](tmp_path / name, GREY * ~HIDDEN)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.where(HIDDEN, np.nan, GREY))


@pytest.mark.parametrize("settings", [{}, {"intensity": "log", "gamma": 2}, {"scramble": True}])
def test_what_lies_under_transparency_changes_nothing(tmp_path, settings):
    found = []
    for under in (0, texture(9)):
        Image.fromarray(np.dstack([np.where(HIDDEN, under, GREY), ALPHA])).save(tmp_path / "a.png")
        found.append(rows_of(tmp_path / "a.png", **settings))
    assert np.array_equal(*found)


def test_pages_are_images(tmp_path):
    pages = [texture(0), RGB, texture(2, (50, 60)).astype(np.float32)]
    for page in pages:
        forms.tiff(append=True)(tmp_path / "a.tif", page)
    for found, page in zip(read_images(tmp_path / "a.tif", colour=True), pages, strict=True):
        assert np.array_equal(found, page)
    with pytest.raises(ImstatsError, match="just one image"):
        read_image(tmp_path / "a.tif")


CUT = {f"a.{ending}": forms.pillow() for ending in ("png", "jpg", "tif", "bmp", "pgm", "webp")} | {
    "a.iml": lambda path, x: write_van_hateren(path),
    "pages.tif": lambda path, x: forms.tiff(photometric="minisblack")(path, np.stack([x] * 5)),
    "a.npy": forms.npy,
    "a.mat": forms.mat(),
    "packed.mat": forms.mat(do_compression=True),
    "new.mat": forms.mat73,
}


@pytest.mark.parametrize("name", CUT)
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.95])
def test_a_truncated_file_is_named_and_nothing_else_is_printed(tmp_path, capfd, name, share):
    CUT[name](path := tmp_path / name, GREY)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImstatsError, match=rf"{name}:? \w"):
        list(read_images(path))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
def test_damage_in_the_middle_is_refused(tmp_path, ending):
    Image.fromarray(RGB).save(path := tmp_path / f"a.{ending}", compression="tiff_adobe_deflate")
    content = path.read_bytes()
    path.write_bytes(content[:2000] + bytes(500) + content[2500:])
    with pytest.raises(ImstatsError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (GREY * np.nan, {}, "NaN"),
        (GREY + np.inf, {}, "infinite"),
        (GREY * 1j, {}, "not real numbers"),
        (RGB, {"photometric": "cielab"}, "colour space is CIELAB"),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig"}, "grey and has 3 channels"),
        (RGB.T, {"imagej": True, "metadata": {"axes": "CYX"}}, "ImageJ channels"),
        (GREY * 1.0, {"photometric": "miniswhite"}, "unknown scale"),
    ],
)
def test_a_tiff_whose_meaning_is_unclear_is_refused(tmp_path, pixels, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    with pytest.raises(ImstatsError, match=rf"a\.tif: .*{cause}"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("ending", ["png", "webp"])
def test_an_animation_is_refused(tmp_path, ending):
    first, second = (Image.fromarray(texture(seed)) for seed in range(2))
    first.save(tmp_path / f"a.{ending}", save_all=True, append_images=[second])
    with pytest.raises(ImstatsError, match="animation"):
        read_image(tmp_path / f"a.{ending}")


def test_too_many_pixels_are_refused_by_the_header(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 30_000, 20_000) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ImstatsError, match="30,000×20,000 pixels, and the limit is 400,000,000"):
        read_image(path)


def test_folders_are_searched_in_order_past_litter(tmp_path):
    for name in ["b.PNG", "a/c.jpg", "._b.png", ".DS_Store", ".cache/d.png", "README", "e.HEIC"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    images, litter = find_images([tmp_path])
    assert images == [tmp_path / "a/c.jpg", tmp_path / "b.PNG"]
    assert litter == {
        "hidden files and folders": 3,
        "links to folders": 1,
        "files of other kinds (no ending, .heic)": 2,
    }
    assert find_images([tmp_path / "README", tmp_path / "b.PNG"])[0] == [tmp_path / "b.PNG"]
    os.mkfifo(tmp_path / "pipe.png")
    with pytest.raises(ImstatsError, match="not a regular file"):
        find_images([tmp_path])
