"""Fit a named model to patches."""

import math
from dataclasses import asdict, replace
from typing import Literal, get_args

import numpy as np
import torch

from imstats.data.hdf5 import Tree
from imstats.data.patch_file import Patches
from imstats.devices import CompileName, find_device, uses_bfloat16
from imstats.errors import require, require_positive
from imstats.estimation.monitor import Progress
from imstats.estimation.settings import PrecisionName, TrainSettings
from imstats.estimation.team import ALONE, Team
from imstats.estimation.trainer import Result, train
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.models.spline import Spline
from imstats.recipes.catalogue import FILTERS, RECIPES, SPLINE, TOP, find_recipe
from imstats.recipes.constraints import unit_power
from imstats.recipes.stages import Stage, plan_stages
from imstats.recipes.starting import start_model
from imstats.sampling.noise import noise_for

NoiseName = Literal["uniform", "adaptive"]
MAX_BATCH = 2**16
WORTH_COMPILING = 5e9  # units that a thread evaluates on noise; a rung's chains count sixfold


def train_model(
    name: str,
    patches: Patches,
    *,
    noise: NoiseName | None = None,
    nu: float | None = None,
    steps: int | None = None,
    length: float = 1.0,
    seed: int = 0,
    device: str = "auto",
    precision: PrecisionName = "auto",
    rate_scale: float = 1.0,
    init: EnergyModel | None = None,
    random_start: bool = False,
    filters: int | None = None,
    units: int | None = None,
    top_units: int | None = None,
    batch: int | None = None,
    compile: bool | None = None,
    team: Team = ALONE,
    progress: Progress = lambda check, end: None,
) -> Result:
    """Fit a named model by NCE, after any stage that it needs. See docs/training.md."""
    require_positive(nu=nu, steps=steps, length=length, rate_scale=rate_scale, top_units=top_units)
    require(batch is None or 1 <= batch <= MAX_BATCH, f"batch must be from 1 to {MAX_BATCH:,}")
    require(noise in (None, *get_args(NoiseName)), "noise must be uniform or adaptive")
    require(steps is None or length == 1, "give steps or length, not both")
    place, preprocessing = find_device(device), patches.preprocessing
    last = find_recipe(name, preprocessing)
    adaptive = noise == "adaptive" if noise else last.ours
    require(last.ladder or not adaptive, f"{name} is too wide for adaptive noise")
    require(not top_units or TOP in last.tuned.rates, f"{name} has no top units")
    team.require_same("whitening", preprocessing.fingerprint)
    bfloat16 = uses_bfloat16(precision, place, patches.rows.shape[1])

    def fit(stage: Stage, init: EnergyModel | None) -> Result:
        held, its_steps = patches.excerpt(), steps and math.ceil(stage.share * steps)
        data, holdout, validation = (
            torch.from_numpy(rows).to(place) for rows in (held.fit, held.holdout, held.validation)
        )
        recipe = RECIPES[stage.name].starting(stage.adaptive)
        model = start_model(
            stage.name,
            data,
            preprocessing,
            seed=seed,
            init=init,
            random_start=random_start and stage is stages[0] and not recipe.after,
            adaptive=stage.adaptive,
            bfloat16=bfloat16,
            steps=its_steps,
            **stage.widths,
        )
        layers = layers_of(model)
        width = len(layers.filters.weight)
        tuned = recipe.tuned_for(stage.adaptive, batch, team.size * (place.type == "cuda"))
        settings = recipe.settings(tuned, width, model.dim, its_steps, length, rate_scale)
        products: PrecisionName = "bfloat16" if bfloat16 else "float32"
        plumb = settings.plumb and stage is stages[-1]
        settings = replace(
            settings, nu=nu or settings.nu, seed=seed, precision=products, plumb=plumb
        )
        settings = replace(settings, compile=_compiling(compile, settings.shared(team), model))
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
        blocks = patches.stream(team.own_seed(seed)) if patches.streams else None
        result = train(
            model,
            data,
            noise_for(data, preprocessing.sphere),
            settings,
            holdout=holdout,
            validation=validation,
            constrain=constrain,
            progress=progress,
            stream=map(torch.from_numpy, blocks) if blocks else None,
            team=team,
        )
        model.requires_grad_()
        model.history = (
            _history(result, settings) | start | {"device": place.type, "processes": team.size}
        )
        return result

    widths = {"filters": filters, "units": units, "top_units": top_units}
    stages = plan_stages(name, adaptive, init.name if init else None, widths)
    for stage in stages:
        result = fit(stage, init)
        init = result.model
    return result


def _compiling(asked: bool | None, settings: TrainSettings, model: EnergyModel) -> CompileName:
    """Unasked, only on a CPU and where the time saved is well above that of compiling."""
    if asked is not None:
        return "always" if asked else "never"
    numbers = settings.steps * settings.noise_batch * model.width * (6 if settings.adaptive else 1)
    pays = model.c.is_cpu and numbers > WORTH_COMPILING * torch.get_num_threads()
    return "if-possible" if pays else "never"


def _history(result: Result, settings: TrainSettings) -> Tree:
    checks = result.checks
    curves = {name: np.array([c.objective[name] for c in checks]) for name in result.objective}
    gains = {name: np.array([c.gain[name] for c in checks]) for name in result.gain}
    ladder = result.bridge and {
        "gain": gains,
        "final_gain": result.gain,
        "bridge": asdict(result.bridge),
    }
    return (ladder or {}) | {
        "step": np.array([check.step for check in checks]),
        "c": np.array([check.c for check in checks]),
        "objective": curves,
        "final_objective": result.objective,
        "stop_reason": result.stop_reason,
        "settings": asdict(settings),
        "torch_version": str(torch.__version__),
    }
