"""The array of images in a .mat file. Version 7.3 is HDF5, and SciPy reads the earlier ones."""

import math
from pathlib import Path

import h5py
import numpy as np

from imstats.data import hdf5
from imstats.data.decoding.picture import could_hold_images
from imstats.data.limits import require_memory
from imstats.errors import require

NUMERIC = {"double", "single", "logical"} | {
    f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)
}

Variables = dict[str, tuple[tuple[int, ...], str]]  # each one's shape and MATLAB class


def read_variable(path: Path, wanted: str | None) -> np.ndarray:
    """With its axes in MATLAB's order. It is empty if the file holds nothing like an image."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            hdf5.require_self_contained(file, path)
            variables = {name: _describe(file[name]) for name in file if not name.startswith("#")}
            name = _choose(variables, wanted)
            return hdf5.read_whole(file[name]).T if name else np.empty(0)

    from scipy.io import loadmat, whosmat  # slow to import

    variables = {name: (shape, kind) for name, shape, kind in whosmat(path)}
    if not (name := _choose(variables, wanted)):
        return np.empty(0)
    require_memory(8 * math.prod(variables[name][0]), "it")
    return loadmat(path, variable_names=[name])[name]


def _describe(item: h5py.Dataset | h5py.Group) -> tuple[tuple[int, ...], str]:
    if isinstance(item, h5py.Group):
        return (), "struct"
    return item.shape[::-1], np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()


def _choose(variables: Variables, wanted: str | None) -> str | None:
    arrays = [
        name
        for name, (shape, kind) in variables.items()
        if kind in NUMERIC and could_hold_images(shape)
    ]
    if wanted:
        require(wanted in arrays, f"it has no array of images named {wanted}")
        return wanted
    require(len(arrays) <= 1, f"it holds the arrays {', '.join(arrays)}: choose with --variable")
    require(
        arrays or all(kind in {*NUMERIC, "char"} for _, kind in variables.values()),
        "it holds cells, structs or sparse matrices: save the images as one numeric array",
    )
    return arrays[0] if arrays else None
