"""The first pass over a set of images: which are of use, and how many positions each offers."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imstats.data import positions
from imstats.data.decoding import Layout, read_images
from imstats.data.positions import Part
from imstats.data.settings import PatchSettings
from imstats.data.steps import Step, apply_steps
from imstats.data.threads import in_threads
from imstats.errors import ImstatsError, require

IMAGE_THREADS = 2  # each holds an image, and more would wait for the one thread that decodes
KEPT_BYTES = 2**26  # of prepared images, which later passes need not read again
TOO_SMALL = "images too small"

Track = Callable[[Sequence[Any], str], Iterable[Any]]  # wraps a named pass, to show its progress


class Prepared(NamedTuple):
    image: np.ndarray
    levels: np.ndarray  # the contrast at each position


@dataclass
class Source:
    path: Path
    page: int  # its place among the file's images
    sha256: str  # of the decoded intensities
    packed: bytes  # its histogram, compressed, for thousands of them would add up
    kept: Prepared | None
    part: Part | None = None  # if the whole image serves one

    @property
    def histogram(self) -> np.ndarray:
        """Its positions by part and contrast level."""
        counts = np.frombuffer(zlib.decompress(self.packed), np.int64).reshape(len(Part), -1)
        return np.roll(counts, self.part, 0) if self.part else counts


class Survey:
    def __init__(self, steps: tuple[Step, ...], settings: PatchSettings) -> None:
        self.steps, self.settings = steps, settings
        self.sources: list[Source] = []
        self.passed_over: Counter[str] = Counter()

    def read(self, paths: Iterable[Path]) -> None:
        digests, room, largest = set(), KEPT_BYTES, (0, 0)
        for source, shape, flaw in in_threads(self._inspect, self._decoded(paths), IMAGE_THREADS):
            largest = max(largest, shape[1::-1], key=min)
            if flaw or source.sha256 in digests:
                self.passed_over[flaw or "copies of another image"] += 1
                continue
            digests.add(source.sha256)
            room -= sum(array.nbytes for array in source.kept or ())
            source.kept = source.kept if room >= 0 else None
            self.sources.append(source)
        size = self.settings.size
        need = " in three separate regions (or use --split images)" if min(largest) >= size else ""
        require(
            self.sources or TOO_SMALL not in self.passed_over,
            f"the images are too small for {size}×{size} patches{need}: "
            f"the largest is {largest[0]}×{largest[1]} after downsampling"
            + "; if they are patches already, use imstats import"
            * (self.passed_over.total() > 99),
        )
        require(
            self.sources, f"no image is of use: there are only {' and '.join(self.passed_over)}"
        )

    def decode(self, path: Path) -> Iterator[np.ndarray]:
        settings = self.settings
        return read_images(path, settings.colour, Layout(settings.axes, settings.variable))

    def columns(self, width: int, part: Part | None = None) -> list[np.ndarray]:
        """For each part. A whole image that has none yet is filed under the first."""
        if self.settings.split == "regions":
            return positions.region_columns(width, self.settings.size)
        return positions.whole_image_columns(width, self.settings.size, part or Part.FIT)

    def prepare(self, path: Path, pixels: np.ndarray) -> Prepared:
        try:
            image = np.ascontiguousarray(apply_steps(self.steps, pixels))
        except ImstatsError as error:
            raise ImstatsError(f"cannot use {path}: {error}") from error
        return Prepared(image, positions.contrast_levels(image, self.settings.size))

    def _decoded(self, paths: Iterable[Path]) -> Iterator[tuple[Path, int, np.ndarray]]:
        for path in paths:
            page = -1
            for page, pixels in enumerate(self.decode(path)):
                if self.settings.colour and pixels.ndim == 2:
                    self.passed_over["images without colour"] += 1
                else:
                    yield path, page, pixels
            if page < 0:
                self.passed_over["arrays that hold no image"] += 1

    def _inspect(self, decoded: tuple[Path, int, np.ndarray]) -> tuple[Source, Any, str | None]:
        """Also gives the prepared image's shape, and any reason why it is of no use."""
        path, page, pixels = decoded
        image, levels = prepared = self.prepare(path, pixels)
        # The first column counts the positions that touch a transparent pixel.
        histogram = np.zeros((len(Part), 1 + positions.LEVEL_COUNT), np.int64)
        columns = self.columns(image.shape[1])
        for top in range(0, len(levels), positions.BAND_ROWS):
            band = levels[top : top + positions.BAND_ROWS] - positions.TRANSPARENT
            for counts, starts in zip(histogram, columns, strict=True):
                counts += np.bincount(band.take(starts, axis=1).ravel(), minlength=len(counts))
        flaw = None
        if not histogram[Part.FIT].any():
            flaw = TOO_SMALL
        elif not histogram[:, 1:].any():
            flaw = "images too transparent"
        packed = zlib.compress(histogram[:, 1:].tobytes(), level=1)
        digest = hashlib.sha256(pixels.data).hexdigest()
        return Source(path, page, digest, packed, prepared), image.shape, flaw
