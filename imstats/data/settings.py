"""The choices behind a patch file. The defaults are the paper's."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from imstats.data.limits import MAX_COUNT, MAX_PATCH_VALUES, require_at_most
from imstats.errors import require, require_positive, require_seed

IntensityName = Literal["log", "none"]
SplitName = Literal["regions", "images"]
WhiteningName = Literal["pca", "filter"]

FILTER_SIDE = 9
DEFAULT_VALIDATION = 20_000
MEMORY = 2.0  # gigabytes of patches; fixed, so that no fit depends on what else is running


def check_axes(axes: str | None) -> None:
    require(
        axes is None or "".join(sorted(axes)) in ("xy", "nxy", "cxy", "cnxy"),
        f"axes must have the letters y and x, and may have n and c, each once; not {axes!r}",
    )


@dataclass(frozen=True)
class PatchSettings:
    """See docs/images.md. `intensity` and `downsample` default by the kind of image file."""

    size: int = 25
    dim: int = 160
    count: int = 160_000
    validation: int | None = None  # DEFAULT_VALIDATION, or all there are if that is fewer
    intensity: IntensityName | None = None
    gamma: float = 1.0
    downsample: int | None = None
    variance_cut: float = 0.5
    sphere: bool = True
    split: SplitName = "regions"
    seed: int = 0
    whitening: WhiteningName = "pca"
    scramble: bool = False
    or_all: bool = False  # take all the training patches there are, if that is under `count`
    colour: bool = False
    axes: str | None = None  # of arrays, as letters: n for images, y rows, x columns, c colours
    variable: str | None = None  # of .mat files

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 3 if self.colour else 1

    @property
    def coordinates(self) -> int:
        """The length of a whitened patch."""
        return self.dim if self.whitening == "pca" else (self.size - FILTER_SIDE + 1) ** 2

    def __post_init__(self) -> None:
        require_positive(
            dim=self.dim,
            count=self.count,
            validation=self.validation,
            gamma=self.gamma,
            downsample=self.downsample,
        )
        require_seed(self.seed)
        require_at_most(MAX_COUNT, count=self.count, validation=self.validation)
        largest = math.isqrt(MAX_PATCH_VALUES // self.shape[2])
        require(2 <= self.size <= largest, f"size must be from 2 to {largest}, not {self.size}")
        check_axes(self.axes)
        require(
            0 <= self.variance_cut < 1,
            f"the variance cut must be at least 0 and below 1, not {self.variance_cut}",
        )
        require(self.intensity in (None, *get_args(IntensityName)), "intensity must be log or none")
        require(self.split in get_args(SplitName), "split must be regions or images")
        require(self.whitening in get_args(WhiteningName), "whitening must be pca or filter")
        if self.whitening == "pca":
            self._check_dim()
        else:
            require(not self.colour, "a whitening filter is for grey patches: leave out colour")
            require(self.dim == PatchSettings.dim, "a filter reduces no dimensions: leave out dim")
            require(self.size > FILTER_SIDE, f"a whitening filter needs a size above {FILTER_SIDE}")

    def _check_dim(self) -> None:
        require(self.dim >= 3 or not self.sphere, "the sphere needs a dim of at least 3")
        require(
            self.dim < math.prod(self.shape),
            f"dim is {self.dim}, but {self.size}×{self.size} patches without their mean "
            f"have rank {math.prod(self.shape) - 1} at most",
        )
