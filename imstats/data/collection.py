"""A set of images, read one at a time, from which distinct patches are drawn."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from imstats.data import positions
from imstats.data.decoding import read_image
from imstats.data.positions import Part
from imstats.data.precedent import Precedent
from imstats.data.settings import DEFAULT_VALIDATION, PatchSettings
from imstats.data.steps import Step, apply_steps
from imstats.errors import ImstatsError, require

CHUNK_PIXELS = 2**21

Track = Callable[[Sequence[Any], str], Iterable[Any]]  # wraps a named pass, to show its progress


@dataclass
class Source:
    path: Path
    sha256: str  # of the decoded grey values
    columns: list[np.ndarray]  # for each part
    histogram: np.ndarray  # positions by part and contrast level


class Collection:
    """Surveys the images once, then yields the same uniform sample of patches as often as asked.

    Drawing among the positions above a quantile of the variance is what drawing more patches and
    keeping those of highest variance comes to, and it needs no patch in memory.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        steps: tuple[Step, ...],
        settings: PatchSettings,
        track: Track,
        like: Precedent | None = None,
    ) -> None:
        self.steps, self.settings, self.track = steps, settings, track
        self.passed_over: Counter[str] = Counter()
        rng = np.random.default_rng(settings.seed)
        self.sources = self._survey(paths)
        if settings.split == "images":
            self._give_each_image_one_part(rng, like.parts if like else {})
        training = sum(source.histogram[: Part.VALIDATION].sum(axis=0) for source in self.sources)
        self.level = (
            positions.variance_level(like.preprocessing.min_variance)
            if like
            else positions.lowest_level(np.asarray(training), settings.variance_cut)
        )
        self.quota = self._plan(rng)  # (images, parts)

    def chunks(self, purpose: str, *parts: Part) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Yield a part, some of its patches (count, pixels) and their (image, row, column)."""
        size = self.settings.size
        chunk = CHUNK_PIXELS // size**2
        for index in self.track(np.flatnonzero(self.quota[:, parts].any(axis=1)).tolist(), purpose):
            source = self.sources[index]
            image = self._prepare(source.path, read_image(source.path))
            passes = positions.contrast_levels(image, size) >= self.level
            windows = sliding_window_view(image, (size, size))
            for part in parts:
                columns = source.columns[part]
                candidates = np.flatnonzero(passes.take(columns, axis=1))
                rng = np.random.default_rng([self.settings.seed, 1, index, part])
                chosen = np.sort(rng.choice(candidates, self.quota[index, part], replace=False))
                for start in range(0, len(chosen), chunk):
                    row, which = np.divmod(chosen[start : start + chunk], len(columns))
                    places = np.column_stack([np.full_like(row, index), row, columns[which]])
                    yield part, windows[row, columns[which]].reshape(len(row), -1), places

    def _prepare(self, path: Path, grey: np.ndarray) -> np.ndarray:
        try:
            return apply_steps(self.steps, grey)
        except ImstatsError as error:
            raise ImstatsError(f"cannot use {path}: {error}") from error

    def _survey(self, paths: Sequence[Path]) -> list[Source]:
        size, by_regions = self.settings.size, self.settings.split == "regions"
        sources: dict[str, Source] = {}
        largest = (0, 0)
        for path in self.track(paths, "reading"):
            grey = read_image(path)
            digest = hashlib.sha256(np.ascontiguousarray(grey).data).hexdigest()
            if digest in sources:
                self.passed_over["copies of another image"] += 1
                continue
            image = self._prepare(path, grey)
            height, width = image.shape
            largest = max(largest, (width, height), key=min)
            columns = (
                positions.region_columns(width, size)
                if by_regions
                else positions.whole_image_columns(width, size)
            )
            if height < size or not columns[Part.FIT].size:
                self.passed_over["images too small"] += 1
                continue
            levels = positions.contrast_levels(image, size)
            histogram = [
                np.bincount(levels.take(starts, axis=1).ravel(), minlength=positions.LEVEL_COUNT)
                for starts in columns
            ]
            sources[digest] = Source(path, digest, columns, np.array(histogram, np.uint32))
        need = " in three separate regions (or use --split images)" if min(largest) >= size else ""
        require(
            sources,
            f"the images are too small for {size}×{size} patches{need}: "
            f"the largest is {largest[0]}×{largest[1]} after downsampling",
        )
        return list(sources.values())

    def _give_each_image_one_part(self, rng: np.random.Generator, known: dict[str, Part]) -> None:
        count = len(self.sources)
        require(count >= len(Part), f"--split images needs at least 3 images, not {count}")
        for source, drawn in zip(self.sources, positions.image_parts(count, rng), strict=True):
            part = known.get(source.sha256, drawn)
            # The survey filed the whole image under the first part.
            source.columns = source.columns[-part:] + source.columns[:-part]
            source.histogram = np.roll(source.histogram, part, axis=0)

    def _plan(self, rng: np.random.Generator) -> np.ndarray:
        room = np.array([s.histogram[:, self.level :].sum(axis=1) for s in self.sources], np.int64)
        fit, holdout, validation = room.sum(axis=0).tolist()
        count = self.settings.count
        count = min(count, fit + holdout) if self.settings.or_all else count
        require(fit + holdout, "the images are flat: no training patch has any contrast")
        wanted = self.settings.validation or min(DEFAULT_VALIDATION, validation)
        for name, option, asked, present in [
            ("training", "count", count, fit + holdout),
            ("validation", "validation", wanted, validation),
        ]:
            require(
                asked <= present,
                f"the images hold {present:,} distinct {name} patches above the variance cut, "
                f"not {asked:,}: lower --{option} or add images",
            )
        require(
            fit and holdout and validation,
            "the images are too narrow or too flat to give separate patches for fitting, "
            "stopping and validation: add images, or lower --size or --variance-cut",
        )
        held = max(1, count * holdout // (fit + holdout))
        totals = [count - held, held, wanted]
        return np.column_stack([positions.apportion(totals[p], room[:, p], rng) for p in Part])
