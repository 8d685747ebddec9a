"""The commands that apply a fitted model to images and stimuli, or draw from it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Argument, Option

import imstats
from imstats.cli.common import Device, Seed, load_on, say
from imstats.data.arrays import read_array
from imstats.data.files import check_output, replacing
from imstats.errors import require
from imstats.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".pdf")
MAX_TILES = 400

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from 'imstats train'.")]
Outputs = Annotated[
    list[Path],
    Option("--output", "-o", help="A .npy array, or a .png or .pdf picture. May be repeated."),
]
ResponseFile = Annotated[Path | None, Option(help="A .npz file for both layers' responses.")]


def score(
    model_file: ModelFile,
    image: Annotated[Path, Argument(help="An image file, or a .npy array of pixels.")],
    output: Outputs,
    responses: ResponseFile = None,
    stride: Annotated[int, Option(help="Score every so many patches, across and down.")] = 1,
    device: Device = "auto",
) -> None:
    """Map the log-density of an image's patches."""
    _check(output, (".npy", *PICTURES), responses, [model_file, image])
    model = load_on(model_file, device)
    pixels = read_array(image) if image.suffix.lower() == ".npy" else image
    with progress_bar() as bar:
        scan = imstats.scan_image(
            model, pixels, stride=stride, responses=bool(responses), track=bar.track
        )
    scored = scan.log_density[np.isfinite(scan.log_density)]
    say("scored", f"{scored.size / scan.log_density.size:.0%} of the pixels; the rest are NaN")
    if scored.size:
        say("mean", f"{scored.mean(dtype=np.float64):.2f} nats above the noise, by ĉ")
    _write(output, scan.log_density, lambda: imstats.plot_scan(scan))
    _write_responses(
        responses, first=scan.first, second=scan.second, rows=scan.rows, columns=scan.columns
    )


def encode(
    model_file: ModelFile,
    stimuli: Annotated[Path, Argument(help="A .npy array of shape (count, size, size).")],
    output: Annotated[Path, Option("--output", "-o", help="The .npy array to write.")],
    responses: ResponseFile = None,
) -> None:
    """Turn stimuli into a model's coordinates and responses."""
    _check([output], (".npy",), responses, [model_file, stimuli])
    model = imstats.load_model(model_file)
    x = imstats.encode(model, read_array(stimuli))
    _write_array(output, x)
    if responses:
        _write_responses(responses, **imstats.responses(model, x)._asdict())


def decode(
    model_file: ModelFile,
    coordinates: Annotated[Path, Argument(help="A .npy array of shape (count, dim).")],
    output: Outputs,
) -> None:
    """Turn a model's coordinates into patches."""
    _check(output, (".npy", *PICTURES), None, [model_file, coordinates])
    patches = imstats.decode(imstats.load_model(model_file), read_array(coordinates))
    _write_patches(output, patches, "Decoded patches")


def sample(
    model_file: ModelFile,
    output: Outputs,
    count: Annotated[int, Option(help="How many patches.")] = 49,
    likely: Annotated[bool, Option("--likely", help="Local maxima in place of samples.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Draw samples or likely points of a model, as patches."""
    _check(output, (".npy", *PICTURES), None, [model_file])
    model = load_on(model_file, device)
    x = (imstats.likely_points if likely else imstats.draw_samples)(model, count, seed=seed)
    title = (
        f"Likely points of {model.name}" if likely else f"Samples of {model.name}, likeliest first"
    )
    _write_patches(output, imstats.decode(model, x), title)


def _check(
    outputs: Sequence[Path], endings: Sequence[str], responses: Path | None, inputs: Sequence[Path]
) -> None:
    for path, allowed in [*((path, endings) for path in outputs), (responses, (".npz",))]:
        if path:
            require(path.suffix.lower() in allowed, f"{path} must end in {' or '.join(allowed)}")
            check_output(path, inputs)


def _write(outputs: Sequence[Path], array: np.ndarray, draw: Callable[[], "Figure"]) -> None:
    for path in outputs:
        if path.suffix.lower() in PICTURES:
            from imstats.plots.saving import save_figure

            save_figure(draw(), path)
            say("wrote", path)
        else:
            _write_array(path, array)


def _write_patches(outputs: Sequence[Path], patches: np.ndarray, title: str) -> None:
    if len(patches) > MAX_TILES:
        title += f" (the first {MAX_TILES} of {len(patches):,})"
    _write(outputs, patches, lambda: imstats.plot_patches({title: patches[:MAX_TILES]}))


def _write_array(path: Path, array: np.ndarray) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, array)
    say("wrote", f"{path}, of shape {array.shape}")


def _write_responses(path: Path | None, **arrays: Any) -> None:
    if path:
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)
        say("wrote", f"{path}, with {', '.join(arrays)}")
