"""Colour opponency in the first layer."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from imstats.analysis.colour import KINDS, Colours
from imstats.analysis.receptive_fields import filter_colours, pixel_filters, strokes
from imstats.models.energy import EnergyModel
from imstats.plots.tiles import show_tiles

INKS = ("0.3", "tab:red", "tab:blue")
COLUMNS = 20
MOST_ROWS = 4  # of each kind


def plot_colour(model: EnergyModel) -> Figure:
    """The filters by their nearest opponent axis, with their colours and frequencies."""
    colours, images = filter_colours(model), pixel_filters(model)
    frequency = strokes(images).frequency
    groups = {k: np.flatnonzero(colours.kind == k) for k in np.unique(colours.kind).tolist()}
    rows = [min(MOST_ROWS, math.ceil(len(group) / COLUMNS)) for group in groups.values()]
    figure = Figure(figsize=(12, 5 + 0.6 * sum(rows) + 0.3 * len(rows)), layout="constrained")
    grid = figure.add_gridspec(len(rows) + 1, 2, height_ratios=[*rows, 6.5])
    plane, spectrum = figure.add_subplot(grid[-1, 0]), figure.add_subplot(grid[-1, 1])
    for place, (kind, group) in enumerate(groups.items()):
        ranks = np.linspace(0, len(group) - 1, min(len(group), MOST_ROWS * COLUMNS)).round()
        shown = group[np.argsort(frequency[group])][ranks.astype(int)]
        show_tiles(tiles := figure.add_subplot(grid[place, :]), images[shown], COLUMNS)
        some = f", of which {len(shown)} are shown" * (len(shown) < len(group))
        tiles.set_title(f"{len(group)} {KINDS[kind]}{some}, from coarse to fine", loc="left")
        spectrum.hist(
            frequency[group],
            bins=30,
            range=(0, 0.5**0.5),
            histtype="step",
            color=INKS[kind],
            lw=2,
            label=KINDS[kind],
        )
    spectrum.set(title="Mean frequency", xlabel="cycles a pixel", ylabel="filters")
    spectrum.legend()
    _draw_plane(plane, colours)
    figure.suptitle(f"Colour opponency in {model.name}", parse_math=False)
    return figure


def _draw_plane(axes: Axes, colours: Colours) -> None:
    """A filter and its negative are one feature, so each colour appears with its opposite."""
    _, red, blue = np.concatenate([colours.direction, -colours.direction]).T
    turn = np.linspace(0, 2 * np.pi, 200)
    axes.plot(np.cos(turn), np.sin(turn), color="0.8")
    axes.scatter(red, blue, s=12, c=[INKS[kind] for kind in np.tile(colours.kind, 2)], zorder=2)
    axes.set(xlabel="green  ↔  red", ylabel="yellow  ↔  blue", aspect="equal")
    axes.set_title("Colour, from light–dark (centre) to pure hue (circle)")
