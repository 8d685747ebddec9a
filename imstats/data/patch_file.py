"""The layout of a patch file (docs/file-formats.md)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imstats.data import hdf5
from imstats.data.hdf5 import Tree
from imstats.data.positions import Part
from imstats.data.preprocessing import Preprocessing
from imstats.data.shuffling import ShuffledWriter
from imstats.errors import require


@dataclass(frozen=True, eq=False)
class Patches:
    """A patch file in memory. Arrays are float32, one patch a row."""

    train: np.ndarray
    validation: np.ndarray
    holdout_rows: int
    preprocessing: Preprocessing
    settings: Tree

    @property
    def fit(self) -> np.ndarray:
        """The rows of `train` that give gradients."""
        return self.train[: len(self.train) - self.holdout_rows]

    @property
    def holdout(self) -> np.ndarray:
        """The rows of `train` that decide when to stop. They share no pixel with the others."""
        return self.train[len(self.train) - self.holdout_rows :]


def load_patches(path: str | Path) -> Patches:
    with hdf5.reading(Path(path), "patch") as file:
        train, validation = file["train"][()], file["validation"][()]
        require(
            np.isfinite(train).all() and np.isfinite(validation).all(),
            f"{path} holds NaN or infinite values",
        )
        holdout_rows = int(file.attrs["holdout_rows"])
        preprocessing = Preprocessing.from_tree(hdf5.read_tree(file["preprocessing"]))
        settings = hdf5.read_tree(file["settings"])
    return Patches(train, validation, holdout_rows, preprocessing, settings)


def load_preprocessing(path: str | Path) -> Preprocessing:
    """Read a patch file's preprocessing, and none of its patches."""
    with hdf5.reading(Path(path), "patch") as file:
        return Preprocessing.from_tree(hdf5.read_tree(file["preprocessing"]))


def write_patches(
    path: Path,
    chunks: Iterable[tuple[Part, np.ndarray, np.ndarray]],
    counts: Sequence[int],
    preprocessing: Preprocessing,
    settings: Tree,
    sources: Tree,
) -> None:
    """Write chunks of (part, patches, positions), `counts[part]` rows in all, shuffled."""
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
        for part, patches, places in chunks:
            writers[part].write(patches, places)
        for writer in writers.values():
            writer.finish()
