"""The layout of a patch file (docs/file-formats.md)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np

from imstats.data import hdf5
from imstats.data.hdf5 import Tree
from imstats.data.positions import Part
from imstats.data.preprocessing import Preprocessing
from imstats.data.shuffling import ShuffledWriter
from imstats.errors import require

EXAMPLES = 49


@dataclass(frozen=True, eq=False)
class Patches:
    """A patch file in memory. Arrays are float32, one patch a row."""

    train: np.ndarray
    validation: np.ndarray
    holdout_rows: int
    preprocessing: Preprocessing
    settings: Tree
    validation_positions: np.ndarray  # each row's image, top row and left column
    examples: np.ndarray  # a few validation patches before any patch step, (count, height, width)

    @property
    def fit(self) -> np.ndarray:
        """The rows of `train` that give gradients."""
        return self.train[: len(self.train) - self.holdout_rows]

    @property
    def holdout(self) -> np.ndarray:
        """The rows of `train` that decide when to stop. They share no pixel with the others."""
        return self.train[len(self.train) - self.holdout_rows :]


class Validation(NamedTuple):
    rows: np.ndarray
    positions: np.ndarray
    examples: np.ndarray

    @classmethod
    def read(cls, file: h5py.File, preprocessing: Preprocessing) -> Self:
        no_examples = np.empty((0, *preprocessing.shape[:2]), np.float32)  # in format version 1
        examples = file.get("examples", no_examples)[()]
        return cls(file["validation"][()], file["positions/validation"][()], examples)


def load_patches(path: str | Path) -> Patches:
    with hdf5.reading(Path(path), "patch") as file:
        preprocessing = Preprocessing.from_tree(hdf5.read_tree(file["preprocessing"]))
        validation, positions, examples = Validation.read(file, preprocessing)
        train = file["train"][()]
        require(
            np.isfinite(train).all() and np.isfinite(validation).all(),
            f"{path} holds NaN or infinite values",
        )
        holdout_rows = int(file.attrs["holdout_rows"])
        settings = hdf5.read_tree(file["settings"])
    return Patches(train, validation, holdout_rows, preprocessing, settings, positions, examples)


def write_patches(
    path: Path,
    chunks: Iterable[tuple[Part, np.ndarray, np.ndarray]],
    counts: Sequence[int],
    preprocessing: Preprocessing,
    settings: Tree,
    sources: Tree,
    copied: Validation | None = None,
) -> None:
    """Encode and shuffle chunks of (part, patches, positions), `counts[part]` rows in all.

    A `copied` validation set takes the place of that part's chunks, row for row.
    """
    fit, holdout, validation = counts
    rng = np.random.default_rng([settings["seed"], 2])
    with hdf5.writing(path, "patch") as file:
        about = {"preprocessing": preprocessing.to_tree(), "settings": settings, "sources": sources}
        hdf5.write_tree(file, about | {"holdout_rows": holdout})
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
        for part, patches, places in chunks:
            writers[part].write(preprocessing.encode(patches), places)
            if part == Part.VALIDATION:
                examples.append(patches[-seen % spacing :: spacing].copy())
                seen += len(patches)
        for writer in writers.values():
            writer.finish()
        if copied:
            validation_sets[0][:], validation_sets[1][:] = copied.rows, copied.positions
            examples = [copied.examples]
        file["examples"] = np.concatenate(examples)[:EXAMPLES].reshape(-1, *preprocessing.shape[:2])
