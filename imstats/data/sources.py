"""Find the image files that the user means."""

import os
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

from imstats.data.decoding import SUFFIXES
from imstats.errors import require

DEFAULT_PHOTOGRAPHS = ("camera", "grass", "gravel", "brick", "chelsea", "coffee", "astronaut")


def find_images(paths: Sequence[str | Path]) -> tuple[list[Path], int]:
    """Return the images at or under `paths`, and how many other files lie there.

    With no paths, return the photographs that come inside scikit-image.
    """
    if not paths:
        folder = Path(str(resources.files("skimage") / "data"))
        return [folder / f"{name}.png" for name in DEFAULT_PHOTOGRAPHS], 0
    images: list[Path] = []
    others = 0
    for path in (Path(path).expanduser() for path in paths):
        require(path.exists(), f"there is no image or folder at {path}")
        if not path.is_dir():
            images.append(path)
            continue
        files = sorted(_visible_files(path))
        found = [file for file in files if file.suffix.lower() in SUFFIXES]
        require(found, f"no images in {path} (looked for {' '.join(SUFFIXES)})")
        images += found
        others += len(files) - len(found)
    return images, others


def _visible_files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error  # by default os.walk passes over a folder that it cannot read

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))
