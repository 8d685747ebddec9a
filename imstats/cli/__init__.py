"""The imstats command. It parses, calls and prints, and imports only what a command needs."""

import re
import signal
import sys

import typer

from imstats.cli import patches, study, using
from imstats.errors import ImstatsError

OUT_OF_MEMORY = "out of memory|can't allocate memory"

app = typer.Typer(
    help="Learn the statistics of natural images by noise-contrastive estimation.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(patches.patches)
app.command("import")(patches.import_patches)
for command in (
    *(study.train, study.evaluate, study.figures),
    *(using.score, using.encode, using.decode, using.sample),
):
    app.command()(command)


def main() -> None:
    # A log in a narrow encoding must not fail a finished run over a Greek letter.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Leave by an exception, as Ctrl-C does, so that a partial file is removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="imstats", standalone_mode=False)
    except typer.TyperException as error:
        typer.echo(_one_line(f"{error.format_message()} See --help."), err=True)
        status = error.exit_code
    except (ImstatsError, OSError) as error:
        status = _one_line(error)
    except (MemoryError, RuntimeError) as error:
        # Torch's allocators raise RuntimeError.
        if isinstance(error, RuntimeError) and not re.search(OUT_OF_MEMORY, str(error)):
            raise
        status = _one_line("out of memory: use fewer patches, narrower layers or a smaller batch")
    sys.exit(status or 0)


def _one_line(error: object) -> str:
    return f"imstats: error: {' '.join(str(error).splitlines())}"
