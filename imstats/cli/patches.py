"""The commands that write patch files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import imstats
from imstats.cli.common import Output, Seed, say
from imstats.data.settings import IntensityName, PatchSettings, SplitName, WhiteningName
from imstats.progress import progress_bar


def patches(
    output: Output,
    images: Annotated[
        list[Path] | None,
        Argument(help="Images and folders. With none, seven photographs from scikit-image."),
    ] = None,
    size: Annotated[int, Option(help="A patch's side, in pixels.")] = PatchSettings.size,
    dim: Annotated[int, Option(help="Dimensions that whitening keeps.")] = PatchSettings.dim,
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
    )
    with progress_bar() as bar:
        summary = imstats.make_patches(images or [], output, settings, bar.track, like)
    for name, value in summary.items():
        say(name, value)
    say("wrote", output)
