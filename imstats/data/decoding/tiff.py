"""TIFF, by tifffile, for OpenCV garbles some layouts without a word. Each page is an image."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from imstats.data.decoding.picture import DAMAGED, Picture, check_size
from imstats.errors import ImstatsError, require

SUFFIXES = (".tif", ".tiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
CHANNELS = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.SEPARATED: 4}
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in SIGNATURES


def read(path: Path) -> Iterator[Picture]:
    with _listening() as errors, tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not page.is_reduced]  # thumbnails
        require(pages and not errors, DAMAGED)
        imagej = tiff.imagej_metadata or {}
        require(imagej.get("channels", 1) == 1, "its pages are ImageJ channels; save it as RGB")
        require(imagej.get("images", 1) <= len(pages), "it has fewer pages than ImageJ images")
        for page in pages:
            ends = np.add(page.dataoffsets, page.databytecounts)
            require(ends.max() <= tiff.filehandle.size, DAMAGED)
            picture = _picture(page)
            require(not errors, DAMAGED)
            yield picture.upright(page.tags.valueof("Orientation", 1))


def _picture(page: tifffile.TiffPage) -> Picture:
    require(page.imagedepth == 1, "it is a volume")
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel)
    planes = page.asarray(squeeze=False)[:, 0]  # (planes, height, width, samples)
    samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)
    channels = CHANNELS.get(PHOTOMETRIC(page.photometric), 1)
    values, extras = samples[..., :channels], samples[..., channels:]
    alphas = [index for index, kind in enumerate(page.extrasamples) if kind in ALPHAS]
    alpha = extras[..., alphas[0]] if alphas else None
    if alpha is not None and page.extrasamples[alphas[0]] == EXTRASAMPLE.ASSOCALPHA:
        values = values * (_full_scale(page) / np.where(alpha == 0, 1, alpha))[..., None]
    pixels = _light(values, page)
    require(
        channels > 1 or extras.shape[-1] == len(alphas),
        f"it is marked as grey and has {samples.shape[-1]} channels; save it as grey or RGB",
    )
    return Picture(pixels[..., 0] if pixels.shape[-1] == 1 else pixels, alpha)


def _light(values: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.RGB:
            return values
        case PHOTOMETRIC.YCBCR if page.compression == COMPRESSION.JPEG:  # decoded to RGB
            return values
        case PHOTOMETRIC.PALETTE if page.colormap is not None:
            return page.colormap.T[values[..., 0].astype(np.uint16)]
        case PHOTOMETRIC.MINISWHITE:
            return _without_ink(values, page)
        case PHOTOMETRIC.SEPARATED if page.tags.valueof("InkSet", 1) == 1:  # CMYK
            light = _without_ink(values, page)
            return light[..., :3] * light[..., 3:]
    name = PHOTOMETRIC(page.photometric).name
    raise ImstatsError(f"its TIFF colour space is {name}; save it as grey or RGB")


def _without_ink(values: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    light = _full_scale(page) - values.astype(np.float32)
    require(not (light < 0).any(), "it stores darkness on an unknown scale; save it as grey or RGB")
    return light


def _full_scale(page: tifffile.TiffPage) -> float:
    return 1.0 if page.dtype and page.dtype.kind == "f" else 2.0**page.bitspersample - 1


@contextmanager
def _listening() -> Iterator[list[logging.LogRecord]]:
    """tifffile logs damage, such as a chain of pages that is cut short, and goes on."""
    errors: list[logging.LogRecord] = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record)
        return False

    tifffile.logger().addFilter(intercept)
    try:
        yield errors
    finally:
        tifffile.logger().removeFilter(intercept)
