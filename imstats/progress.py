"""Show a running fit on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from imstats.estimation.monitor import Check
from imstats.estimation.trainer import Progress

LOG_EVERY = 1000


@contextmanager
def progress_bar(name: str) -> Iterator[Progress]:
    """A bar on a terminal; in a log or a pipe, a line now and then."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[scores]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=2,
    )
    task = bar.add_task(name, total=None, scores="")

    def show(check: Check, end: int) -> None:
        scores = f"validation J_T {check.objective['validation']:.3f}  ĉ {check.c:.2f}"
        bar.update(task, completed=check.step, total=end, scores=scores)
        if console.is_terminal:
            bar.start()  # not before the first check, so that a refusal is a line of its own
        elif check.step % LOG_EVERY == 0 or check.step == end:
            console.out(f"{name} {check.step}/{end}  {scores}")

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
