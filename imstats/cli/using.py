"""The commands that apply a fitted model to images and stimuli, or draw from it."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

import imstats
from imstats.cli.common import Device, Seed, load_on, say
from imstats.cli.outputs import Results, writing
from imstats.data.arrays import read_array
from imstats.progress import progress_bar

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
    with writing(output, responses, [model_file, image]) as results:
        model = load_on(model_file, device)
        with progress_bar() as bar:
            scan = imstats.scan_image(
                model, image, stride=stride, responses=bool(responses), track=bar.track
            )
        scored = scan.log_density[np.isfinite(scan.log_density)]
        say("scored", f"{scored.size / scan.log_density.size:.0%} of the pixels; the rest are NaN")
        if scored.size:
            say("mean", f"{scored.mean(dtype=np.float64):.2f} nats above the noise, by ĉ")
        results.write(scan.log_density, lambda: imstats.plot_scan(scan))
        results.write_responses(
            first=scan.first, second=scan.second, rows=scan.rows, columns=scan.columns
        )


def encode(
    model_file: ModelFile,
    stimuli: Annotated[Path, Argument(help="A .npy array of shape (count, size, size).")],
    output: Annotated[Path, Option("--output", "-o", help="The .npy array to write.")],
    responses: ResponseFile = None,
) -> None:
    """Turn stimuli into a model's coordinates and responses."""
    with writing([output], responses, [model_file, stimuli], pictures=False) as results:
        model = imstats.load_model(model_file)
        results.write(x := imstats.encode(model, read_array(stimuli)))
        if responses:
            results.write_responses(**imstats.responses(model, x)._asdict())


def decode(
    model_file: ModelFile,
    coordinates: Annotated[Path, Argument(help="A .npy array of shape (count, dim).")],
    output: Outputs,
) -> None:
    """Turn a model's coordinates into patches."""
    with writing(output, None, [model_file, coordinates]) as results:
        patches = imstats.decode(imstats.load_model(model_file), read_array(coordinates))
        _write_patches(results, patches, "Decoded patches")


def sample(
    model_file: ModelFile,
    output: Outputs,
    count: Annotated[int, Option(help="How many patches.")] = 49,
    likely: Annotated[bool, Option("--likely", help="Local maxima in place of samples.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Draw samples or likely points of a model, as patches."""
    with writing(output, None, [model_file]) as results:
        model = load_on(model_file, device)
        x = (imstats.likely_points if likely else imstats.draw_samples)(model, count, seed=seed)
        name = model.name
        title = f"Likely points of {name}" if likely else f"Samples of {name}, likeliest first"
        _write_patches(results, imstats.decode(model, x), title)


def _write_patches(results: Results, patches: np.ndarray, title: str) -> None:
    if len(patches) > MAX_TILES:
        title += f" (the first {MAX_TILES} of {len(patches):,})"
    results.write(patches, lambda: imstats.plot_patches({title: patches[:MAX_TILES]}))
