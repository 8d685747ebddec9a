"""Read a dataset that is too large for memory, a block of neighbouring rows at a time."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

from imstats.errors import require

WINDOW_BLOCKS = 128  # in memory at once, so that a batch has rows from as many places in the file


def finite(rows: np.ndarray, dataset: h5py.Dataset) -> np.ndarray:
    require(np.isfinite(rows).all(), f"{dataset.file.filename} holds NaN or infinite values")
    return rows


def shuffled_blocks(dataset: h5py.Dataset, end: int, rows: int, seed: int) -> Iterator[np.ndarray]:
    """Pass through the rows before `end` for ever, in a new random order of blocks each time.

    A thread reads the next block while the last is in use.
    """
    rng = np.random.default_rng([seed, 3])
    starts = np.linspace(0, end - rows, math.ceil(end / rows)).round().astype(int)

    def read(start: int) -> np.ndarray:
        return finite(dataset[start : start + rows], dataset)

    with ThreadPoolExecutor(1) as reader:
        ahead = None
        while True:
            for start in rng.permutation(starts):
                ready, ahead = ahead, reader.submit(read, start)
                if ready:
                    yield ready.result()
