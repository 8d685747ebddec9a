"""Write rows to HDF5 in random order without holding them all."""

import math
from collections.abc import Sequence

import h5py
import numpy as np

BUCKET_BYTES = 2**24


class ShuffledWriter:
    """Fills `count` rows of parallel datasets from `start`.

    Rows are shuffled a bucket at a time as they come. `finish` then shuffles the first few rows of
    every bucket among themselves, then the next few, so that any row may end anywhere.
    """

    def __init__(
        self, datasets: Sequence[h5py.Dataset], start: int, count: int, rng: np.random.Generator
    ) -> None:
        self.datasets, self.start, self.count, self.rng = datasets, start, count, rng
        self.rows = max(1, min(count, BUCKET_BYTES // (4 * datasets[0].shape[1])))
        self.buckets: list[np.ndarray] = []
        self.taken = 0

    def write(self, *chunks: np.ndarray) -> None:
        while len(chunks[0]):
            filled = self.taken % self.rows
            if not filled:
                self.order = self.rng.permutation(min(self.rows, self.count - self.taken))
                self.buckets = self.buckets or [
                    np.empty((self.rows, dataset.shape[1]), dataset.dtype)
                    for dataset in self.datasets
                ]
            slots = self.order[filled : filled + len(chunks[0])]
            for bucket, chunk in zip(self.buckets, chunks, strict=True):
                bucket[slots] = chunk[: len(slots)]
            chunks, self.taken = tuple(c[len(slots) :] for c in chunks), self.taken + len(slots)
            if filled + len(slots) == len(self.order):
                end = self.start + self.taken
                for dataset, bucket in zip(self.datasets, self.buckets, strict=True):
                    dataset[end - len(self.order) : end] = bucket[: len(self.order)]

    def finish(self) -> None:
        self.buckets = []
        whole, rest = divmod(self.count, self.rows)
        if self.taken <= self.rows:
            return
        width, tail = math.ceil(self.rows / (whole + 1)), self.start + whole * self.rows
        for first in range(0, self.rows, width):
            last = min(first + width, self.rows)
            across = h5py.MultiBlockSlice(self.start + first, self.rows, whole, last - first)
            beyond = slice(tail + rest * first // self.rows, tail + rest * last // self.rows)
            inside = whole * (last - first)
            order = self.rng.permutation(inside + beyond.stop - beyond.start)
            for dataset in self.datasets:
                rows = np.concatenate([dataset[across], dataset[beyond]]).take(order, axis=0)
                dataset[across], dataset[beyond] = rows[:inside], rows[inside:]
