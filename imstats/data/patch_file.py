"""The layout of a patch file (docs/file-formats.md)."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from imstats.data import hdf5
from imstats.data.hdf5 import Tree
from imstats.data.positions import Chunk, Part
from imstats.data.preprocessing import Preprocessing
from imstats.data.settings import MEMORY
from imstats.data.shuffling import ShuffledWriter
from imstats.data.streaming import WINDOW_BLOCKS, finite, shuffled_blocks
from imstats.data.threads import in_threads
from imstats.errors import require

EXAMPLES = 49
MAX_WINDOW = 0.25  # gigabytes; a larger one shuffles no better, and takes longer to fill


@dataclass(frozen=True, eq=False)
class Patches:
    """A patch file. Arrays are float32, one patch a row."""

    rows: np.ndarray | h5py.Dataset  # of `train`; they stay in the file if they exceed `memory`
    validation: np.ndarray
    holdout_rows: int
    preprocessing: Preprocessing
    settings: Tree
    validation_positions: np.ndarray  # each row's image, top row and left column
    examples: np.ndarray  # a few validation patches before any patch step
    memory: float = MEMORY
    path: Path | None = None

    @cached_property
    def train(self) -> np.ndarray:
        """Read whole, however large. imstats itself uses `excerpt` and `stream`."""
        return finite(hdf5.read_whole(self.rows), self.rows) if self.streams else self.rows

    @property
    def fit(self) -> np.ndarray:
        """The rows of `train` that give gradients."""
        return self.train[: len(self.train) - self.holdout_rows]

    @property
    def holdout(self) -> np.ndarray:
        """The rows of `train` that decide when to stop. They share no pixel with the others."""
        return self.train[len(self.train) - self.holdout_rows :]

    @property
    def streams(self) -> bool:
        return isinstance(self.rows, h5py.Dataset)

    def stream(self, seed: int) -> Iterator[np.ndarray]:
        """The rows of `fit`, in blocks of one size and without end."""
        end, row_bytes = len(self.rows) - self.holdout_rows, 4 * self.rows.shape[1]
        window = min(end, 1e9 * min(self.memory, MAX_WINDOW) / row_bytes)
        return shuffled_blocks(self.rows, end, max(1, int(window / WINDOW_BLOCKS)), seed)

    def excerpt(self) -> Self:
        """Patches in memory: these, or if they stream, a new copy of some from all over."""
        if not self.streams:
            return self
        blocks = self.stream(seed=0)
        block = next(blocks)
        count, end = WINDOW_BLOCKS * len(block), len(self.rows) - self.holdout_rows
        held = min(self.holdout_rows, count // 4)
        rows = np.empty((count + held, block.shape[1]), np.float32)
        for slot in range(WINDOW_BLOCKS):  # interleaved, so that the first rows are like the rest
            rows[slot:count:WINDOW_BLOCKS] = next(blocks) if slot else block
        rows[count:] = finite(self.rows[end : end + held], self.rows)
        return replace(self, rows=rows, holdout_rows=held)


class Validation(NamedTuple):
    rows: np.ndarray
    positions: np.ndarray
    examples: np.ndarray

    @classmethod
    def read(cls, file: h5py.File, preprocessing: Preprocessing) -> Self:
        no_examples = np.empty((0, *preprocessing.patch_shape), np.float32)  # in format version 1
        examples = hdf5.read_whole(file["examples"]) if "examples" in file else no_examples
        _check_layout(file, preprocessing)
        rows, positions = (hdf5.read_whole(file[n]) for n in ("validation", "positions/validation"))
        return cls(rows, positions, examples)


def _check_layout(file: h5py.File, preprocessing: Preprocessing) -> None:
    for name in ("train", "validation"):
        rows = file[name]
        if rows.dtype != np.float32 or rows.shape[1:] != (preprocessing.dim,) or not len(rows):
            raise ValueError(f"{name} must be float32 rows of length {preprocessing.dim}")
    if file["positions/validation"].shape != (len(file["validation"]), 3):
        raise ValueError("its validation patches and their positions differ in number")
    if not 0 < file.attrs["holdout_rows"] < len(file["train"]):
        raise ValueError("holdout_rows must be above 0 and below the number of training patches")


def load_patches(path: str | Path, memory: float = MEMORY) -> Patches:
    """Training patches of more than `memory` gigabytes stay in the file, and stream from it."""
    require(memory > 0, f"memory must be above 0, not {memory}")
    with hdf5.reading(Path(path), "patch") as file:
        preprocessing = Preprocessing.from_tree(hdf5.read_tree(file["preprocessing"]))
        validation, positions, examples = Validation.read(file, preprocessing)
        finite(validation, train := file["train"])
        if train.nbytes > 1e9 * memory:
            # By a second handle, which stays open and so outlasts a new file of the same name.
            rows = h5py.File(file.id.reopen())["train"]
        else:
            rows = finite(hdf5.read_whole(train), train)
        holdout_rows = int(file.attrs["holdout_rows"])
        settings = hdf5.read_tree(file["settings"])
    contents = rows, validation, holdout_rows, preprocessing, settings, positions, examples
    return Patches(*contents, memory, Path(path).absolute())


def patch_bytes(count: int, dim: int) -> int:
    """What so many patches and their positions take in a file."""
    return 4 * count * (dim + 3)


def write_patches(
    path: Path,
    chunks: Iterable[Chunk],
    counts: Sequence[int],
    preprocessing: Preprocessing,
    settings: Tree,
    sources: Tree,
    copied: Validation | None = None,
) -> None:
    """Encode and shuffle chunks of patches, `counts[part]` rows in all.

    A `copied` validation set takes the place of that part's chunks, row for row.
    """
    fit, holdout, validation = counts
    rng = np.random.default_rng([settings["seed"], 2])
    about = {"preprocessing": preprocessing.to_tree(), "settings": settings, "sources": sources}
    size = patch_bytes(sum(counts), settings["dim"]) + 4 * EXAMPLES * math.prod(preprocessing.shape)
    with hdf5.writing(path, "patch", about | {"holdout_rows": holdout}, size) as file:
        train_sets, validation_sets = (
            [
                file.create_dataset(name, (rows, settings["dim"]), np.float32),
                file.create_dataset(f"positions/{name}", (rows, 3), np.int32),
            ]
            for name, rows in [("train", fit + holdout), ("validation", validation)]
        )
        writers = {
            Part.FIT: ShuffledWriter(train_sets, 0, fit, rng),
            Part.HOLDOUT: ShuffledWriter(train_sets, fit, holdout, rng),
            Part.VALIDATION: ShuffledWriter(validation_sets, 0, validation, rng),
        }
        examples, seen, spacing = [], 0, max(1, validation // EXAMPLES)
        with threadpool_limits(1, "blas"):
            for chunk, x in in_threads(lambda c: (c, preprocessing.encode(c.cut())), chunks):
                writers[chunk.part].write(x, chunk.places)
                if chunk.part == Part.VALIDATION:
                    examples.append(chunk.cut(slice(-seen % spacing, None, spacing)))
                    seen += len(x)
        for writer in writers.values():
            writer.finish()
        if copied:
            validation_sets[0][:], validation_sets[1][:] = copied.rows, copied.positions
            examples = [copied.examples]
        file["examples"] = np.concatenate(examples)[:EXAMPLES].reshape(
            -1, *preprocessing.patch_shape
        )
