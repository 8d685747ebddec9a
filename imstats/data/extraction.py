"""Turn images into whitened patches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from imstats.data import steps
from imstats.data.collection import Collection
from imstats.data.decoding.van_hateren import is_van_hateren
from imstats.data.files import claiming
from imstats.data.memory import keep_freed_memory
from imstats.data.pipeline import Supply, check_room, image_steps, whiten_and_write
from imstats.data.precedent import Precedent
from imstats.data.settings import PatchSettings
from imstats.data.sources import default_photographs, find_images, source_table
from imstats.data.survey import Track
from imstats.errors import require

DEFAULT_ORIGIN = " photographs from scikit-image; these are not the paper's data"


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
    images, output = [images] if isinstance(images, str | Path) else images, Path(output)
    settings, precedent = settings or PatchSettings(), Precedent(Path(like)) if like else None
    colour = precedent.preprocessing.colour if precedent else settings.colour
    paths, litter = find_images(images) if images else (default_photographs(colour), Counter())
    with claiming(output, [*paths, Path(like)] if like else paths):
        if precedent:
            names = {path.name for path in paths}
            require(
                images or names == precedent.names,
                f"{like} does not say where its images are: name them again",
            )
            settings = precedent.settings(settings, same_files=names >= precedent.names)
        else:
            settings = _with_defaults_for(paths, settings)
        check_room(settings, output, fits_whitening=not precedent)
        keep_freed_memory()
        control = (steps.Scramble(settings.seed),) if settings.scramble else ()
        found = Collection(paths, image_steps(settings) + control, settings, track, precedent)
        table = source_table((each.path, each.page, each.sha256) for each in found.sources)
        supply = Supply(
            found.chunks, found.quota.sum(axis=0).tolist(), found.level, table, found.steps
        )
        summary = {"images": f"{len(found.sources):,}{'' if images else DEFAULT_ORIGIN}"}
        passed_over = found.survey.passed_over + litter
        return summary | whiten_and_write(output, supply, settings, passed_over, precedent)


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
