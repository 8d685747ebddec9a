"""The named models: their parts, starting scales and learning rates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from imstats.errors import require
from imstats.estimation.settings import TrainSettings
from imstats.models.parts import Filters, Laplace, Layered, Pooling, Squares, Threshold, Unpooled
from imstats.recipes.starts import neighbour_pooling

FILTERS = "density.filters.weight"
POOLING = "density.pooling.root"
BIAS = "density.nonlinearity.bias"
TUNED_WIDTH = 160  # the dimensions and filters for which the rates below were chosen


@dataclass(frozen=True)
class Start:
    filters: Tensor  # rows of norm 1
    units: int
    data: Tensor  # a sample, from which to tell which filters belong together
    sphere: bool
    random: bool  # whether the filters are random, so that none belong together yet
    generator: Generator


@dataclass(frozen=True)
class Recipe:
    build: Callable[[Start], Layered]
    steps: int
    rotation_rate: float
    rates: dict[str, float]

    def settings(self, filters: int, dim: int, steps: int | None, scale: float) -> TrainSettings:
        """The rates for a run of another length or width."""
        scale *= min(2, (self.steps / (steps or self.steps)) ** 0.25)
        rates = {name: scale * rate for name, rate in self.rates.items()}
        rates[FILTERS] *= TUNED_WIDTH / dim
        rotation = scale * self.rotation_rate * min(2, math.sqrt(TUNED_WIDTH / filters))
        return TrainSettings(
            steps=steps or self.steps,
            stop_early=steps is None,
            rates=rates,
            rotation_rates={FILTERS: rotation},
        )


# Each model starts near the scales at which its fits end, with thresholds that noise seldom passes.


def _ica(start: Start) -> Layered:
    scale = 0.5 if start.sphere else 0.85
    return Layered(Filters(scale * start.filters), Unpooled(), Laplace())


def _one_layer(start: Start) -> Layered:
    bias = start.filters.new_full((len(start.filters),), -4.9)
    return Layered(Filters(6 * start.filters), Squares(), Threshold(bias))


def _two_layer(start: Start) -> Layered:
    neighbours, total = (1, 10) if start.random else (12, 50)
    responses = start.data @ start.filters.T
    pooling = neighbour_pooling(responses, start.units, neighbours, start.generator)
    bias = torch.full_like(pooling[:, 0], -4.4)
    return Layered(Filters(start.filters), Pooling(total * pooling), Threshold(bias))


RECIPES = {
    "ica": Recipe(_ica, 8000, 0.005, {FILTERS: 1e-4, "c": 0.1}),
    "one-layer": Recipe(_one_layer, 6000, 0.004, {FILTERS: 2e-3, BIAS: 0.01, "c": 0.05}),
    "two-layer": Recipe(
        _two_layer, 8000, 0.008, {FILTERS: 3e-5, POOLING: 0.06, BIAS: 0.005, "c": 0.06}
    ),
}


def find_recipe(name: str) -> Recipe:
    require(name in RECIPES, f"there is no model {name!r}: choose from {', '.join(RECIPES)}")
    return RECIPES[name]
