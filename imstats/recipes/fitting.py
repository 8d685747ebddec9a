"""Fit a named model to patches."""

from dataclasses import asdict, replace
from typing import cast

import numpy as np
import torch

from imstats.data.hdf5 import Tree
from imstats.data.patch_file import Patches
from imstats.devices import find_device, uses_bfloat16
from imstats.errors import require_positive
from imstats.estimation.settings import PrecisionName, TrainSettings
from imstats.estimation.trainer import Progress, Result, train
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.models.spline import Spline
from imstats.recipes.catalogue import FILTERS, POOLING, RECIPES, SPLINE, find_recipe
from imstats.recipes.constraints import unit_power
from imstats.recipes.starting import start_model
from imstats.sampling.noise import noise_for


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
    """Fit a named model by NCE, after any stage that it needs. See docs/training.md."""
    require_positive(nu=nu, steps=steps, rate_scale=rate_scale)
    place, preprocessing = find_device(device), patches.preprocessing
    data, holdout, validation = (
        torch.from_numpy(rows).to(place)
        for rows in (patches.fit, patches.holdout, patches.validation)
    )
    bfloat16 = uses_bfloat16(precision, place, data.shape[1])
    noise = noise_for(data, preprocessing.sphere)

    def fit(name: str, init: EnergyModel | None, filters: int | None, units: int | None) -> Result:
        recipe = find_recipe(name, preprocessing)
        if recipe.after and not (init and init.name in (name, recipe.after)):
            if POOLING in RECIPES[recipe.after].tuned.rates:
                init, units = fit(recipe.after, init, filters, units).model, None
            else:
                init = fit(recipe.after, init, filters, None).model
            filters = None
        model = start_model(
            name,
            data,
            preprocessing,
            seed=seed,
            init=init,
            random_start=random_start and not recipe.after,
            filters=filters,
            units=units,
            bfloat16=bfloat16,
        )
        layers, products = layers_of(model), "bfloat16" if bfloat16 else "float32"
        settings = recipe.settings(len(layers.filters.weight), model.dim, steps, rate_scale)
        settings = replace(settings, nu=nu, seed=seed, precision=cast(PrecisionName, products))
        for parameter_name, parameter in model.named_parameters():
            parameter.requires_grad_(parameter_name in settings.rates)
        constrain = None
        if {FILTERS, SPLINE} <= set(settings.rates):
            constrain = unit_power(layers.filters.weight, data)
        start: Tree = {
            "start": init.name if init else "random" if random_start or recipe.slides else "fastica"
        }
        if isinstance(layers.nonlinearity, Spline):
            start["start_coefficients"] = layers.nonlinearity.coefficients.numpy(force=True).copy()
        result = train(
            model,
            data,
            noise,
            settings,
            holdout=holdout,
            validation=validation,
            constrain=constrain,
            progress=progress,
        )
        model.requires_grad_()
        model.history = _history(result, settings) | start | {"device": place.type}
        return result

    return fit(name, init, filters, units)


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
