"""Find the image files that the user means."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path

import numpy as np

from imstats.data.decoding import SUFFIXES
from imstats.errors import require

IN_GREY, IN_COLOUR = ("camera", "grass", "gravel", "brick"), ("chelsea", "coffee", "astronaut")
ENDINGS_SHOWN = 8


def default_photographs(colour: bool = False) -> list[Path]:
    """Those that come inside scikit-image."""
    folder = Path(str(resources.files("skimage") / "data"))
    return [folder / f"{name}.png" for name in (IN_COLOUR if colour else IN_GREY + IN_COLOUR)]


def find_images(paths: Sequence[str | Path]) -> tuple[list[Path], Counter[str]]:
    """Return the image files at or under `paths`, and counts of what else lies there."""
    images: list[Path] = []
    others: list[Path] = []
    passed_over: Counter[str] = Counter()
    for path in (Path(path).expanduser() for path in paths):
        require(path.exists(), f"there is no image or folder at {path}")
        files = sorted(_files_under(path, passed_over)) if path.is_dir() else [path]
        found = [file for file in files if file.suffix.lower() in SUFFIXES]
        require(found or not path.is_dir(), _none_in(path))
        images += found
        others += set(files) - set(found)
    require(images, _none_in(", ".join(map(str, paths[:3]))))
    for path in images:  # reading a pipe would wait for ever
        require(path.is_file(), f"cannot read {path}: it is a broken link or not a regular file")
    if others:
        # Naming the endings shows if photographs in a format such as HEIC are among them.
        endings = Counter(path.suffix.lower() or "no ending" for path in sorted(others))
        shown = ", ".join(ending for ending, _ in endings.most_common(ENDINGS_SHOWN))
        passed_over[f"files of other kinds ({shown})"] = len(others)
    return images, passed_over


def source_table(images: Iterable[tuple[Path, int, str]]) -> dict[str, np.ndarray]:
    """What a patch file keeps of each image's path, page and hash."""
    paths, pages, digests = zip(*images, strict=True)
    # Names only: a shared file should not tell where its maker keeps things.
    names = [path.name.encode(errors="replace").decode() for path in paths]
    return {"name": np.array(names), "page": np.array(pages), "sha256": np.array(digests)}


def _none_in(place: object) -> str:
    return f"no images in {place} (looked for {' '.join(SUFFIXES)})"


def _files_under(folder: Path, passed_over: Counter[str]) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error  # by default os.walk passes over a folder that it cannot read

    def visible(names: list[str]) -> list[str]:
        shown = [name for name in names if not name.startswith(".")]
        passed_over["hidden files and folders"] += len(names) - len(shown)
        return shown

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = visible(folders)
        passed_over["links to folders"] += sum(Path(parent, n).is_symlink() for n in folders)
        yield from (Path(parent, name) for name in visible(names))
