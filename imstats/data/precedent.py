"""An existing patch file, as the pattern for another (`patches --like`)."""

from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from imstats.data import hdf5
from imstats.data.patch_file import Validation
from imstats.data.positions import Part
from imstats.data.preprocessing import Preprocessing
from imstats.data.settings import PatchSettings
from imstats.errors import require

LAYOUT = ("axes", "variable")
OWN_SETTINGS = ("count", "or_all", "validation", "seed")  # the rest make up the preprocessing


class Precedent:
    def __init__(self, path: Path) -> None:
        self.path = path
        with hdf5.reading(path, "patch") as file:
            self.preprocessing = Preprocessing.from_tree(hdf5.read_tree(file["preprocessing"]))
            self.stored = hdf5.read_tree(file["settings"])
            sources = hdf5.read_tree(file["sources"])
            self.validation = Validation.read(file, self.preprocessing)
            images, held = file["positions/train"][:, 0], int(file.attrs["holdout_rows"])
        self.names, self.digests = set(sources["name"]), list(sources["sha256"])
        served = images[:-held], images[-held:], self.validation.positions[:, 0]
        # Where whole images serve one part, they must go on serving it.
        self.parts = {self.digests[i]: part for part in Part for i in np.unique(served[part])}

    def settings(self, asked: PatchSettings, same_files: bool) -> PatchSettings:
        """`asked`, with this file's preprocessing, and for the same files its way to read them."""
        taken: hdf5.Tree = {
            name: getattr(asked, name) or self.stored.get(name) for name in LAYOUT if same_files
        }
        filtered = self.stored.get("whitening") == "filter"
        for field in fields(PatchSettings):
            name, given = field.name, getattr(asked, field.name)
            if name in OWN_SETTINGS + LAYOUT or (name == "dim" and filtered):
                continue
            taken[name] = self.stored.get(name, field.default)
            require(
                given in (field.default, taken[name]),
                f"{name} comes from {self.path}, where it is {taken[name]}: leave it out",
            )
        return replace(asked, **taken)

    def validation_for(self, digests: Iterable[str], settings: PatchSettings) -> Validation | None:
        """This file's validation set, if it was cut from these images, numbered as they are."""
        number = {digest: index for index, digest in enumerate(digests)}
        rescrambled = settings.scramble and settings.seed != self.stored["seed"]
        if settings.validation or rescrambled or not number.keys() >= set(self.digests):
            return None
        positions = self.validation.positions.copy()
        positions[:, 0] = np.array([number[digest] for digest in self.digests])[positions[:, 0]]
        return self.validation._replace(positions=positions)
