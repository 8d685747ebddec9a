"""Slide a model over a whole image."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from imstats.analysis import responses as layers
from imstats.data.arrays import read_array, real_array
from imstats.data.decoding import read_image, van_hateren
from imstats.data.decoding.intensities import intensities, to_grey
from imstats.data.decoding.picture import Picture
from imstats.data.positions import contrast_levels, cut_patches, variance_level
from imstats.data.survey import Track
from imstats.data.threads import in_threads
from imstats.devices import one_torch_thread
from imstats.errors import require
from imstats.models.energy import EnergyModel
from imstats.models.model_file import preprocessing_of

CHUNK_NUMBERS = 2**20
MAX_RESPONSES = 2**29  # numbers, which take 2 GiB


@dataclass(frozen=True, eq=False)
class Scan:
    """A model's view of an image. NaN marks patches that are too flat or partly transparent."""

    image: np.ndarray  # the grey values, (height, width)
    log_density: np.ndarray  # nats above the noise, of the patch centred on each of those pixels
    rows: np.ndarray  # the patches' centres, in those pixels
    columns: np.ndarray
    first: np.ndarray | None  # s, (rows, columns, filters)
    second: np.ndarray | None  # y, (rows, columns, units)


def scan_image(
    model: EnergyModel,
    image: str | Path | ArrayLike,
    *,
    stride: int = 1,
    responses: bool = False,
    track: Track = lambda chunks, purpose: chunks,
) -> Scan:
    """Score every `stride`th patch of an image file or array, under the model's preprocessing."""
    require(stride >= 1, f"stride must be at least 1, not {stride}")
    preprocessing = preprocessing_of(model)
    pixels, border = _read(image, preprocessing.colour)
    grey = to_grey(pixels)
    pixels = np.dstack([grey] * 3) if preprocessing.colour and pixels.ndim == 2 else pixels
    size, scale = preprocessing.shape[0], preprocessing.downsample
    require(
        min(grey.shape) >= size * scale,
        f"the image is {grey.shape[1]}×{grey.shape[0]}, and a patch covers {size * scale} pixels",
    )
    prepared = np.ascontiguousarray(preprocessing.prepare(pixels))
    levels = contrast_levels(prepared, size)[::stride, ::stride]
    passing = np.flatnonzero(levels >= variance_level(preprocessing.min_variance))

    length = math.prod(preprocessing.shape)
    probe = layers.responses(model, preprocessing.encode(np.eye(1, length, dtype=np.float32)))
    widths = probe.first.shape[1], probe.second.shape[1]
    too_many = levels.size * sum(widths) / MAX_RESPONSES
    require(
        not responses or too_many <= 1,
        f"the responses would take {2 * too_many:,.1f} GiB, and the limit is 2: "
        f"use a stride of {math.ceil(stride * math.sqrt(too_many))} or more",
    )
    values = np.full(levels.shape, np.nan, np.float32)
    grids = [np.full((*levels.shape, w), np.nan, np.float32) for w in widths if responses]
    chunk = max(1, CHUNK_NUMBERS // max(length, *widths))

    def score(start: int) -> None:
        where = np.unravel_index(passing[start : start + chunk], levels.shape)
        patches = cut_patches(prepared, size, stride * where[0], stride * where[1])
        found = layers.responses(model, preprocessing.encode(patches))
        values[where] = found.log_density
        for grid, layer in zip(grids, found, strict=False):
            grid[where] = layer

    with threadpool_limits(1, "blas"), one_torch_thread():
        for _ in in_threads(score, track(range(0, len(passing), chunk), "scoring")):
            pass

    shown = np.pad(grey, border, mode="edge")
    first_centre = border + (scale * size - 1) / 2
    centres = [first_centre + scale * stride * np.arange(count) for count in levels.shape]
    log_density = _on_pixels(values, centres, scale * stride, shown.shape)
    first, second = grids or (None, None)
    return Scan(shown, log_density, centres[0], centres[1], first, second)


def _read(image: str | Path | ArrayLike, colour: bool) -> tuple[np.ndarray, int]:
    """The intensities, and the width of the border that reading cropped."""
    if isinstance(image, str | Path):
        path = Path(image).expanduser()
        if path.suffix.lower() != ".npy":
            return read_image(path, colour), van_hateren.BORDER * van_hateren.is_van_hateren(path)
        image = read_array(path)
    pixels = real_array(image, "the image")
    require(
        pixels.ndim >= 2 and pixels.shape[2:] in [(), (3,)],
        f"the image must have shape (height, width) or (height, width, 3), not {pixels.shape}",
    )
    return intensities(Picture(pixels), colour), 0


def _on_pixels(
    values: np.ndarray, centres: list[np.ndarray], spacing: int, shape: tuple[int, ...]
) -> np.ndarray:
    """Give each pixel the value of the nearest centre, and NaN if none is within half a spacing."""
    nearest = [
        np.floor((np.arange(length) - centre[0]) / spacing + 0.5).astype(int).clip(-1, len(centre))
        for length, centre in zip(shape, centres, strict=True)
    ]
    return np.pad(values, (0, 1), constant_values=np.nan)[np.ix_(*nearest)]
