"""The third layer."""

import numpy as np
from matplotlib.figure import Figure

from imstats.analysis.receptive_fields import optimal_stimuli, strokes
from imstats.analysis.top_units import top_responses
from imstats.models.energy import EnergyModel
from imstats.models.model_file import preprocessing_of
from imstats.plots.pooling import draw_icons
from imstats.plots.tiles import show_tiles

UNITS_SHOWN = 14
PATCHES_SHOWN = 12


def plot_top_units(model: EnergyModel, data: np.ndarray) -> Figure:
    """For the top units that matter most on `data`, (count, dim): their inputs and favourites."""
    top, stimuli = top_responses(model, data), optimal_stimuli(model)
    units, lines = np.argsort(-top.output.std(axis=0))[:UNITS_SHOWN], strokes(stimuli)
    figure = Figure(figsize=(12, 0.9 + 0.8 * len(units)), layout="constrained")
    grid = figure.subplots(len(units), 4, squeeze=False, width_ratios=[0.9, 1, 1, PATCHES_SHOWN])
    for (label, *icons, tiles), unit in zip(grid, units, strict=True):
        favourites = np.argsort(-top.drive[:, unit])[:PATCHES_SHOWN]
        label.text(0, 0.5, f"unit {unit}\n{top.output[favourites, unit].mean():+.1f}", va="center")
        label.set_axis_off()
        for axes, sign in zip(icons, (1, -1), strict=True):
            # Squares, or hundreds of faint strokes would bury the strong ones.
            weights = (sign * top.weights[unit]).clip(min=1e-15) ** 2
            draw_icons(axes, lines, weights[None], stimuli.shape[1], 1, [False])
        show_tiles(tiles, preprocessing_of(model).to_pixels(data[favourites]), PATCHES_SHOWN)
    titles = ["", "Excited\nby", "Inhibited\nby", "The patches that drive it most"]
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize="medium")
    figure.suptitle(
        f"Top units of {model.name}, with the nats that each adds to ln p for those patches",
        parse_math=False,
    )
    return figure
