"""Results in one HDF5 file, saved as they come, so that a run can resume."""

import hashlib
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from imstats.data.hdf5 import read_tree, reading, write

Cell = dict[str, np.ndarray]  # each array has a row for each problem
KIND = "simulations"
SAVE_SECONDS = 10


def fingerprint(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


class Store:
    """Results that other code made are not resumed."""

    def __init__(self, path: Path, code: str) -> None:
        self.path, self.code, self.saved = path, code, time.monotonic()
        self.cells: dict[str, Cell] = {}
        self.changed = False
        if path.exists():
            with reading(path, KIND) as file:
                self.cells = read_tree(file["cells"]) if file.attrs["code"] == code else {}

    def cell(
        self, name: str, problems: int, compute: Callable[[range], Cell], block: int = 250
    ) -> Cell:
        """What `compute` gives for the first `problems`, a block at a time."""
        while (done := len(next(iter(self.cells.get(name, {}).values()), ()))) < problems:
            started, rows = time.monotonic(), range(done, min(done + block, problems))
            old, new = self.cells.get(name), compute(rows)
            self.cells[name] = {
                k: np.concatenate([old[k], v]) if old else v for k, v in new.items()
            }
            self.changed = True
            seconds = time.monotonic() - started
            print(f"{name}: {rows.stop} of {problems}, {seconds:.1f} s", file=sys.stderr)
            if time.monotonic() > self.saved + SAVE_SECONDS:
                self.save()
        return {key: values[:problems] for key, values in self.cells[name].items()}

    def save(self) -> None:
        if self.changed:
            write(self.path, KIND, {"code": self.code, "cells": self.cells})
        self.saved, self.changed = time.monotonic(), False
