"""The first pass over a set of images: which are of use, and how many positions each offers."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from imstats.data import positions
from imstats.data.decoding import read_image
from imstats.data.positions import Part
from imstats.data.settings import PatchSettings
from imstats.data.steps import Step, apply_steps
from imstats.data.threads import in_threads
from imstats.errors import ImstatsError, require

IMAGE_THREADS = 2  # each holds an image, and more would wait for the one thread that decodes
KEPT_BYTES = 2**26  # of prepared images, which later passes need not read again

Track = Callable[[Sequence[Any], str], Iterable[Any]]  # wraps a named pass, to show its progress


class Prepared(NamedTuple):
    image: np.ndarray
    levels: np.ndarray  # the contrast at each position


@dataclass
class Source:
    path: Path
    sha256: str  # of the decoded grey values
    kept: Prepared | None
    part: Part | None = None  # if the whole image serves one


class Survey:
    """Each image's histogram waits in `scratch`, for thousands of them would add up."""

    def __init__(
        self, steps: tuple[Step, ...], settings: PatchSettings, scratch: IO[bytes]
    ) -> None:
        self.steps, self.settings, self.scratch = steps, settings, scratch
        self.sources: list[Source] = []
        self.passed_over: Counter[str] = Counter()

    def read(self, paths: Iterable[Path]) -> None:
        digests, room, largest = set(), KEPT_BYTES, (0, 0)
        decoded = ((path, read_image(path)) for path in paths)
        for source, shape, histogram in in_threads(self._inspect, decoded, IMAGE_THREADS):
            largest = max(largest, shape[::-1], key=min)
            if source.sha256 in digests:
                self.passed_over["copies of another image"] += 1
            elif not source.kept:
                self.passed_over["images too small"] += 1
            else:
                digests.add(source.sha256)
                self.scratch.write(histogram.tobytes())
                room -= sum(array.nbytes for array in source.kept)
                source.kept = source.kept if room >= 0 else None
                self.sources.append(source)
        size = self.settings.size
        need = " in three separate regions (or use --split images)" if min(largest) >= size else ""
        require(
            self.sources,
            f"the images are too small for {size}×{size} patches{need}: "
            f"the largest is {largest[0]}×{largest[1]} after downsampling",
        )

    def histograms(self) -> Iterator[np.ndarray]:
        """For each source, its positions by part and contrast level."""
        self.scratch.seek(0)
        for source in self.sources:
            stored = self.scratch.read(8 * len(Part) * positions.LEVEL_COUNT)
            yield np.roll(
                np.frombuffer(stored, np.int64).reshape(len(Part), -1), source.part or 0, 0
            )

    def columns(self, width: int, part: Part | None = None) -> list[np.ndarray]:
        """For each part. A whole image that has none yet is filed under the first."""
        if self.settings.split == "regions":
            return positions.region_columns(width, self.settings.size)
        return positions.whole_image_columns(width, self.settings.size, part or Part.FIT)

    def prepare(self, path: Path, grey: np.ndarray) -> Prepared:
        try:
            image = np.ascontiguousarray(apply_steps(self.steps, grey))
        except ImstatsError as error:
            raise ImstatsError(f"cannot use {path}: {error}") from error
        return Prepared(image, positions.contrast_levels(image, self.settings.size))

    def _inspect(self, decoded: tuple[Path, np.ndarray]) -> tuple[Source, Any, np.ndarray]:
        path, grey = decoded
        digest = hashlib.sha256(np.ascontiguousarray(grey).data).hexdigest()
        prepared = self.prepare(path, grey)
        histogram = np.zeros((len(Part), positions.LEVEL_COUNT), np.int64)
        columns = self.columns(prepared.image.shape[1])
        for top in range(0, len(prepared.levels), positions.BAND_ROWS):
            band = prepared.levels[top : top + positions.BAND_ROWS]
            for counts, starts in zip(histogram, columns, strict=True):
                counts += np.bincount(band.take(starts, axis=1).ravel(), minlength=len(counts))
        usable = histogram[Part.FIT].any()
        return Source(path, digest, prepared if usable else None), prepared.image.shape, histogram
