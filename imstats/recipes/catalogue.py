"""The named models: their stages and learning rates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from imstats.data.preprocessing import Preprocessing
from imstats.data.steps import WhiteningFilter
from imstats.errors import require
from imstats.estimation.settings import TrainSettings
from imstats.models.parts import Layered
from imstats.recipes import builders

FILTERS = "density.filters.weight"
POOLING = "density.pooling.root"
BIAS = "density.nonlinearity.bias"
SPLINE = "density.nonlinearity.coefficients"
TUNED_WIDTH = 160  # the dimensions and filters for which the rates below were chosen
MRF_FILTERS, MRF_SIDE = 25, 7
# Far out on a spline there are a few data and no noise, so J_T rises for ever with f, by next to
# nothing. Undamped, Adam takes full steps there and builds peaks that swallow the model's mass.
TAIL_DAMPING = 4e-3


@dataclass(frozen=True)
class Recipe:
    """A parameter that `tuned.rates` does not name stays as it starts."""

    build: Callable[[builders.Start], Layered]
    tuned: TrainSettings
    after: str | None = None  # the model from which this one starts
    slides: bool = False  # whether its filters are convolutions

    def settings(self, filters: int, dim: int, steps: int | None, scale: float) -> TrainSettings:
        """The rates for a run of another length or width."""
        tuned = self.tuned
        scale *= min(2, (tuned.steps / (steps or tuned.steps)) ** 0.25)

        def scaled(rates: Mapping[str, float], for_filters: float = 1) -> dict[str, float]:
            return {
                k: scale * rate * (for_filters if k == FILTERS else 1) for k, rate in rates.items()
            }

        return replace(
            tuned,
            steps=steps or tuned.steps,
            stop_early=tuned.stop_early and steps is None,
            rates=scaled(tuned.rates, 1 if self.slides else TUNED_WIDTH / dim),
            rotation_rates=scaled(tuned.rotation_rates, min(2, math.sqrt(TUNED_WIDTH / filters))),
            bend_rates=scaled(tuned.bend_rates),
        )


RECIPES = {
    "one-layer": Recipe(
        builders.one_layer,
        TrainSettings(
            steps=6000,
            rates={FILTERS: 2e-3, BIAS: 0.01, "c": 0.05},
            rotation_rates={FILTERS: 0.004},
        ),
    ),
    "ica": Recipe(
        builders.ica,
        TrainSettings(steps=8000, rates={FILTERS: 4e-5, "c": 0.1}, rotation_rates={FILTERS: 0.005}),
    ),
    "one-layer-spline": Recipe(
        builders.one_layer_spline,
        TrainSettings(
            steps=6000,
            rates={FILTERS: 1.5e-3, SPLINE: 1e-4, "c": 0.05},
            rotation_rates={FILTERS: 0.012},
            bend_rates={SPLINE: 1e-3},
            bend_epsilon=TAIL_DAMPING,
        ),
    ),
    "two-layer": Recipe(
        builders.two_layer,
        TrainSettings(
            steps=8000,
            rates={FILTERS: 3e-5, POOLING: 0.06, BIAS: 0.005, "c": 0.06},
            rotation_rates={FILTERS: 0.008},
        ),
    ),
    "two-layer-refined": Recipe(
        builders.two_layer_refined,
        TrainSettings(steps=1500, rates={SPLINE: 3e-4, "c": 0.05}, bend_rates={SPLINE: 2e-3}),
        after="two-layer",
    ),
    "two-layer-spline": Recipe(
        builders.two_layer_spline,
        TrainSettings(
            steps=6000,
            rates={FILTERS: 4e-5, POOLING: 0.015, SPLINE: 1e-4, "c": 0.05},
            rotation_rates={FILTERS: 0.004},
            bend_rates={SPLINE: 1.5e-3},
            bend_epsilon=TAIL_DAMPING,
        ),
        after="one-layer-spline",
    ),
    "mrf": Recipe(
        builders.mrf,
        # A patch has 24,000 filter outputs, so few patches make a batch.
        TrainSettings(
            steps=3000,
            stop_early=False,  # J_T is so near 0 that a few patches decide its ups and downs
            rates={FILTERS: 0.003, BIAS: 0.001, "c": 0.05},
            batch=32,
            noise_batch=64,
            noise_kept=32,
            check_every=500,
            check_points=2500,
        ),
        slides=True,
    ),
}


def find_recipe(name: str, preprocessing: Preprocessing) -> Recipe:
    """The recipe of this name, if it suits patches made that way."""
    require(name in RECIPES, f"there is no model {name!r}: choose from {', '.join(RECIPES)}")
    recipe = RECIPES[name]
    require(
        preprocessing.sphere or name == "ica",
        f"{name} has no finite Z off the sphere: make patches without --no-sphere, or fit ica",
    )
    require(
        recipe.slides == isinstance(preprocessing.whiten, WhiteningFilter),
        f"{name} needs patches made with --whitening {'filter' if recipe.slides else 'pca'}",
    )
    return recipe
