"""The commands that write patch files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import imstats
from imstats.cli.common import Output, Seed, say
from imstats.data.settings import IntensityName, PatchSettings, SplitName, WhiteningName
from imstats.progress import progress_bar

Dim = Annotated[int, Option(help="Dimensions that whitening keeps.")]
ValidationCount = Annotated[int | None, Option(help="Validation patches.  [default: up to 20000]")]
Colour = Annotated[bool, Option("--colour", "--color", help="Keep red, green and blue.")]
Axes = Annotated[
    str | None,
    Option(
        help="The order of an array's axes, such as yxn: n images, y rows, x columns, c colours."
    ),
]
Variable = Annotated[str | None, Option(help="The array to take from a .mat file.")]
Gamma = Annotated[
    float, Option(help="Raise pixel values to this power; 2.2 roughly undoes a camera's.")
]
Sphere = Annotated[bool, Option(help="Centre and rescale each whitened patch.")]
Whitening = Annotated[WhiteningName, Option(help="By PCA, or by a 9×9 filter for the mrf model.")]


def patches(
    output: Output,
    images: Annotated[
        list[Path] | None,
        Argument(help="Images and folders. With none, photographs from scikit-image."),
    ] = None,
    size: Annotated[int, Option(help="A patch's side, in pixels.")] = PatchSettings.size,
    dim: Dim = PatchSettings.dim,
    count: Annotated[int, Option(help="Training patches.")] = PatchSettings.count,
    or_all: Annotated[
        bool, Option("--or-all", help="Take all there are, if the images hold under --count.")
    ] = False,
    like: Annotated[
        Path | None,
        Option(
            help="Keep this patch file's preprocessing and, for its images, its validation set."
        ),
    ] = None,
    validation: ValidationCount = None,
    colour: Colour = False,
    axes: Axes = None,
    variable: Variable = None,
    gamma: Gamma = PatchSettings.gamma,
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
    sphere: Sphere = PatchSettings.sphere,
    split: Annotated[
        SplitName, Option(help="What keeps training and validation apart.")
    ] = PatchSettings.split,
    whitening: Whitening = PatchSettings.whitening,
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
        or_all=or_all,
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
        colour=colour,
        axes=axes,
        variable=variable,
    )
    with progress_bar() as bar:
        summary = imstats.make_patches(images or [], output, settings, bar.track, like)
    _report(summary, output)


def import_patches(
    array: Annotated[Path, Argument(help="A .npy or .mat file of square patches.")],
    output: Output,
    dim: Dim = PatchSettings.dim,
    validation: ValidationCount = None,
    colour: Colour = False,
    axes: Axes = None,
    variable: Variable = None,
    gamma: Gamma = PatchSettings.gamma,
    intensity: Annotated[IntensityName, Option(help="The intensity transform.")] = "none",
    sphere: Sphere = PatchSettings.sphere,
    whitening: Whitening = PatchSettings.whitening,
    seed: Seed = PatchSettings.seed,
) -> None:
    """Whiten patches that are already cut out."""
    summary = imstats.import_patches(
        array,
        output,
        dim=dim,
        validation=validation,
        colour=colour,
        axes=axes,
        variable=variable,
        gamma=gamma,
        intensity=intensity,
        sphere=sphere,
        whitening=whitening,
        seed=seed,
    )
    _report(summary, output)


def _report(summary: dict[str, str], output: Path) -> None:
    for name, value in summary.items():
        say(name, value)
    say("wrote", output)
