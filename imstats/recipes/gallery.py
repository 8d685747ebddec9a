"""Which figures a set of models has, and their captions. Numbers are those of the paper."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from imstats.analysis.gabors import Gabors
from imstats.analysis.responses import responses
from imstats.data.patch_file import EXAMPLES, Patches
from imstats.data.steps import RemoveMean
from imstats.models.energy import EnergyModel
from imstats.models.model_file import has_part, preprocessing_of
from imstats.models.parts import Convolution, Pooling, Ramps, Threshold, Top
from imstats.models.spline import Spline
from imstats.plots.colour import plot_colour
from imstats.plots.filters import plot_filters
from imstats.plots.learning import plot_learning
from imstats.plots.nonlinearities import plot_nonlinearity, plot_thresholding
from imstats.plots.physiology import plot_gabors, plot_tuning
from imstats.plots.pooling import plot_icons, plot_pooling
from imstats.plots.tiles import plot_patches, plot_ranked
from imstats.plots.top_units import plot_top_units
from imstats.sampling.noise import noise_for
from imstats.sampling.synthesis import draw_samples, likely_points

SAMPLES = 20
COMPARED = 100

CAPTIONS = {
    "patches": "Validation patches, what whitening keeps of them, and the noise (Fig. 9).",
    "comparison": "Samples of the best model of each kind of noise, beside validation patches as "
    "whitening leaves them. Each square runs from most to least likely.",
    "thresholding": "The family of thresholding nonlinearities (Fig. 10).",
    "likely-points": "Local maxima of each model, climbed from the same noise (Fig. 17).",
    "samples": "Samples by Hamiltonian Monte Carlo, from most to least likely (Fig. 22).",
    "learning": "The objective and the log-normaliser during training.",
    "filters": "The first layer as weights on pixels, and the images that drive it most (Fig. 11).",
    "kernels": "The filters after convolution with the whitening filter (AISTATS 2010, Fig. 2b).",
    "colour": "The filters, grouped by the opponent colour axis that each lies nearest.",
    "gabors": "Gabor functions fitted to the filters.",
    "pooling": "Ten second-layer units and the filters that they pool (Figs. 12 and 15a).",
    "icons": "Every live second-layer unit as an icon (Figs. 13 and 15b).",
    "tuning": "How the second layer responds to gratings, beside shuffled weights.",
    "top-units": "The third-layer units whose outputs vary most, and what they prefer.",
    "nonlinearity": "The nonlinearity, and its input from images and noise (Figs. 14, 16 and 21).",
}


class Entry(NamedTuple):
    file_name: str
    section: str
    caption: str
    draw: Callable[[], Figure]


def entries(
    models: Mapping[str, EnergyModel], gabors: Mapping[str, Gabors], patches: Patches | None
) -> Iterator[Entry]:
    for kind, draw in _shared(models, patches).items():
        yield Entry(kind, "Data and comparison", CAPTIONS[kind], draw)
    for name, model in models.items():
        drawers = {"filters": partial(plot_filters, model)}
        if preprocessing_of(model).colour:
            drawers["colour"] = partial(plot_colour, model)
        drawers["gabors"] = partial(plot_gabors, model, gabors[name])
        if has_part(model, Pooling):
            drawers["pooling"] = partial(plot_pooling, model)
            drawers["icons"] = partial(plot_icons, model)
            drawers["tuning"] = partial(plot_tuning, model)
        if patches and has_part(model, Top):
            drawers["top-units"] = partial(plot_top_units, model, patches.validation)
        if patches and any(has_part(model, kind) for kind in (Threshold, Spline, Ramps)):
            drawers["nonlinearity"] = partial(plot_nonlinearity, model, patches.validation)
        for kind, draw in drawers.items():
            slides = kind == "filters" and has_part(model, Convolution)
            yield Entry(f"{name}-{kind}", name, CAPTIONS["kernels" if slides else kind], draw)


def _shared(
    models: Mapping[str, EnergyModel], patches: Patches | None
) -> dict[str, Callable[[], Figure]]:
    def images(make: Callable[[EnergyModel], Tensor]) -> dict[str, np.ndarray]:
        return {
            name: preprocessing_of(model).to_pixels(make(model).numpy(force=True))
            for name, model in models.items()
        }

    drawers: dict[str, Callable[[], Figure]] = {}
    if patches:
        drawers["patches"] = lambda: plot_patches(_data_and_noise(patches))
    if patches and any("gain" in model.history for model in models.values()):
        drawers["comparison"] = lambda: plot_patches(_samples_and_data(models, patches))
    if any(has_part(model, Threshold) for model in models.values()):
        drawers["thresholding"] = plot_thresholding
    drawers["likely-points"] = lambda: plot_patches(images(likely_points))
    drawers["samples"] = lambda: plot_ranked(images(partial(draw_samples, count=SAMPLES)))
    if trained := [model for model in models.values() if model.history]:
        drawers["learning"] = partial(plot_learning, *trained)
    return drawers


def _samples_and_data(models: Mapping[str, EnergyModel], patches: Patches) -> dict[str, np.ndarray]:
    panels = {}
    for noise, key in ("Uniform", "final_objective"), ("Adaptive", "final_gain"):
        scores = {
            name: model.history[key]["holdout"]
            for name, model in models.items()
            if model.history and ("gain" in model.history) == (noise == "Adaptive")
        }
        if scores:
            best = max(scores, key=scores.__getitem__)
            panels[f"{noise} noise: {best}"] = draw_samples(models[best], COMPARED).numpy(
                force=True
            )
    real = patches.validation[:COMPARED]
    panels["Real patches"] = real[np.argsort(-responses(models[best], real).log_density)]
    return {title: patches.preprocessing.to_pixels(x) for title, x in panels.items()}


def _data_and_noise(patches: Patches) -> dict[str, np.ndarray]:
    preprocessing, raw = patches.preprocessing, patches.examples
    panels, x = {}, patches.validation[:EXAMPLES]
    if len(raw):
        rows = raw.reshape(len(raw), -1)
        centred = RemoveMean()(rows) - preprocessing.whiten.mean  # in colour, the mean has a hue
        panels["Image patches"], x = centred.reshape(raw.shape), preprocessing.encode(rows)
    noise = noise_for(torch.from_numpy(patches.excerpt().fit), preprocessing.sphere)
    drawn = noise.sample(len(x), torch.Generator().manual_seed(0)).x.numpy()
    panels[f"Reconstructions from {x.shape[1]} dimensions"] = preprocessing.to_pixels(x)
    return panels | {"Noise": preprocessing.to_pixels(drawn)}
