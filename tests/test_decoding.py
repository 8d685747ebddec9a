import numpy as np
import pytest
import tifffile
from images import texture, write_van_hateren
from PIL import Image

from imstats import ImstatsError
from imstats.data.decoding import read_image
from imstats.data.sources import find_images

RGB = np.dstack([texture(seed) for seed in range(3)])
GREY = RGB @ [0.2126, 0.7152, 0.0722]
DEEP = RGB.astype(np.uint16) * 200 + 7


def test_van_hateren_files_are_big_endian_rows_without_their_border(tmp_path):
    pixels = write_van_hateren(tmp_path / "a.IMC")
    assert np.array_equal(read_image(tmp_path / "a.IMC"), pixels[4:-4, 4:-4])


@pytest.mark.parametrize("suffix", ["png", "bmp", "ppm", "tif", "webp"])
def test_colour_becomes_luma(tmp_path, suffix):
    path = tmp_path / f"é $1.{suffix}"
    Image.fromarray(RGB).save(path, lossless=True)
    np.testing.assert_allclose(read_image(path), GREY, rtol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_palettes_are_looked_up(tmp_path, suffix):
    indexed = Image.fromarray(RGB).quantize(50)
    indexed.save(tmp_path / f"a.{suffix}")
    ratio = read_image(tmp_path / f"a.{suffix}") / (
        np.array(indexed.convert("RGB")) @ [0.2126, 0.7152, 0.0722]
    )
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=1e-5)


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (DEEP, {"photometric": "rgb", "compression": "lzw"}, GREY * 200 + 7),
        (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": 2}, GREY * 200 + 7),
        (255 - RGB[..., 0], {"photometric": "miniswhite"}, RGB[..., 0]),
        (GREY.astype(np.float32), {}, GREY),
    ],
)
def test_tiff_layouts(tmp_path, pixels, options, expected):
    tifffile.imwrite(tmp_path / "a.tiff", pixels, **options)
    np.testing.assert_allclose(read_image(tmp_path / "a.tiff"), expected, rtol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_alpha_is_dropped_unless_it_hides_pixels(tmp_path, suffix):
    path, image = tmp_path / f"a.{suffix}", Image.fromarray(RGB).convert("RGBA")
    image.save(path, lossless=True)
    np.testing.assert_allclose(read_image(path), GREY, rtol=1e-6)
    image.putpixel((3, 3), (9, 9, 9, 0))
    image.save(path, lossless=True)
    with pytest.raises(ImstatsError, match="transparent"):
        read_image(path)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    Image.fromarray(RGB[..., 0]).save(tmp_path / "plain.jpg")
    Image.fromarray(RGB[..., 0]).save(tmp_path / "turned.jpg", exif=exif)
    expected = np.rot90(read_image(tmp_path / "plain.jpg"), -1)
    assert np.array_equal(read_image(tmp_path / "turned.jpg"), expected)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "iml"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_truncated_file_is_named_and_nothing_else_is_printed(tmp_path, capfd, suffix, share):
    path = tmp_path / f"a.{suffix}"
    write_van_hateren(path) if suffix == "iml" else Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImstatsError, match=rf"cannot read .*a\.{suffix}: \w"):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_a_jpeg_damaged_in_the_middle_is_refused(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(RGB).save(path, quality=95)
    content = path.read_bytes()
    path.write_bytes(content[:2000] + content[3000:])
    with pytest.raises(ImstatsError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("pixels", "cause"), [(np.ones((2, 9, 9), np.uint8), "2 pages"), (GREY * np.nan, "NaN")]
)
def test_a_tiff_that_is_not_one_picture_is_refused(tmp_path, pixels, cause):
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="minisblack")
    with pytest.raises(ImstatsError, match=cause):
        read_image(tmp_path / "a.tif")


def test_folders_are_searched_in_order_past_litter(tmp_path):
    for name in ["b.PNG", "a/c.jpg", "._b.png", ".cache/d.png", "README"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images([tmp_path]) == ([tmp_path / "a/c.jpg", tmp_path / "b.PNG"], 1)
