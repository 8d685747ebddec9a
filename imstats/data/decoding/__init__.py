"""One file in, its images out (docs/images.md). Libraries do the decoding."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from imstats.data.decoding import raster, stacks, tiff, van_hateren
from imstats.data.decoding.intensities import intensities
from imstats.data.decoding.picture import Picture, naming
from imstats.data.decoding.stacks import USUAL, Layout
from imstats.errors import require

SUFFIXES = raster.SUFFIXES + tiff.SUFFIXES + stacks.SUFFIXES + van_hateren.SUFFIXES


def read_images(path: Path, colour: bool = False, layout: Layout = USUAL) -> Iterator[np.ndarray]:
    """Each image in turn, as `intensities` gives it."""
    with naming(path):
        for picture in _pictures(path, layout):
            yield intensities(picture, colour)


def read_image(path: Path, colour: bool = False) -> np.ndarray:
    images = read_images(path, colour)
    first = next(images, None)
    require(first is not None and next(images, None) is None, f"{path} must hold just one image")
    return np.asarray(first)


def _pictures(path: Path, layout: Layout) -> Iterator[Picture]:
    require(path.stat().st_size, "it is empty")
    if van_hateren.is_van_hateren(path):
        yield van_hateren.read(path)
    elif path.suffix.lower() in stacks.SUFFIXES:
        yield from stacks.read(path, layout)
    elif tiff.is_tiff(path):
        yield from tiff.read(path)
    else:
        yield raster.read(path)
