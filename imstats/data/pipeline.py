"""What happens to patches once they are chosen, whether from images or from an array."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from imstats.data import steps
from imstats.data.hdf5 import Tree
from imstats.data.limits import require_disk, require_memory
from imstats.data.patch_file import patch_bytes, write_patches
from imstats.data.positions import Chunk, Part, level_variance
from imstats.data.precedent import Precedent
from imstats.data.preprocessing import Preprocessing
from imstats.data.settings import PatchSettings
from imstats.data.whitening import fit_whitening
from imstats.errors import require

CHUNK_PIXELS = 2**19  # which stay in cache from step to step
LARGER_CHUNKS = 4  # for the whitening, or adding up products would cost as much as making them
MIN_CHUNK = 256  # patches


class Supply(NamedTuple):
    chunks: Callable[[str, tuple[Part, ...], int], Iterable[Chunk]]  # from purpose, parts and rows
    counts: list[int]  # of each part
    level: int  # of contrast, which all the patches reach
    sources: Tree
    steps: tuple[steps.Step, ...]  # that they have been through
    separation: str | None = None  # of the validation patches, if `split` does not tell it


def image_steps(settings: PatchSettings) -> tuple[steps.Step, ...]:
    return (
        steps.Gamma(float(settings.gamma)),
        steps.Downsample(settings.downsample or 1),
        steps.Intensity(settings.intensity or "none"),
        steps.Standardise(),
    )


def check_room(settings: PatchSettings, output: Path, fits_whitening: bool = True) -> None:
    """Refuse before the first pass what would fail after it."""
    if not settings.or_all:
        require_disk(patch_bytes(settings.count, settings.coordinates), output)
    if fits_whitening and settings.whitening == "pca":
        dim, count = settings.dim, settings.count
        require(dim < count, f"dim is {dim}, but {count} patches have rank {count - 1} at most")
        require_memory(48 * math.prod(settings.shape) ** 2, "whitening patches of this size")


def whiten_and_write(
    output: Path,
    supply: Supply,
    settings: PatchSettings,
    passed_over: Counter[str],
    like: Precedent | None = None,
) -> dict[str, str]:
    """Returns each step's name and what it did."""
    preprocessing = like.preprocessing if like else _fit_preprocessing(supply, settings)
    copied = like.validation_for(supply.sources["sha256"], settings) if like else None
    fit, holdout, validation = supply.counts
    validation = len(copied.rows) if copied else validation
    parts = (Part.FIT, Part.HOLDOUT) if copied else tuple(Part)
    made = {"count": fit + holdout, "validation": validation, "dim": settings.coordinates}
    chunks, stored = supply.chunks("writing", parts, _rows(settings)), asdict(settings) | made
    counts = fit, holdout, validation
    write_patches(output, chunks, counts, preprocessing, stored, supply.sources, copied)

    summary = {}
    if passed_over := +passed_over:
        summary["passed over"] = "; ".join(f"{why}: {n:,}" for why, n in passed_over.items())
    if settings.colour:
        summary["colour"] = "red, green and blue"
    for step in (*supply.steps, *preprocessing.steps):
        if isinstance(step, steps.RemoveMean):
            summary["variance cut"] = f"{settings.variance_cut:g} (share of positions left out)"
        name = "whiten" if step is preprocessing.whiten else step.kind.replace("_", " ")
        summary[name] = str(step)
    origin = supply.separation or f"from separate {settings.split}"
    origin = f"of {like.path}" if like and copied else origin
    return summary | {
        "train": f"{fit + holdout:,} patches, of which {holdout:,} are held out for stopping",
        "validation": f"{validation:,} patches {origin}",
    }


def _rows(settings: PatchSettings, larger: int = 1) -> int:
    return max(MIN_CHUNK, larger * CHUNK_PIXELS // math.prod(settings.shape))


def _fit_preprocessing(supply: Supply, settings: PatchSettings) -> Preprocessing:
    rows, training = _rows(settings, LARGER_CHUNKS), (Part.FIT, Part.HOLDOUT)
    whiten = fit_whitening(lambda: supply.chunks("whitening", training, rows), settings)
    sphere = (steps.Sphere(),) if settings.sphere else ()
    chain = (*image_steps(settings), steps.RemoveMean(), whiten, *sphere)
    return Preprocessing(settings.shape, chain, level_variance(supply.level))
