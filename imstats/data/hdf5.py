"""The one writer and the one reader of patch and model files (docs/file-formats.md)."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5z

from imstats import __version__
from imstats.data.files import replacing
from imstats.data.limits import require_disk, require_memory
from imstats.errors import ImstatsError, require

FORMAT_VERSION = 4
ITEM_BYTES = 4096  # more than HDF5 spends on a group, a dataset or an attribute, beside its values
BUILT_IN_FILTERS = {*range(h5z.FILTER_DEFLATE, h5z.FILTER_SCALEOFFSET + 1), h5z.FILTER_LZF}

Tree = dict[str, Any]


@contextmanager
def writing(path: Path, kind: str, tree: Tree, more_bytes: int = 0) -> Iterator[h5py.File]:
    """Write `tree`, and yield the file for datasets of `more_bytes` in all."""
    header = {"format": f"imstats {kind}", "format_version": FORMAT_VERSION}
    tree = header | {"imstats_version": __version__} | tree
    size = _most_bytes(tree) + more_bytes + 8 * ITEM_BYTES
    with replacing(path) as temporary:
        require_disk(size, path)
        with h5py.File(temporary, "w") as file:
            if sys.platform == "linux":  # HDF5 crashes if the disk fills under it
                os.posix_fallocate(file.id.get_vfd_handle(), 0, size)
            _write_tree(file, tree)
            yield file
            file.flush()
            size = file.id.get_filesize()
        os.truncate(temporary, size)


def write(path: Path, kind: str, tree: Tree) -> None:
    with writing(path, kind, tree):
        pass


def _most_bytes(value: Any) -> int:
    if isinstance(value, Mapping):
        return ITEM_BYTES + sum(map(_most_bytes, value.values()))
    array = np.asarray(value)
    return ITEM_BYTES + array.nbytes + 64 * array.size * (array.dtype.kind in "UO")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    """Whatever goes wrong in the block is put down to the file."""
    require(path.is_file(), f"there is no {kind} file at {path}")
    require(os.access(path, os.R_OK), f"cannot read {path}: permission denied")
    require(h5py.is_hdf5(path), f"{path} is not an imstats {kind} file: it is not HDF5")
    try:
        with h5py.File(path, "r") as file:
            _check_header(file, path, kind)
            yield file
    except (ImstatsError, MemoryError):
        raise
    except Exception as error:
        if "truncated file" in str(error):
            raise ImstatsError(f"{path} is truncated: copy it or make it again") from error
        raise ImstatsError(f"{path} is a damaged {kind} file: {error}") from error


def _check_header(file: h5py.File, path: Path, kind: str) -> None:
    found = str(file.attrs.get("format", "unrelated HDF5"))
    require(found == f"imstats {kind}", f"{path} is an {found} file, not a {kind} file")
    version = file.attrs["format_version"]
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version} and this imstats reads up to {FORMAT_VERSION}: "
        "upgrade imstats",
    )
    require_self_contained(file, path)


def require_self_contained(file: h5py.File, path: Path) -> None:
    """HDF5 would follow a link into any file, and load a plug-in for a filter that it lacks."""

    def reaches_outside(name: str, link: object) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return True
        item = file[name]
        borrows = isinstance(item, h5py.Dataset) and (
            item.external or item.is_virtual or not _filters(item) <= BUILT_IN_FILTERS
        )
        return True if borrows else None  # anything but None ends the visit

    require(
        not file.visititems_links(reaches_outside),
        f"{path} holds links to other data, or needs a plug-in to be read",
    )


def _filters(dataset: h5py.Dataset) -> set[int]:
    plan = dataset.id.get_create_plist()
    return {plan.get_filter(index)[0] for index in range(plan.get_nfilters())}


def _write_tree(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Store dicts as groups, arrays as datasets, and numbers and text as attributes."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            _write_tree(group.create_group(name), value)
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
            tree[name] = read_whole(item)
    return tree


def read_whole(dataset: h5py.Dataset) -> np.ndarray:
    """A tiny file may declare any size."""
    require_memory(dataset.nbytes, f"reading {dataset.name} of {dataset.file.filename}")
    return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[()]
