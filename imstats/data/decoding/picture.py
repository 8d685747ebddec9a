"""What every decoder gives, and how each one fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imstats.data.limits import MAX_PIXELS, require_memory
from imstats.errors import ImstatsError, require

DAMAGED = "it is damaged or not an image"
BYTES_A_VALUE = 16  # at the peak of decoding and preparing an image


class Picture(NamedTuple):
    pixels: np.ndarray  # (height, width) or (height, width, 3), of any real type, 0 for black
    alpha: np.ndarray | None = None  # (height, width), 0 where fully transparent

    def upright(self, orientation: int) -> "Picture":
        """As it is shown under this value of the orientation tag, which TIFF and EXIF share."""

        def turned(values: np.ndarray) -> np.ndarray:
            values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
            values = values[:, ::-1] if orientation in (2, 3, 6, 7) else values
            return values[::-1] if orientation in (3, 4, 7, 8) else values

        return Picture(turned(self.pixels), None if self.alpha is None else turned(self.alpha))


def could_hold_images(shape: tuple[int, ...]) -> bool:
    """As opposed to a number, labels or the like."""
    return sum(length > 2 for length in shape) >= 2


def check_real(values: np.ndarray) -> None:
    require(values.dtype.kind in "biuf", f"it holds {values.dtype}, not real numbers")


def check_size(height: int, width: int, channels: int) -> None:
    """Call it with what the header says, before decoding."""
    require(
        height * width <= MAX_PIXELS,
        f"it has {width:,}×{height:,} pixels, and the limit is {MAX_PIXELS:,}",
    )
    require_memory(BYTES_A_VALUE * height * width * channels, "it")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has error types of its own
        if isinstance(error, ImstatsError) and str(error).startswith(f"{path} "):
            raise
        cause = getattr(error, "strerror", None) or error
        known = isinstance(error, ImstatsError | OSError | MemoryError)
        raise ImstatsError(
            f"cannot read {path}: {cause if known else f'{DAMAGED} ({cause})'}"
        ) from error
