"""The choices behind a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

from imstats.data.limits import MAX_COUNT, require_at_most
from imstats.devices import CompileName
from imstats.errors import require, require_positive, require_seed
from imstats.estimation.team import Team

PrecisionName = Literal["auto", "float32", "bfloat16"]
MIN_RUNG_SHARE = 64  # points of each kind, from which a rung's step solves for a normaliser


def check_precision(name: str) -> None:
    require(name in get_args(PrecisionName), "precision must be auto, float32 or bfloat16")


@dataclass(frozen=True)
class TrainSettings:
    """How `train` climbs J_T. Rates are keyed by the names in `model.named_parameters()`.

    ν weights the noise's term of J_T and does not set how much noise is drawn, so any ν costs
    the same. A step scores `noise_batch` noise points and differentiates `noise_kept` of them.
    With `adaptive`, the noise is the model's own earlier self (docs/adaptive.md): a step
    differentiates all `noise_batch` points, and the rates are only where their control starts.
    """

    nu: float = 10.0
    steps: int = 2000
    stop_early: bool = True  # cool down ahead of `steps` if the holdout gets worse
    rate: float = 0.01  # for parameters that `rates` does not name
    rates: Mapping[str, float] = field(default_factory=dict)
    rotation_rates: Mapping[str, float] = field(default_factory=dict)
    bend_rates: Mapping[str, float] = field(default_factory=dict)
    bend_epsilon: float = 1e-8  # Adam's, for a spline: far smaller slopes of J_T barely move it
    batch: int = 768
    noise_batch: int = 1536
    noise_kept: int = 384
    check_every: int = 250
    precision: PrecisionName = "auto"
    seed: int = 0
    check_points: int = 20_000  # the most of each kind in a check; the final noise is ten times it
    adaptive: bool = False
    plumb: bool = True  # with adaptive noise, end by putting chains into the deepest modes
    track_c: bool = False  # solve for c on each batch, where it moves too fast for Adam to follow
    compile: CompileName = "never"

    def __post_init__(self) -> None:
        require_positive(
            nu=self.nu,
            steps=self.steps,
            rate=self.rate,
            batch=self.batch,
            noise_batch=self.noise_batch,
            noise_kept=self.noise_kept,
            check_every=self.check_every,
            check_points=self.check_points,
        )
        require_at_most(MAX_COUNT, steps=self.steps)
        require_seed(self.seed)
        check_precision(self.precision)
        require(
            self.compile in get_args(CompileName), "compile must be never, if-possible or always"
        )

    def shared(self, team: Team) -> Self:
        """One member's settings: a seed of its own, and its share of each batch and check."""

        def share(count: int) -> int:
            return max(team.share(count), min(count, MIN_RUNG_SHARE) if self.adaptive else 1)

        return replace(
            self,
            seed=team.own_seed(self.seed),
            batch=share(self.batch),
            noise_batch=share(self.noise_batch),
            noise_kept=share(self.noise_kept),
            check_points=share(self.check_points),
        )
