"""A set of images, read a few at a time, from which distinct patches are drawn."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from imstats.data import positions
from imstats.data.positions import Chunk, Part
from imstats.data.precedent import Precedent
from imstats.data.settings import DEFAULT_VALIDATION, PatchSettings
from imstats.data.steps import Step
from imstats.data.survey import IMAGE_THREADS, Survey, Track
from imstats.data.threads import in_threads
from imstats.errors import require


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
        rng = np.random.default_rng(settings.seed)
        self.survey = Survey(steps, settings)
        self.survey.read(track(paths, "reading"))
        self.sources = sources = self.survey.sources
        if settings.split == "images":
            self._give_each_image_one_part(rng, like.parts if like else {})
        if like:
            self.level = positions.variance_level(like.preprocessing.min_variance)
        else:
            training = sum(source.histogram[: Part.VALIDATION].sum(axis=0) for source in sources)
            self.level = positions.lowest_level(np.asarray(training), settings.variance_cut)
        self.room = np.array([source.histogram[:, self.level :].sum(axis=1) for source in sources])
        self.quota = self._plan(self.room, rng)  # (images, parts)

    def chunks(self, purpose: str, parts: tuple[Part, ...], rows: int) -> Iterator[Chunk]:
        def choose(decoded: tuple[int, np.ndarray | None]) -> list[Chunk]:
            return [*self._choose(*decoded, parts, rows)]

        indices = np.flatnonzero(self.quota[:, parts].any(axis=1)).tolist()
        decoded = self._decoded(self.track(indices, purpose))
        for chunks in in_threads(choose, decoded, IMAGE_THREADS):
            yield from chunks

    def _decoded(self, indices: Iterable[int]) -> Iterator[tuple[int, np.ndarray | None]]:
        """The images that are not kept. A file of many is opened once."""
        for path, group in groupby(indices, lambda index: self.sources[index].path):
            pages = enumerate(self.survey.decode(path))
            for index in group:
                source = self.sources[index]
                wanted = (pixels for page, pixels in pages if page == source.page)
                yield index, None if source.kept else next(wanted, np.empty((0, 0)))

    def _choose(
        self, index: int, pixels: np.ndarray | None, parts: Sequence[Part], chunk: int
    ) -> Iterator[Chunk]:
        source, size = self.sources[index], self.settings.size
        image, levels = source.kept or self.survey.prepare(source.path, np.asarray(pixels))
        passes = levels >= self.level
        for part in parts:
            columns = self.survey.columns(image.shape[1], source.part)[part]
            candidates = np.flatnonzero(passes.take(columns, axis=1))
            unchanged = len(candidates) == self.room[index, part]
            require(unchanged, f"{source.path} changed while it was in use")
            rng = np.random.default_rng([self.settings.seed, 1, index, part])
            chosen = np.sort(rng.choice(candidates, self.quota[index, part], replace=False))
            for start in range(0, len(chosen), chunk):
                rows, which = np.divmod(chosen[start : start + chunk], len(columns))
                places = np.column_stack([np.full_like(rows, index), rows, columns[which]])
                yield Chunk(part, places.astype(np.int32), image, size)

    def _give_each_image_one_part(self, rng: np.random.Generator, known: dict[str, Part]) -> None:
        count = len(self.sources)
        require(count >= len(Part), f"--split images needs at least 3 images, not {count}")
        for source, drawn in zip(self.sources, positions.image_parts(count, rng), strict=True):
            source.part = known.get(source.sha256, drawn)

    def _plan(self, room: np.ndarray, rng: np.random.Generator) -> np.ndarray:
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
            "the images are too narrow, flat or transparent to give separate patches for fitting, "
            "stopping and validation: add images, or lower --size or --variance-cut",
        )
        held = max(1, count * holdout // (fit + holdout))
        totals = [count - held, held, wanted]
        return np.column_stack([positions.apportion(totals[p], room[:, p], rng) for p in Part])
