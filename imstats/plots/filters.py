"""The first layer (Fig. 11 of the paper)."""

import math

import numpy as np
from matplotlib.figure import Figure

from imstats.analysis.receptive_fields import optimal_stimuli, pixel_filters
from imstats.models.energy import EnergyModel
from imstats.models.model_file import has_part, layers_of
from imstats.models.parts import Convolution
from imstats.plots.tiles import show_bars, show_tiles


def plot_filters(model: EnergyModel) -> Figure:
    """Each filter as weights on pixels, and as the image that drives it most, row by row."""
    if has_part(model, Convolution):
        return _plot_kernels(model)
    panels = {"Filters": pixel_filters(model), "Optimal stimuli": optimal_stimuli(model)}
    count = len(panels["Filters"])
    columns = math.ceil(math.sqrt(1.6 * count))
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(12, 0.4 + 5.9 * rows / columns), layout="constrained")
    for axes, (title, images) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        show_tiles(axes, images, columns)
        axes.set_title(f"{title} of {model.name}", parse_math=False)
    return figure


def _plot_kernels(model: EnergyModel) -> Figure:
    images = pixel_filters(model)
    norms = np.linalg.norm(layers_of(model).filters.weight.numpy(force=True), axis=(1, 2))
    columns = math.ceil(math.sqrt(len(images)))
    figure = Figure(figsize=(7, 7.3), layout="constrained")
    axes = figure.subplots()
    show_tiles(axes, images, columns)
    show_bars(axes, norms / norms.max(), images.shape[1:], columns)
    axes.set_title(f"Filters of {model.name} on pixels, with a bar for each norm", parse_math=False)
    return figure
