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
    """The level of every position, of shape (height − size + 1, width − size + 1)."""
    height, width = image.shape
    if min(height, width) < size:
        return np.empty((0, 0), np.uint16)
    levels = np.empty((height - size + 1, width - size + 1), np.uint16)
    for top in range(0, len(levels), BAND_ROWS):
        rows = levels[top : top + BAND_ROWS]
        # In float64, for the variance of a flat patch is a difference of equals.
        band = image[top : top + len(rows) + size - 1].astype(np.float64)
        mean, power = (
            cv2.blur(values, (size, size), anchor=(0, 0))[: len(rows), : rows.shape[1]]
            for values in (band, band**2)
        )
        relative = (power - mean**2).astype(np.float32) / FLAT_VARIANCE
        rows[:] = (LEVELS_PER_OCTAVE * np.log2(relative.clip(min=1))).clip(max=LEVEL_COUNT - 1)
    return levels


def cut_patches(image: np.ndarray, size: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The patches at these positions, (count, pixels)."""
    # With a patch's row as one item, NumPy copies twice as fast.
    lines = sliding_window_view(image, (size, size)).view(f"V{size * image.itemsize}")[..., 0]
    return lines[rows, columns].view(image.dtype)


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
