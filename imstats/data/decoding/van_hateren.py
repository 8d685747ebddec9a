"""Van Hateren's files: rows of big-endian 16-bit numbers, linear in light, with no header."""

from pathlib import Path

import numpy as np

from imstats.data.decoding.picture import Picture
from imstats.errors import require

SUFFIXES = (".iml", ".imc")
SHAPE = (1024, 1536)
BORDER = 4  # the outer columns are filler, and the outer rows are dark


def is_van_hateren(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read(path: Path) -> Picture:
    size, expected = path.stat().st_size, 2 * SHAPE[0] * SHAPE[1]
    require(size == expected, f"it has {size:,} bytes, and a van Hateren image has {expected:,}")
    pixels = np.fromfile(path, ">u2").reshape(SHAPE)[BORDER:-BORDER, BORDER:-BORDER]
    rows = pixels[::128]
    rough, swapped = (np.abs(np.diff(v.astype(int))).sum() for v in (rows, rows.byteswap()))
    require(rough <= 4 * swapped, "its bytes are swapped: van Hateren's files are big-endian")
    return Picture(pixels)
