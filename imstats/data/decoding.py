"""One image file in, one array of grey values out."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from imstats.errors import ImstatsError, require

VAN_HATEREN_SUFFIXES = (".iml", ".imc")
TIFF_SUFFIXES = (".tif", ".tiff")
OPENCV_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp")
SUFFIXES = OPENCV_SUFFIXES + TIFF_SUFFIXES + VAN_HATEREN_SUFFIXES

VAN_HATEREN_SHAPE = (1024, 1536)
VAN_HATEREN_BORDER = 4  # the outer columns are filler, and the outer rows are dark
LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)  # ITU-R BT.709, for red, green, blue
DAMAGED = "it is damaged or not an image"


def is_van_hateren(path: Path) -> bool:
    return path.suffix.lower() in VAN_HATEREN_SUFFIXES


def read_image(path: Path) -> np.ndarray:
    """Return the grey values, float32 of shape (height, width), on the file's own scale."""
    try:
        # Codecs report damage on standard error, and may return pixels all the same.
        with tempfile.TemporaryFile() as log:
            with _standard_error_to(log):
                pixels = _decode(path)
            log.seek(0)
            require(b"Corrupt JPEG" not in log.read(), DAMAGED)
        grey = pixels.astype(np.float32)
        require(np.isfinite(grey).all(), "it has NaN or infinite pixels")
    except Exception as error:  # each codec has error types of its own
        raise ImstatsError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    return to_grey(grey)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels @ LUMA if pixels.ndim == 3 else pixels


def _decode(path: Path) -> np.ndarray:
    if is_van_hateren(path):
        return _read_van_hateren(path)
    return _read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else _read_with_opencv(path)


def _read_van_hateren(path: Path) -> np.ndarray:
    size, expected = path.stat().st_size, 2 * VAN_HATEREN_SHAPE[0] * VAN_HATEREN_SHAPE[1]
    require(size == expected, f"it has {size:,} bytes, and a van Hateren image has {expected:,}")
    inside = slice(VAN_HATEREN_BORDER, -VAN_HATEREN_BORDER)
    return np.fromfile(path, ">u2").reshape(VAN_HATEREN_SHAPE)[inside, inside]


def _read_tiff(path: Path) -> np.ndarray:
    """OpenCV garbles some TIFF layouts without a word, so they go to tifffile."""
    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not page.is_reduced]  # thumbnails
        require(pages, DAMAGED)
        require(len(pages) == 1, f"it has {len(pages)} pages; save one image a file")
        page = pages[0]
        require(page.tags.valueof("Orientation", 1) == 1, "it is a TIFF stored turned or mirrored")
        pixels = page.asarray(squeeze=False)  # (planes, depth, height, width, samples)
        require(pixels.shape[1] == 1, "it is a volume")
        pixels = np.concatenate(list(pixels[:, 0]), axis=-1)
        if {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[-1:]):
            _require_opaque(pixels[..., -1])
        match page.photometric:
            case PHOTOMETRIC.MINISBLACK:
                return pixels[..., 0]
            case PHOTOMETRIC.MINISWHITE if pixels.dtype.kind in "bu":
                return 2**page.bitspersample - 1.0 - pixels[..., 0]
            case PHOTOMETRIC.PALETTE if page.colormap is not None:
                return page.colormap.T[pixels[..., 0].astype(int)]
            case PHOTOMETRIC.RGB:
                return pixels[..., :3]
            case PHOTOMETRIC.YCBCR if page.compression == COMPRESSION.JPEG:  # decoded to RGB
                return pixels[..., :3]
        name = PHOTOMETRIC(page.photometric).name
        raise ImstatsError(f"its TIFF colour space is {name}; save it as grey or RGB")


def _read_with_opencv(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    require(content.size, "it is empty")
    pixels = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise ImstatsError(DAMAGED)
    if path.suffix.lower() in (".png", ".webp"):
        # The flags above apply EXIF rotation and drop alpha, and this one does the opposite.
        raw = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
        if raw is not None and raw.shape[2:] == (4,):
            _require_opaque(raw[..., 3])
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def _require_opaque(alpha: np.ndarray) -> None:
    require(alpha.all(), "it has fully transparent pixels, which are not data; crop them away")


@contextmanager
def _standard_error_to(file: IO[bytes]) -> Iterator[None]:
    original = os.dup(2)
    os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
