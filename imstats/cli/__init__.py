"""The imstats command. It parses, calls and prints, and imports only what a command needs."""

import signal
import sys

import typer

from imstats.cli import study, using
from imstats.errors import ImstatsError

app = typer.Typer(
    help="Learn the statistics of natural images by noise-contrastive estimation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(study.patches, study.train, study.evaluate, study.figures),
    *(using.score, using.encode, using.decode, using.sample),
):
    app.command()(command)


def main() -> None:
    # A log in a narrow encoding must not fail a finished run over a Greek letter.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Leave by an exception, as Ctrl-C does, so that a partial file is removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="imstats")
    except (ImstatsError, OSError, MemoryError) as error:
        sys.exit(f"imstats: error: {' '.join(str(error).splitlines())}")
