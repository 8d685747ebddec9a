"""Arrays that users give, and the NumPy files that hold them."""

from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import ArrayLike

from imstats.errors import ImstatsError, require


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as floats, if they are finite real numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ImstatsError(f"{name} must have rows of one length") from error
    require(array.dtype.kind in "biuf", f"{name} must hold real numbers, not {array.dtype}")
    require(array.size, f"{name} must not be empty")
    require(np.isfinite(array).all(), f"{name} must not hold NaN or infinite values")
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def read_array(path: Path) -> np.ndarray:
    """Mapped, so that a stack of any size is read as it is used. Pickled objects are refused."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, TokenError) as error:
        raise ImstatsError(f"{path} is damaged or not a .npy array of numbers: {error}") from error
