"""The one writer and the one reader of patch and model files (docs/file-formats.md)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from imstats import __version__
from imstats.data.files import replacing
from imstats.errors import ImstatsError, require

FORMAT_VERSION = 3

Tree = dict[str, Any]


@contextmanager
def writing(path: Path, kind: str) -> Iterator[h5py.File]:
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(
            format=f"imstats {kind}", format_version=FORMAT_VERSION, imstats_version=__version__
        )
        yield file


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    require(path.is_file(), f"there is no {kind} file at {path}")
    try:
        with h5py.File(path, "r") as file:
            _check_header(file, path, kind)
            yield file
    except (OSError, KeyError) as error:
        raise ImstatsError(f"{path} is damaged or not an imstats {kind} file: {error}") from error


def _check_header(file: h5py.File, path: Path, kind: str) -> None:
    found = str(file.attrs.get("format", "unrelated HDF5"))
    require(found == f"imstats {kind}", f"{path} is an {found} file, not a {kind} file")
    version = file.attrs["format_version"]
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version} and this imstats reads up to {FORMAT_VERSION}: "
        "upgrade imstats",
    )

    def reaches_outside(name: str, link: object) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return True
        item = file[name]
        borrows = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
        return True if borrows else None  # anything but None ends the visit

    require(not file.visititems_links(reaches_outside), f"{path} holds links to other data")


def write_tree(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Store dicts as groups, arrays as datasets, and numbers and text as attributes."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            write_tree(group.create_group(name), value)
        elif isinstance(value, np.ndarray):
            group[name] = value.astype(h5py.string_dtype()) if value.dtype.kind == "U" else value
        elif isinstance(value, bool):
            group.attrs[name] = int(value)  # HDF5 has no boolean that other languages share
        elif value is not None:
            group.attrs[name] = value


def read_tree(group: h5py.Group) -> Tree:
    tree = {name: np.asarray(value).tolist() for name, value in group.attrs.items()}
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            tree[name] = read_tree(item)
        else:
            tree[name] = (item.asstr() if h5py.check_string_dtype(item.dtype) else item)[()]
    return tree
