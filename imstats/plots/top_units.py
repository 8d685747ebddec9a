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
PATCHES_SHOWN = 6


def plot_top_units(model: EnergyModel, data: np.ndarray) -> Figure:
    """For the top units that matter most on `data`, (count, dim): their inputs and favourites."""
    top, stimuli = top_responses(model, data), optimal_stimuli(model)
    units, lines = np.argsort(-top.output.std(axis=0))[:UNITS_SHOWN], strokes(stimuli)
    # Relative to the other units, or the same few extreme patches would lead for all of them.
    centred = top.drive - top.drive.mean(axis=0)
    preference = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    figure = Figure(figsize=(12, 0.9 + 0.8 * len(units)), layout="constrained")
    widths = [0.9, 1, PATCHES_SHOWN, 1, PATCHES_SHOWN]
    grid = figure.subplots(len(units), 5, squeeze=False, width_ratios=widths)
    for (label, *panels), unit in zip(grid, units, strict=True):
        most = top.output[top.drive[:, unit].argmax(), unit]
        label.text(0, 0.5, f"unit {unit}\n{most:+.1f}", va="center")
        label.set_axis_off()
        for icon, tiles, sign in zip(panels[::2], panels[1::2], (1, -1), strict=True):
            # Squares, or hundreds of faint strokes would bury the strong ones.
            weights = (sign * top.weights[unit]).clip(min=1e-15) ** 2
            draw_icons(icon, lines, weights[None], stimuli.shape[1], 1, [False])
            extremes = data[np.argsort(-sign * preference[:, unit])[:PATCHES_SHOWN]]
            show_tiles(tiles, preprocessing_of(model).to_pixels(extremes), PATCHES_SHOWN)
    titles = ["", "Excited\nby", "Prefers, more than the other units do", "Inhibited\nby", "Shuns"]
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize="medium")
    figure.suptitle(
        f"Top units of {model.name}, with the nats that each adds to ln p when driven most",
        parse_math=False,
    )
    return figure
