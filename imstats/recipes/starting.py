"""Choose where a named model starts: from nothing, from another's filters, or from itself."""

import math
from copy import deepcopy

import torch
from torch import Tensor

from imstats.data.limits import MAX_WIDTH, require_at_most
from imstats.data.preprocessing import Preprocessing
from imstats.errors import require, require_positive, require_seed
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.recipes import initial
from imstats.recipes.builders import Start
from imstats.recipes.catalogue import MRF_SIDE, POOLING, RECIPES, TOP, TOP_UNITS, find_recipe

SAMPLE_ROWS = 30_000


def check_widths(name: str, **widths: int | None) -> None:
    require_positive(**widths)
    require_at_most(MAX_WIDTH, **widths)
    recipe = RECIPES[name]
    pools = POOLING in recipe.tuned.rates or recipe.keeps_units
    require(pools or not widths["units"], f"{name} learns no pooling: leave out units")
    require(TOP in recipe.tuned.rates or not widths["top_units"], f"{name} has no top units")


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
    top_units: int | None = None,
    adaptive: bool = False,
    bfloat16: bool = False,
    steps: int | None = None,
) -> EnergyModel:
    """The model before training, on the device that holds `data`. The trainer sets its c."""
    recipe = find_recipe(name, preprocessing).starting(adaptive)
    dim, sphere = data.shape[1], preprocessing.sphere
    require_seed(seed)
    check_widths(name, filters=filters, units=units, top_units=top_units)
    require(
        sphere or (filters or dim) >= dim, f"in Rⁿ, {name} has no finite Z with under {dim} filters"
    )
    if init:
        require(
            not random_start and filters in (None, len(layers_of(init).filters.weight)),
            "the filters come from init: give no other start or number of them",
        )
        require(
            not (units and recipe.keeps_units),
            f"the units of {name} come from init: leave them out",
        )
        init.require_preprocessing(preprocessing)
    earlier = deepcopy(layers_of(init)).to(data.device) if init else None

    if earlier and init and init.name == name and not (units or top_units):
        layers = earlier
    else:
        require(
            not recipe.after or (init and init.name == recipe.after),
            f"{name} starts from a fitted {recipe.after}: give one as init",
        )
        generator = torch.Generator(data.device).manual_seed(seed)
        count = filters or recipe.filters(dim)
        if recipe.slides:
            side = math.isqrt(dim)
            require(side >= MRF_SIDE, f"{side}×{side} whitened patches are too small for {name}")
            weight = initial.random_filters(count, MRF_SIDE**2, False, generator)
            weight = weight.view(-1, MRF_SIDE, MRF_SIDE)
        elif earlier:
            weight = initial.orthonormal(earlier.filters.weight.detach(), sphere)
        elif random_start:
            weight = initial.random_filters(count, dim, sphere, generator)
        else:
            weight = initial.fastica_filters(data, count, sphere, generator, bfloat16, steps)
        units, sample = units or len(weight), data[:SAMPLE_ROWS]
        widths = units, top_units or TOP_UNITS
        layers = recipe.build(
            Start(weight, *widths, sample, sphere, random_start, generator, earlier)
        )
    model = EnergyModel(layers, dim, sphere=sphere, name=name, preprocessing=preprocessing)
    return model.to(data.device)
