"""From a picture in any depth to the one array that all its lossless forms share.

Positions are chosen by a threshold on variance, so a difference in the last bit could change them.
"""

import math

import numpy as np

from imstats.data.decoding.picture import Picture, check_real
from imstats.errors import require

LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)  # ITU-R BT.709, for red, green, blue
USUAL_STEPS = (1, 1 / 255, 1 / 65535)
ROUNDING = 2 * float(np.finfo(np.float32).eps)
MAX_LEVELS = 2**17  # finer steps could not be told from the rounding of float32
SAMPLE_PIXELS = 2**14  # which settle most questions without a pass over the image


def intensities(picture: Picture, colour: bool = False) -> np.ndarray:
    """Float32, (height, width), or with `colour` (height, width, 3) unless the picture is grey.

    Levels are counted in the largest step that divides them all. Transparent pixels are NaN.
    """
    pixels, alpha = picture
    check_real(pixels)
    hidden = None if alpha is None or alpha.all() else alpha == 0
    if hidden is not None:
        pixels = pixels.copy()
        pixels[hidden] = 0
    if pixels.ndim == 3 and all((v == v[..., :1]).all() for v in (_sample(pixels), pixels)):
        pixels = pixels[..., 0]
    if pixels.dtype.kind == "f":
        require(np.isfinite(pixels).all(), "it has NaN or infinite pixels")
        pixels = _whole_if_possible(pixels)
    if pixels.dtype.kind in "iu" and (divisor := _divisor(pixels)) not in (0, 1):
        pixels = pixels // divisor
    image = pixels.astype(np.float32, order="C")
    image = image if colour else to_grey(image)
    if hidden is not None:
        image[hidden] = np.nan
    return image


def to_grey(image: np.ndarray) -> np.ndarray:
    return image @ LUMA if image.ndim == 3 else image


def _sample(pixels: np.ndarray, count: int = SAMPLE_PIXELS) -> np.ndarray:
    stride = max(1, math.isqrt(pixels.shape[0] * pixels.shape[1] // count))
    return pixels[::stride, ::stride]


def _divisor(levels: np.ndarray) -> int:
    first = int(np.gcd.reduce(levels[len(levels) // 2], axis=None))  # one row usually gives 1
    return first if first == 1 else int(np.gcd.reduce(levels, axis=None))


def _whole_if_possible(pixels: np.ndarray) -> np.ndarray:
    """Integers, if the floats are multiples of one step but for rounding."""
    peak = max(float(pixels.max()), -float(pixels.min())) or 1
    values = np.unique(_sample(pixels, 64 * SAMPLE_PIXELS)).astype(np.float64)

    def fits(some: np.ndarray, step: float) -> bool:
        levels = np.divide(some, step, dtype=np.float64)
        return bool(np.abs(levels - np.rint(levels)).max() <= ROUNDING * peak / step)

    for step in (*USUAL_STEPS, _likely_step(values / peak) * peak):
        if 1 <= peak / step <= MAX_LEVELS and all(fits(v, step) for v in (values, *pixels)):
            return np.rint(pixels / np.float64(step)).astype(np.int32)
    # A power of two changes no digit, and keeps squares within the range of float32.
    return pixels if 1e-6 < peak < 1e9 else np.ldexp(pixels, -math.frexp(peak)[1])


def _likely_step(values: np.ndarray) -> float:
    """From the small gaps between sorted values, and then more exactly from the values."""
    gaps = np.diff(values)
    if not gaps.size or gaps.min() < 1 / MAX_LEVELS:
        return 1
    small = gaps[gaps < 16 * gaps.min()]
    levels = np.rint(values * np.rint(small / small.min()).sum() / small.sum())
    return float(values @ levels / (levels @ levels or 1)) or 1
