"""Turn images into whitened patches."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from imstats.data import steps
from imstats.data.collection import Collection
from imstats.data.decoding import is_van_hateren
from imstats.data.files import claiming
from imstats.data.memory import keep_freed_memory
from imstats.data.patch_file import Validation, write_patches
from imstats.data.positions import Part, level_variance
from imstats.data.precedent import Precedent
from imstats.data.preprocessing import Preprocessing
from imstats.data.settings import PatchSettings
from imstats.data.sources import find_images
from imstats.data.survey import Track
from imstats.data.whitening import fit_whitening
from imstats.errors import require


def make_patches(
    images: str | Path | Sequence[str | Path],
    output: str | Path,
    settings: PatchSettings | None = None,
    track: Track = lambda images, purpose: images,
    like: str | Path | None = None,
) -> dict[str, str]:
    """Write a patch file from image files and folders; with none, from scikit-image's photographs.

    Memory holds a few images and chunks of patches at a time: a first pass counts positions, a
    second fits the whitening, a third writes. `track` may wrap each pass in a progress bar.
    With `like`, the preprocessing is that patch file's, and so is the validation set if its images
    are among these. Returns each step's name and what it did.
    """
    images = [images] if isinstance(images, str | Path) else images
    paths, other_files = find_images(images)
    with claiming(Path(output), [*paths, Path(like)] if like else paths):
        return _make(images, paths, other_files, output, settings, track, like)


def _make(images, paths, other_files, output, settings, track, like):  # type: ignore
    settings, precedent = settings or PatchSettings(), Precedent(Path(like)) if like else None
    require(
        images or not precedent or precedent.names == [path.name for path in paths],
        f"{like} does not say where its images are: name them again",
    )
    settings = precedent.settings(settings) if precedent else _with_defaults_for(paths, settings)
    dim, count = settings.dim, settings.count
    require(
        precedent or settings.whitening == "filter" or dim < count,
        f"dim is {dim}, but {count} patches have rank {count - 1} at most",
    )
    assert settings.downsample and settings.intensity
    image_steps = (
        steps.Gamma(float(settings.gamma)),
        steps.Downsample(settings.downsample),
        steps.Intensity(settings.intensity),
        steps.Standardise(),
    )
    control = (steps.Scramble(settings.seed),) if settings.scramble else ()
    keep_freed_memory()
    collection = Collection(paths, image_steps + control, settings, track, precedent)
    collection.passed_over["files that are not images"] = other_files
    if precedent:
        preprocessing = precedent.preprocessing
        copied = precedent.validation_for((s.sha256 for s in collection.sources), settings)
    else:
        preprocessing, copied = _fit_preprocessing(collection, image_steps), None
    _write(Path(output), collection, preprocessing, copied)
    summary = _summary(collection, preprocessing, default_images=not images)
    return summary | (
        {"validation": f"the {len(copied.rows):,} patches of {like}"} if copied else {}
    )


def _write(
    path: Path, collection: Collection, preprocessing: Preprocessing, copied: Validation | None
) -> None:
    fit, holdout, validation = collection.quota.sum(axis=0).tolist()
    validation = len(copied.rows) if copied else validation
    parts = (Part.FIT, Part.HOLDOUT) if copied else Part
    settings = collection.settings
    made = {"count": fit + holdout, "validation": validation, "dim": settings.coordinates}
    write_patches(
        path,
        collection.chunks("writing", *parts),
        [fit, holdout, validation],
        preprocessing,
        asdict(settings) | made,
        _source_table(collection),
        copied,
    )


def _summary(
    collection: Collection, preprocessing: Preprocessing, default_images: bool
) -> dict[str, str]:
    origin = " photographs from scikit-image; these are not the paper's data"
    summary = {"images": f"{len(collection.sources):,}{origin if default_images else ''}"}
    if passed_over := (+collection.passed_over).items():
        summary["passed over"] = "; ".join(f"{why}: {count:,}" for why, count in passed_over)
    settings = collection.settings
    for step in dict.fromkeys(collection.steps + preprocessing.steps):
        if isinstance(step, steps.RemoveMean):
            summary["variance cut"] = f"{settings.variance_cut:g} (share of positions left out)"
        name = "whiten" if step is preprocessing.whiten else step.kind.replace("_", " ")
        summary[name] = str(step)
    fit, holdout, validation = collection.quota.sum(axis=0)
    return summary | {
        "train": f"{fit + holdout:,} patches, of which {holdout:,} are held out for stopping",
        "validation": f"{validation:,} patches from separate {settings.split}",
    }


def _with_defaults_for(paths: Sequence[Path], settings: PatchSettings) -> PatchSettings:
    """Van Hateren's files are linear in light; ordinary ones are already compressed by a gamma."""
    kinds = {is_van_hateren(path) for path in paths}
    require(
        len(kinds) == 1 or (settings.intensity and settings.downsample),
        "van Hateren's files and ordinary images have different defaults: "
        "to mix them, give --intensity and --downsample",
    )
    linear = kinds.pop()
    return replace(
        settings,
        intensity=settings.intensity or ("log" if linear else "none"),
        downsample=settings.downsample or (2 if linear else 1),
    )


def _fit_preprocessing(
    collection: Collection, image_steps: tuple[steps.Step, ...]
) -> Preprocessing:
    settings = collection.settings
    patch_steps = (steps.RemoveMean(), fit_whitening(collection))
    return Preprocessing(
        (settings.size, settings.size, 1),
        image_steps + patch_steps + ((steps.Sphere(),) if settings.sphere else ()),
        level_variance(collection.level),
    )


def _source_table(collection: Collection) -> dict[str, np.ndarray]:
    # Names only: a shared file should not tell where its maker keeps things.
    names = [source.path.name.encode(errors="replace").decode() for source in collection.sources]
    digests = [source.sha256 for source in collection.sources]
    return {"name": np.array(names), "sha256": np.array(digests)}
