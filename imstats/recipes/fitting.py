"""Fit a named model to patches."""

from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor

from imstats.data.hdf5 import Tree
from imstats.data.patch_file import Patches
from imstats.data.preprocessing import Preprocessing
from imstats.errors import require, require_positive, require_seed
from imstats.devices import find_device, uses_bfloat16
from imstats.estimation.settings import PrecisionName, TrainSettings
from imstats.estimation.trainer import Progress, Result, train
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.recipes import starts
from imstats.recipes.catalogue import Start, find_recipe
from imstats.sampling.noise import GaussianNoise, SphereNoise

SAMPLE_ROWS = 30_000


def train_model(
    name: str,
    patches: Patches,
    *,
    nu: float = 10.0,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: PrecisionName = "auto",
    rate_scale: float = 1.0,
    init: EnergyModel | None = None,
    random_start: bool = False,
    filters: int | None = None,
    units: int | None = None,
    progress: Progress = lambda check, end: None,
) -> Result:
    """Fit `ica`, `one-layer` or `two-layer` by NCE. The options are in docs/training.md."""
    require_positive(nu=nu, steps=steps, rate_scale=rate_scale)
    place, preprocessing = find_device(device), patches.preprocessing
    data, holdout, validation = (
        torch.from_numpy(rows).to(place)
        for rows in (patches.fit, patches.holdout, patches.validation)
    )
    bfloat16 = uses_bfloat16(precision, place, data.shape[1])
    model = start_model(
        name,
        data,
        preprocessing,
        seed=seed,
        init=init,
        random_start=random_start,
        filters=filters,
        units=units,
        bfloat16=bfloat16,
    )
    width = len(layers_of(model).filters.weight)
    settings = find_recipe(name).settings(width, model.dim, steps, rate_scale)
    settings = replace(settings, nu=nu, seed=seed, precision="bfloat16" if bfloat16 else "float32")
    noise = SphereNoise(model.dim) if model.sphere else GaussianNoise.matching(data)
    result = train(
        model, data, noise, settings, holdout=holdout, validation=validation, progress=progress
    )
    start = init.name if init else "random" if random_start else "fastica"
    model.history = _history(result, settings) | {"start": start, "device": place.type}
    return result


def start_model(
    name: str,
    data: Tensor,
    preprocessing: Preprocessing,
    *,
    seed: int = 0,
    init: EnergyModel | None = None,
    random_start: bool = False,
    filters: int | None = None,
    units: int | None = None,
    bfloat16: bool = False,
) -> EnergyModel:
    """The model before training, on the device that holds `data`. The trainer sets its c."""
    recipe = find_recipe(name)
    require_seed(seed)
    require_positive(filters=filters, units=units)
    require(not units or name == "two-layer", f"{name} has one unit a filter: leave out units")
    dim, sphere = data.shape[1], preprocessing.sphere
    require(
        sphere or (filters or dim) >= dim, f"in Rⁿ, {name} has no finite Z with under {dim} filters"
    )
    generator = torch.Generator(data.device).manual_seed(seed)
    if init:
        require(not (random_start or filters), "the filters come from init: give no other start")
        init.require_preprocessing(preprocessing)
        weight = layers_of(init).filters.weight.detach().to(data.device)
        weight = starts.orthonormal(weight, sphere)
    elif random_start:
        weight = starts.random_filters(filters or dim, dim, sphere, generator)
    else:
        weight = starts.fastica_filters(data, filters or dim, sphere, generator, bfloat16)

    if init and init.name == name and not units:
        layers = deepcopy(layers_of(init)).to(data.device)
    else:
        units, sample = units or len(weight), data[:SAMPLE_ROWS]
        layers = recipe.build(Start(weight, units, sample, sphere, random_start, generator))
    model = EnergyModel(layers, dim, sphere=sphere, name=name, preprocessing=preprocessing)
    return model.to(data.device)


def _history(result: Result, settings: TrainSettings) -> Tree:
    checks = result.checks
    curves = {name: np.array([c.objective[name] for c in checks]) for name in result.objective}
    return {
        "step": np.array([check.step for check in checks]),
        "c": np.array([check.c for check in checks]),
        "objective": curves,
        "final_objective": result.objective,
        "stop_reason": result.stop_reason,
        "settings": asdict(settings),
        "torch_version": str(torch.__version__),
    }
