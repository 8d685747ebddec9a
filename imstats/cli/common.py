"""What the commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

import imstats

Output = Annotated[Path, typer.Option("--output", "-o", help="The HDF5 file to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


def load_on(path: Path, device: str) -> Any:
    from imstats.devices import find_device

    return imstats.load_model(path, find_device(device))


def say(name: str, value: object) -> None:
    typer.echo(f"{name:<14}{value}")
