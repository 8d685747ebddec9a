"""Show running work on standard error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console

if TYPE_CHECKING:
    from imstats.estimation.monitor import Check

LOG_EVERY = 1000
MAX_REDRAWS = 200


class Bar:
    """A progress bar on a terminal. In a log or a pipe, a fit gives a line now and then."""

    def __init__(self, bar: progress.Progress) -> None:
        self.bar, self.task = bar, bar.add_task("", total=None, note="")

    def _show(self, name: str, done: int, total: int, note: str = "") -> None:
        self.bar.update(self.task, description=name, completed=done, total=total, note=note)
        self.bar.refresh()

    def track(self, items: Sequence[Any], purpose: str) -> Iterator[Any]:
        for done, item in enumerate(items):
            if done % (1 + len(items) // MAX_REDRAWS) == 0:
                self._show(purpose, done, len(items))
            yield item

    def show_note(self, name: str, work: str) -> None:
        self.bar.reset(self.task)
        self._show(name, 0, 1, work)
        if self.bar.disable:
            self.tell(f"{name}: {work}")

    def tell(self, text: str) -> None:
        self.bar.console.out(text, highlight=False)

    def show_check(self, check: "Check", end: int) -> None:
        measure = "gain" if check.gain else "J_T"
        scores = f"validation {measure} {check.merit['validation']:.3f}  ĉ {check.c:.2f}"
        self._show(check.model, check.step, end, scores)
        if self.bar.disable and (check.gain or check.step % LOG_EVERY == 0 or check.step == end):
            self.tell(f"{check.model} {check.step}/{end}  {scores}")


@contextmanager
def progress_bar(quiet: bool = False) -> Iterator[Bar]:
    console = Console(stderr=True, quiet=quiet)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}"),
        progress.TimeElapsedColumn(),
        console=console,
        disable=not console.is_interactive,
        auto_refresh=False,  # no thread to compete with the work
        transient=True,
        redirect_stdout=False,
    ) as bar:
        yield Bar(bar)
