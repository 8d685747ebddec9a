"""The commands of the study: from patches to models, a table and figures."""

import time
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import imstats
from imstats.cli.common import Device, Output, Seed, load_on, say
from imstats.data.files import check_replaceable, claiming
from imstats.data.settings import MEMORY
from imstats.errors import require
from imstats.progress import progress_bar

MODEL_HELP = (
    "The paper's ica, one-layer, one-layer-spline, two-layer, two-layer-refined, two-layer-spline "
    "or mrf; or two-layer-flexible or three-layer."
)

PatchFile = Annotated[Path, Argument(metavar="PATCHES", help="A file from 'imstats patches'.")]
ModelFiles = Annotated[list[Path], Argument(help="Files from 'imstats train'.")]
TableNu = Annotated[float, Option(help="The ν at which J_T is measured.")]
ChainCount = Annotated[
    int | None, Option(help="AIS chains in each direction.  [default: 128; 16 for mrf]")
]
MaxTemperatures = Annotated[
    int | None, Option(help="AIS stops doubling here.  [default: 8000; 1000 for mrf]")
]


def train(
    patch_file: PatchFile,
    output: Output,
    model: Annotated[str, Option(help=MODEL_HELP)] = "two-layer",
    noise: Annotated[
        Literal["uniform", "adaptive"] | None,
        Option(
            help="The paper's, or the model's earlier selves.  [default: uniform for its models]"
        ),
    ] = None,
    nu: Annotated[
        float | None,
        Option(
            help="ν, the ratio of noise to data; any number above 0.  [default: 10; adaptive 1]"
        ),
    ] = None,
    filters: Annotated[
        int | None, Option(help="The first layer's width.  [default: once or twice the dimensions]")
    ] = None,
    units: Annotated[
        int | None, Option(help="The second layer's width.  [default: as the first]")
    ] = None,
    top_units: Annotated[
        int | None, Option(help="The third layer's width.  [default: 128]")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Take this many.  [default: the model's own, fewer if it overfits]")
    ] = None,
    length: Annotated[float, Option(help="Multiplies the model's own number of steps.")] = 1,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], Option(help="Of the matrix products in a step.")
    ] = "auto",
    rate_scale: Annotated[float, Option(help="Multiplies every learning rate.")] = 1,
    init: Annotated[
        Path | None, Option(help="A model file to continue, to build on, or to take filters from.")
    ] = None,
    random_start: Annotated[
        bool, Option("--random-start", help="Start from random filters, not from FastICA's.")
    ] = False,
    batch: Annotated[
        int | None, Option(help="Patches in a step.  [default: the model's own, more on a GPU]")
    ] = None,
    compile: Annotated[
        bool | None, Option(help="Fuse a step by torch.compile.  [default: in a long fit on a CPU]")
    ] = None,
    memory: Annotated[
        float, Option(help="Training patches of more gigabytes than this stream from the file.")
    ] = MEMORY,
    checkpoint: Annotated[
        bool, Option(help="Keep a checkpoint beside the output, so that the same command resumes.")
    ] = True,
) -> None:
    """Fit a model to patches by noise-contrastive estimation."""
    check_replaceable(output, [patch_file, init] if init else [patch_file])
    data = imstats.load_patches(patch_file, memory)
    with imstats.join_team(device) as team, progress_bar(quiet=not team.leads) as bar:
        started = time.perf_counter()
        result = imstats.train_model(
            model,
            data,
            output=output,
            checkpoint=checkpoint,
            noise=noise,
            nu=nu,
            filters=filters,
            units=units,
            top_units=top_units,
            steps=steps,
            length=length,
            seed=seed,
            device=device,
            precision=precision,
            rate_scale=rate_scale,
            init=imstats.load_model(init) if init else None,
            random_start=random_start,
            batch=batch,
            compile=compile,
            team=team,
            progress=bar.show_check,
            note=bar.tell,
        )
    if not team.leads:
        return
    fitted, seconds = result.model, time.perf_counter() - started
    products = fitted.history["settings"]["precision"]
    where = f"{fitted.c.device}" + f" in {team.size} processes" * (team.size > 1)
    say("model", f"{model}, {seconds:.1f} s on {where} with {products} products")
    say("widths", fitted.density.describe_widths())
    say("stopped", result.stop_reason)
    scores = result.gain or result.objective
    say("gain by ĉ" if result.gain else "J_T", ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))
    say("ĉ", result.bridge or f"{fitted.c.item():.3f}")
    if (log_z := imstats.exact_log_z(fitted)) is not None:
        proviso = "ĉ is right" if result.bridge else "the data follow the model"
        say("ĉ + ln Z", f"{fitted.c.item() + log_z:.3f} (0 if {proviso})")
    say("wrote", output)


def evaluate(
    patch_file: PatchFile,
    models: ModelFiles,
    json: Annotated[bool, Option("--json", help="Print a list with one object a model.")] = False,
    nu: TableNu = 10,
    chains: ChainCount = None,
    max_temperatures: MaxTemperatures = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Print J_T and the likelihood, by ĉ and by an independent Z."""
    from imstats.recipes import tables

    data, loaded = imstats.load_patches(patch_file), [imstats.load_model(path) for path in models]
    with progress_bar() as bar:
        rows = imstats.evaluate(
            loaded,
            data,
            nu=nu,
            chains=chains,
            max_temperatures=max_temperatures,
            seed=seed,
            device=device,
            progress=bar.show_note,
        )
    names = [path.stem for path in models]
    if len(set(names)) < len(names):
        names = list(map(str, models))
    if not json:
        typer.echo("\n\n".join(map(str, tables.likelihood_tables(names, rows))))
        return
    typer.echo(tables.as_json(rows))
    for name, row in zip(names, rows, strict=True):
        if not row.agreed:
            typer.echo(tables.disagreement(name, row), err=True)


def figures(
    patch_file: PatchFile,
    models: ModelFiles,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")],
    table: Annotated[bool, Option(help="Evaluate the models, for the report's table.")] = True,
    device: Device = "auto",
) -> None:
    """Draw every figure, and write a report with the table."""
    from imstats.recipes.figures import REPORT
    from imstats.recipes.tables import likelihood_tables

    data = imstats.load_patches(patch_file)
    loaded = {path.stem: load_on(path, device) for path in models}
    require(len(loaded) == len(models), "two model files have one name, and so would their figures")
    with claiming(output / REPORT, [patch_file, *models]), progress_bar() as bar:
        rows = []
        if table:
            rows = imstats.evaluate([*loaded.values()], data, device=device, progress=bar.show_note)
        written = imstats.save_figures(loaded, output, data, rows, bar.track)
    if rows:
        typer.echo(f"{likelihood_tables([*loaded], rows)[0]}\n")
    say("wrote", f"{len(written)} files in {output}")
    say("open", written[-1])
