"""The named models: their stages and learning rates."""

from collections.abc import Callable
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
RAMPS = [f"density.nonlinearity.{name}" for name in ("slope", "gain", "bias")]
TOP = "density.top.weight"
TOP_OUTPUTS = ["density.top.gain", "density.top.bias"]
MRF_FILTERS, MRF_SIDE = 25, 7
TOP_UNITS = 128
# Far out on a spline there are a few data and no noise, so J_T rises for ever with f, by next to
# nothing. Undamped, Adam takes full steps there and builds peaks that swallow the model's mass.
TAIL_DAMPING = 4e-3


@dataclass(frozen=True)
class Recipe:
    """A parameter that `tuned.rates` does not name stays as it starts."""

    build: Callable[[builders.Start], Layered]
    tuned: TrainSettings
    ladder: TrainSettings | None = None  # for adaptive noise
    after: str | None = None  # the model from which this one starts
    slides: bool = False  # whether its filters are convolutions
    ours: bool = False  # not the paper's: it has twice the filters, and by default adaptive noise
    afresh: Callable[[builders.Start], Layered] | None = None  # a start for adaptive noise alone
    narrow_power: float = 0  # of the narrowness, by which the pooling's rate rises

    def starting(self, adaptive: bool) -> "Recipe":
        """The recipe as it starts against this noise."""
        if adaptive and self.afresh:
            return replace(self, build=self.afresh, after=None, ours=True)
        return self

    def filters(self, dim: int) -> int:
        """How many there are by default."""
        return MRF_FILTERS if self.slides else 2 * dim if self.ours else dim

    @property
    def keeps_units(self) -> bool:
        """Whether its second layer is that of the stage before."""
        return self.after is not None and POOLING in RECIPES[self.after].tuned.rates


def _ladder(
    steps: int, rates: dict[str, float], rotation: float = 2e-3, bend: float = 7e-4
) -> TrainSettings:
    return TrainSettings(
        adaptive=True,
        nu=1.0,
        steps=steps,
        rates=rates,
        rotation_rates={FILTERS: rotation} if FILTERS in rates else {},
        bend_rates={SPLINE: bend} if SPLINE in rates else {},
        batch=256,
        noise_batch=256,
        check_points=10_000,
    )


FLEXIBLE = {FILTERS: 1e-3, POOLING: 0.008} | dict.fromkeys(RAMPS, 3e-3)
THREE_LAYER = {FILTERS: 5e-4, POOLING: 0.005, TOP: 0.004} | dict.fromkeys(RAMPS + TOP_OUTPUTS, 3e-3)
UNIFORM = {FILTERS: 1e-4, "c": 0.05}  # what differs from those against uniform noise

RECIPES = {
    "one-layer": Recipe(
        builders.one_layer,
        TrainSettings(
            steps=6000,
            rates={FILTERS: 2e-3, BIAS: 0.01, "c": 0.05},
            rotation_rates={FILTERS: 0.004},
        ),
        _ladder(4000, {FILTERS: 2e-3, BIAS: 0.005}),
    ),
    "ica": Recipe(
        builders.ica,
        TrainSettings(steps=8000, rates={FILTERS: 4e-5, "c": 0.1}, rotation_rates={FILTERS: 0.005}),
        _ladder(4000, {FILTERS: 2e-4}),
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
        _ladder(4000, {FILTERS: 5e-4, SPLINE: 3e-5}),
    ),
    "two-layer": Recipe(
        builders.two_layer,
        TrainSettings(
            steps=8000,
            rates={FILTERS: 3e-5, POOLING: 0.06, BIAS: 0.005, "c": 0.06},
            rotation_rates={FILTERS: 0.008},
        ),
        _ladder(8000, {FILTERS: 3e-4, POOLING: 0.02, BIAS: 0.003}),
        narrow_power=builders.NARROW_POWER,
    ),
    "two-layer-refined": Recipe(
        builders.two_layer_refined,
        TrainSettings(steps=1500, rates={SPLINE: 3e-4, "c": 0.05}, bend_rates={SPLINE: 2e-3}),
        _ladder(2000, {SPLINE: 3e-5}),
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
        _ladder(12_000, {FILTERS: 1e-3, POOLING: 0.003, SPLINE: 5e-5}, bend=2e-3),
        after="one-layer-spline",
        afresh=builders.flat_two_layer_spline,
    ),
    "two-layer-flexible": Recipe(
        builders.two_layer_flexible,
        TrainSettings(steps=6000, rates=FLEXIBLE | UNIFORM, rotation_rates={FILTERS: 0.004}),
        _ladder(8000, FLEXIBLE),
        ours=True,
    ),
    "three-layer": Recipe(
        builders.three_layer,
        TrainSettings(steps=3000, rates=THREE_LAYER | UNIFORM, rotation_rates={FILTERS: 0.002}),
        # Its top units shape the upper tail of ln p⁰, and chains leave its modes unaided.
        replace(_ladder(12_000, THREE_LAYER, rotation=1e-3), plumb=False),
        after="two-layer-flexible",
        ours=True,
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
