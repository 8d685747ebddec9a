"""Write rows to HDF5 in random order without holding them all."""

from collections.abc import Sequence

import h5py
import numpy as np

from imstats.data.positions import apportion

BUCKET_ROWS = 2**15


class ShuffledWriter:
    """Fills `count` rows of parallel datasets from `start`.

    Each chunk is dealt at random among buckets of rows, and `finish` shuffles each bucket.
    """

    def __init__(
        self, datasets: Sequence[h5py.Dataset], start: int, count: int, rng: np.random.Generator
    ) -> None:
        self.datasets, self.rng = datasets, rng
        self.starts = np.arange(start, start + count, BUCKET_ROWS)
        self.ends = np.append(self.starts[1:], start + count)
        self.cursors = self.starts.copy()

    def write(self, *chunks: np.ndarray) -> None:
        count = len(chunks[0])
        shares = apportion(count, self.ends - self.cursors, self.rng)
        hands = np.split(self.rng.permutation(count), np.cumsum(shares)[:-1])
        for cursor, hand in zip(self.cursors, hands, strict=True):
            for dataset, chunk in zip(self.datasets, chunks, strict=True):
                dataset[cursor : cursor + len(hand)] = chunk[hand]
        self.cursors += shares

    def finish(self) -> None:
        for start, end in zip(self.starts, self.ends, strict=True):
            order = self.rng.permutation(end - start)
            for dataset in self.datasets:
                dataset[start:end] = dataset[start:end][order]
