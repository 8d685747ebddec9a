"""The imstats command. It parses, calls and prints, and imports only what a command needs."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import imstats
from imstats.data.files import check_output
from imstats.data.settings import IntensityName, PatchSettings, SplitName, WhiteningName
from imstats.errors import ImstatsError, require
from imstats.progress import progress_bar

app = typer.Typer(
    help="Learn the statistics of natural images by noise-contrastive estimation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

PatchFile = Annotated[Path, Argument(metavar="PATCHES", help="A file from 'imstats patches'.")]
Output = Annotated[Path, Option("--output", "-o", help="The HDF5 file to write.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]


@app.command()
def patches(
    output: Output,
    images: Annotated[
        list[Path] | None,
        Argument(help="Images and folders. With none, seven photographs from scikit-image."),
    ] = None,
    size: Annotated[int, Option(help="A patch's side, in pixels.")] = PatchSettings.size,
    dim: Annotated[int, Option(help="Dimensions that whitening keeps.")] = PatchSettings.dim,
    count: Annotated[int, Option(help="Training patches.")] = PatchSettings.count,
    validation: Annotated[
        int | None, Option(help="Validation patches.  [default: up to 20000]")
    ] = None,
    gamma: Annotated[
        float, Option(help="Raise pixel values to this power; 2.2 roughly undoes a camera's.")
    ] = PatchSettings.gamma,
    downsample: Annotated[
        int | None,
        Option(help="Average squares of this side.  [default: 2 for van Hateren's files, else 1]"),
    ] = None,
    intensity: Annotated[
        IntensityName | None,
        Option(help="The intensity transform.  [default: log for van Hateren's files, else none]"),
    ] = None,
    variance_cut: Annotated[
        float, Option(help="The share of positions, of lowest variance, to leave out.")
    ] = PatchSettings.variance_cut,
    sphere: Annotated[
        bool, Option(help="Centre and rescale each whitened patch.")
    ] = PatchSettings.sphere,
    split: Annotated[
        SplitName, Option(help="What keeps training and validation apart.")
    ] = PatchSettings.split,
    whitening: Annotated[
        WhiteningName, Option(help="By PCA, or by a 9×9 filter for the mrf model.")
    ] = PatchSettings.whitening,
    scramble: Annotated[
        bool, Option("--scramble", help="Give each image random phases, as a control.")
    ] = False,
    seed: Seed = PatchSettings.seed,
) -> None:
    """Turn images into whitened patches."""
    settings = PatchSettings(
        size=size,
        dim=dim,
        count=count,
        validation=validation,
        intensity=intensity,
        gamma=gamma,
        downsample=downsample,
        variance_cut=variance_cut,
        sphere=sphere,
        split=split,
        whitening=whitening,
        scramble=scramble,
        seed=seed,
    )
    with progress_bar() as bar:
        summary = imstats.make_patches(images or [], output, settings, bar.track)
    for name, value in summary.items():
        _say(name, value)
    _say("wrote", output)


@app.command()
def train(
    patch_file: PatchFile,
    output: Output,
    model: Annotated[str, Option(help="ica, one-layer or two-layer.")] = "two-layer",
    nu: Annotated[float, Option(help="ν, the ratio of noise to data; any number above 0.")] = 10,
    steps: Annotated[
        int | None, Option(help="Take this many.  [default: the model's own, fewer if it overfits]")
    ] = None,
    seed: Seed = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], Option(help="Of the matrix products in a step.")
    ] = "auto",
    rate_scale: Annotated[float, Option(help="Multiplies every learning rate.")] = 1,
    init: Annotated[
        Path | None, Option(help="Start from this model file's filters, or continue it.")
    ] = None,
    random_start: Annotated[
        bool, Option("--random-start", help="Start from random filters, not from FastICA's.")
    ] = False,
) -> None:
    """Fit a model to patches by noise-contrastive estimation."""
    check_output(output, [patch_file])
    data = imstats.load_patches(patch_file)
    started = time.perf_counter()
    with progress_bar() as bar:
        result = imstats.train_model(
            model,
            data,
            nu=nu,
            steps=steps,
            seed=seed,
            device=device,
            precision=precision,
            rate_scale=rate_scale,
            init=imstats.load_model(init) if init else None,
            random_start=random_start,
            progress=bar.show_check,
        )
    fitted, seconds = result.model, time.perf_counter() - started
    imstats.save_model(fitted, output)
    products = fitted.history["settings"]["precision"]
    _say("model", f"{model}, {seconds:.1f} s on {fitted.c.device} with {products} products")
    _say("stopped", result.stop_reason)
    _say("J_T", ", ".join(f"{name} {value:.3f}" for name, value in result.objective.items()))
    _say("ĉ", f"{fitted.c.item():.3f}")
    if (log_z := imstats.exact_log_z(fitted)) is not None:
        _say("ĉ + ln Z", f"{fitted.c.item() + log_z:.3f} (0 if the data follow the model)")
    _say("wrote", output)


@app.command()
def figures(
    patch_file: PatchFile,
    models: Annotated[list[Path], Argument(help="Files from 'imstats train'.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")],
) -> None:
    """Draw filters, pooling and learning curves."""
    preprocessing = imstats.load_patches(patch_file).preprocessing
    loaded = {path.stem: imstats.load_model(path) for path in models}
    require(len(loaded) == len(models), "two model files have one name, and so would their figures")
    for model in loaded.values():
        model.require_preprocessing(preprocessing)
    for path in imstats.save_figures(loaded, output):
        _say("wrote", path)


def _say(name: str, value: object) -> None:
    typer.echo(f"{name:<14}{value}")


def main() -> None:
    # A log in a narrow encoding must not fail a finished run over a Greek letter.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Leave by an exception, as Ctrl-C does, so that a partial file is removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="imstats")
    except (ImstatsError, OSError, MemoryError) as error:
        sys.exit(f"imstats: error: {' '.join(str(error).splitlines())}")
