"""Where patches may lie: which part of the data a position serves, and whether it has contrast.

A position is the top left pixel of a patch. Contrast is kept as a level, a fine logarithmic bin
of the patch's variance, so that a histogram counts exactly the positions that pass a cut.
"""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BAND_ROWS = 128  # a large photograph is worked through in bands that fit a processor's cache
LEVELS_PER_OCTAVE = 32
FLAT_VARIANCE = 2.0**-20  # of a standardised image; patches below it are level 0 and never used
LEVEL_COUNT = 28 * LEVELS_PER_OCTAVE
TRANSPARENT = -1  # the level of a patch with a pixel that is not data


class Part(IntEnum):
    FIT = 0  # training patches that give gradients
    HOLDOUT = 1  # training patches that decide when to stop
    VALIDATION = 2  # only reported


class Chunk(NamedTuple):
    """Patches of one image and one part, which are cut out by the thread that needs them."""

    part: Part
    places: np.ndarray  # each patch's image, row and column
    image: np.ndarray
    size: int

    def cut(self, which: slice = slice(None)) -> np.ndarray:
        return cut_patches(self.image, self.size, *self.places[which, 1:].T)


def region_columns(width: int, size: int) -> list[np.ndarray]:
    """For each part, the columns at which its patches may start. No two parts share a pixel.

    Validation takes the middle fifth of the image, and the holdout a strip at the right edge.
    """
    strip = size - 1 + max(1, width // 20)
    middle = max(strip, width // 5)
    left = (width - middle + 1) // 2
    holdout = max(width - strip, left + middle)

    def starts(first: int, end: int) -> np.ndarray:
        return np.arange(max(first, 0), min(end, width) - size + 1)

    fit = np.concatenate([starts(0, left), starts(left + middle, holdout)])
    return [fit, starts(holdout, width), starts(left, left + middle)]


def whole_image_columns(width: int, size: int, served: Part) -> list[np.ndarray]:
    """As `region_columns`, for an image that serves one part alone."""
    return [np.arange(width - size + 1 if part == served else 0) for part in Part]


def image_parts(count: int, rng: np.random.Generator) -> list[Part]:
    """Give a fifth of the images to validation and a twentieth to the holdout."""
    reserved = [Part.VALIDATION] * max(1, count // 5) + [Part.HOLDOUT] * max(1, count // 20)
    parts = reserved + [Part.FIT] * (count - len(reserved))
    return [parts[index] for index in rng.permutation(count)]


def contrast_levels(image: np.ndarray, size: int) -> np.ndarray:
    """The level of every position, of shape (height − size + 1, width − size + 1).

    In colour the variance is the mean of each channel's own, so a patch of one colour is flat.
    """
    height, width = image.shape[:2]
    if min(height, width) < size:
        return np.empty((0, 0), np.int16)
    levels = np.empty((height - size + 1, width - size + 1), np.int16)

    def means(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (size, size), anchor=(0, 0))[: 1 - size, : 1 - size]

    for top in range(0, len(levels), BAND_ROWS):
        rows = levels[top : top + BAND_ROWS]
        band = image[top : top + len(rows) + size - 1]
        hidden = np.isnan(band if band.ndim == 2 else band[..., 0])
        # In float64, for the variance of a flat patch is a difference of equals.
        band = (np.nan_to_num(band) if hidden.any() else band).astype(np.float64)
        variance = (means(band**2) - means(band) ** 2).astype(np.float32)
        variance = variance if band.ndim == 2 else variance @ np.full(3, 1 / 3, np.float32)
        octaves = np.log2((variance / FLAT_VARIANCE).clip(min=1))
        rows[:] = (LEVELS_PER_OCTAVE * octaves).clip(max=LEVEL_COUNT - 1)
        if hidden.any():
            rows[means(hidden.astype(np.float32)) > 0] = TRANSPARENT
    return levels


def cut_patches(image: np.ndarray, size: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The patches at these positions, (count, values). A pixel's channels lie together."""
    channels = image.size // (image.shape[0] * image.shape[1])
    windows = sliding_window_view(image.reshape(len(image), -1), (size, size * channels))
    # With a patch's row as one item, NumPy copies twice as fast.
    lines = windows.view(f"V{size * channels * image.itemsize}")[..., 0]
    return lines[rows, channels * columns].view(image.dtype)


def lowest_level(histogram: np.ndarray, variance_cut: float) -> int:
    """The highest level, above flat, that drops at most the share `variance_cut` of positions."""
    below_next = np.cumsum(histogram)
    return max(1, int(np.searchsorted(below_next, variance_cut * below_next[-1], side="right")))


def level_variance(level: int) -> float:
    return FLAT_VARIANCE * 2 ** (level / LEVELS_PER_OCTAVE)


def variance_level(variance: float) -> int:
    return round(LEVELS_PER_OCTAVE * np.log2(variance / FLAT_VARIANCE))


def apportion(total: int, room: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Share `total` in proportion to `room`, rounding at random and exceeding no room."""
    edges = np.cumsum([0, *room]).astype(object)  # Python integers: the products pass 2⁶³
    offset = int(rng.integers(edges[-1]))
    return np.diff((edges * total + offset) // edges[-1]).astype(np.int64)
