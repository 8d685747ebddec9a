"""Whiten patches that someone has already cut out."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from imstats.data.decoding import stacks
from imstats.data.decoding.intensities import intensities
from imstats.data.decoding.picture import BYTES_A_VALUE, naming
from imstats.data.files import claiming
from imstats.data.limits import MAX_COUNT, require_memory
from imstats.data.pipeline import Supply, check_room, image_steps, whiten_and_write
from imstats.data.positions import FLAT_VARIANCE, Chunk, Part
from imstats.data.settings import (
    DEFAULT_VALIDATION,
    IntensityName,
    PatchSettings,
    WhiteningName,
    check_axes,
)
from imstats.data.sources import source_table
from imstats.data.steps import apply_steps
from imstats.errors import require

SEPARATION = "from the end of the array; if they overlap the others, scores are flattered"


def import_patches(
    patches: str | Path | ArrayLike,
    output: str | Path,
    *,
    axes: str | None = None,
    variable: str | None = None,
    colour: bool = False,
    dim: int = PatchSettings.dim,
    validation: int | None = None,
    gamma: float = PatchSettings.gamma,
    intensity: IntensityName = "none",
    sphere: bool = PatchSettings.sphere,
    whitening: WhiteningName = PatchSettings.whitening,
    seed: int = PatchSettings.seed,
) -> dict[str, str]:
    """Write a patch file from an array, or a .npy or .mat file, of square patches.

    The options are as in `PatchSettings`. Returns each step's name and what it did.
    """
    path = Path(patches).expanduser() if isinstance(patches, str | Path) else None
    check_axes(axes)
    with claiming(output := Path(output), [path] if path else []):
        with naming(path or Path("the array")):
            array = stacks.load(path, variable) if path else np.asarray(patches)
            strip = _strip(array, axes, colour, matlab=bool(path and stacks.is_matlab(path)))
        size = strip.shape[1]
        settings = PatchSettings(
            size=size,
            count=len(strip) // size,
            downsample=1,
            variance_cut=0.0,
            colour=colour,
            dim=dim,
            validation=validation,
            gamma=gamma,
            intensity=intensity,
            sphere=sphere,
            whitening=whitening,
            seed=seed,
        )
        check_room(settings, output)
        sources = source_table([(path or Path("array"), 0, hashlib.sha256(strip.data).hexdigest())])
        strip = apply_steps(steps := image_steps(settings), strip)
        usable, passed_over = _usable(strip.reshape(settings.count, size * size, -1))
        members = _split(usable, settings.validation)

        def chunks(purpose: str, parts: tuple[Part, ...], rows: int) -> Iterator[Chunk]:
            for part in parts:
                for start in range(0, len(members[part]), rows):
                    tops = size * members[part][start : start + rows]
                    yield Chunk(part, np.outer(tops, [0, 1, 0]).astype(np.int32), strip, size)

        supply = Supply(chunks, [*map(len, members)], 1, sources, steps, SEPARATION)
        summary = {"patches": f"{settings.count:,} of {size}×{size} pixels, taken as one image"}
        return summary | whiten_and_write(output, supply, settings, passed_over)


def _strip(array: np.ndarray, axes: str | None, colour: bool, matlab: bool) -> np.ndarray:
    """The patches one below another, as an image."""
    require(array.size <= MAX_COUNT, f"it has {array.size:,} values; the limit is {MAX_COUNT:,}")
    require_memory(BYTES_A_VALUE * array.size, "it")
    if array.ndim == 2:
        array = _unflattened(array, matlab)
    require(array.size and array.ndim > 2, f"its shape {array.shape} is not that of patches")
    stack = stacks.arranged(array, axes, matlab)
    count, height, width, channels = stack.shape
    require(height == width, f"its {count:,} patches are {width}×{height}, and must be square")
    strip = intensities(stacks.as_picture(stack.reshape(-1, width, channels)), colour)
    require(strip.ndim == 3 or not colour, "it has no colour: leave out --colour")
    return strip


def _unflattened(matrix: np.ndarray, matlab: bool) -> np.ndarray:
    """Pixels lie along the shorter axis: row by row in NumPy, and column by column in MATLAB."""
    side = math.isqrt(pixels := min(matrix.shape))
    require(
        side**2 == pixels < max(matrix.shape),
        f"its shape {matrix.shape} is ambiguous: reshape it to give each patch's rows and columns",
    )
    rows = matrix if matrix.shape[1] == pixels else matrix.T
    squares = rows.reshape(len(rows), side, side)
    return squares.T if matlab else squares


def _usable(patches: np.ndarray) -> tuple[np.ndarray, Counter[str]]:
    """The indices, in order, of (count, pixels, channels) that have contrast and are no copies."""
    variances = patches.var(axis=1).mean(axis=1)
    varied = np.flatnonzero(variances > FLAT_VARIANCE)
    firsts = {hashlib.sha1(patches[index].data).digest(): index for index in varied[::-1]}
    transparent = int(np.isnan(variances).sum())
    passed_over = {
        "patches with transparent pixels": transparent,
        "flat patches": len(patches) - len(varied) - transparent,
        "copies of another patch": len(varied) - len(firsts),
    }
    return np.sort(np.fromiter(firsts.values(), int)), Counter(passed_over)


def _split(indices: np.ndarray, validation: int | None) -> list[np.ndarray]:
    """In the array's order, which keeps together the patches of one image if anything does."""
    training = len(indices) - (validation or max(1, min(DEFAULT_VALIDATION, len(indices) // 5)))
    require(training >= 2, f"{len(indices):,} usable patches are too few to train and validate")
    return np.split(indices, [training - max(1, training // 20), training])
