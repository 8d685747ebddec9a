"""What the commands share."""

from typing import Annotated

import typer

Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


def say(name: str, value: object) -> None:
    typer.echo(f"{name:<14}{value}")
