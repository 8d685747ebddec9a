"""The layout of a model file (docs/file-formats.md)."""

from pathlib import Path
from typing import Any

import torch

from imstats.data import hdf5
from imstats.data.hdf5 import Tree
from imstats.data.preprocessing import Preprocessing
from imstats.errors import ImstatsError, require
from imstats.models import spline  # noqa: F401 (it adds its kind to Part.kinds)
from imstats.models.energy import EnergyModel
from imstats.models.parts import Layered, Part


def layers_of(model: EnergyModel) -> Layered:
    if not isinstance(model.density, Layered):
        raise ImstatsError(f"{model.name} is not made of filters, pooling and a nonlinearity")
    return model.density


def has_part(model: EnergyModel, kind: type[Part]) -> bool:
    return any(isinstance(part, kind) for part in layers_of(model).children())


def preprocessing_of(model: EnergyModel) -> Preprocessing:
    if model.preprocessing is None:
        raise ImstatsError(f"{model.name} was not fitted to image patches, so it has no pixels")
    return model.preprocessing


def save_model(model: EnergyModel, path: str | Path) -> None:
    """Write a model, with its preprocessing and history, as plain HDF5."""
    layers = layers_of(model)
    require(
        all(parameter.isfinite().all() for parameter in model.parameters()),
        f"{model.name} has NaN or infinite parameters, so it was not saved",
    )
    tree = {
        "name": model.name,
        "dim": model.dim,
        "sphere": model.sphere,
        "c": model.c.item(),
        "parts": {role: _part_to_tree(part) for role, part in layers.named_children()},
        "preprocessing": model.preprocessing and model.preprocessing.to_tree(),
        "history": model.history,
    }
    hdf5.write(Path(path), "model", tree)


def load_model(path: str | Path, device: str | torch.device = "cpu") -> EnergyModel:
    """Read a model file. No code in it is run."""
    with hdf5.reading(Path(path), "model") as file:
        tree = hdf5.read_tree(file)
        stored = tree.get("preprocessing")
        model = EnergyModel(
            Layered(**{role: _part_from_tree(part) for role, part in tree["parts"].items()}),
            tree["dim"],
            sphere=bool(tree["sphere"]),
            name=tree["name"],
            preprocessing=Preprocessing.from_tree(stored) if stored else None,
        )
        model.c.data.fill_(tree["c"])
        model.history = tree["history"]
        _check_whole(model)
    return model.to(device)


@torch.no_grad()
def _check_whole(model: EnergyModel) -> None:
    if not all(values.isfinite().all() for values in model.state_dict().values()):
        raise ValueError("it has NaN or infinite parameters")
    if model.preprocessing and model.preprocessing.dim != model.dim:
        raise ValueError("its whitening and its filters differ in dimension")
    model(torch.zeros(1, 1).expand(1, model.dim))  # fails unless the parts fit together


def _part_to_tree(part: Any) -> Tree:
    arrays = {name: array.float().numpy(force=True) for name, array in part.arrays().items()}
    return {"kind": part.kind} | arrays


def _part_from_tree(tree: Tree) -> Any:
    if (kind := tree.pop("kind")) not in Part.kinds:
        raise ValueError(f"it has a part of the unknown kind {kind!r}")
    return Part.kinds[kind](**{name: torch.as_tensor(array) for name, array in tree.items()})
