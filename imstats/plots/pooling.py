"""The second layer (Figs. 12, 13 and 15 of the paper)."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from imstats.analysis.pooling import (
    live_units,
    low_frequency_units,
    pooling_weights,
    summarise_pooling,
    weights_needed,
)
from imstats.analysis.receptive_fields import Strokes, optimal_stimuli, pixel_filters, strokes
from imstats.models.energy import EnergyModel
from imstats.plots.tiles import show_tiles

UNITS_SHOWN = 10
FILTERS_SHOWN = 14
FAINTEST = 0.02  # of a unit's largest weight; a weaker stroke would not be seen
LOW_COLOUR = "tab:green"


def plot_pooling(model: EnergyModel, units: Sequence[int] | None = None) -> Figure:
    """For each unit (by default ten live ones): its row of Q, the filters it pools, and an icon."""
    pooling, images = pooling_weights(model), pixel_filters(model)
    lines, needed = strokes(optimal_stimuli(model)), weights_needed(pooling)
    if units is None:
        units = sorted(
            np.random.default_rng(0).permutation(live_units(pooling))[:UNITS_SHOWN].tolist()
        )

    figure = Figure(figsize=(12, 1.2 + 0.62 * len(units)), layout="constrained")
    grid = figure.subplots(len(units), 3, squeeze=False, width_ratios=[6, FILTERS_SHOWN, 1.2])
    for (raw, pooled, icon), unit in zip(grid, units, strict=True):
        weights = pooling[unit]
        _draw_weights(raw, weights, top=pooling[list(units)].max())
        raw.set_ylabel(f"unit {unit}", rotation=0, ha="right", va="center")
        strongest = np.argsort(-weights)[: min(needed[unit], FILTERS_SHOWN)]
        _draw_pooled(pooled, images[strongest], weights[strongest] / weights.max())
        draw_icons(icon, lines, weights[None], images.shape[1], 1, [False])
    titles = ["Weights $Q_{ki}$", "Strongest filters, with a bar for each weight", "Icon"]
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title)
    grid[-1, 0].tick_params(labelbottom=True)
    grid[-1, 0].set_xlabel("filter $i$")

    summary = summarise_pooling(model)
    figure.suptitle(
        f"Pooling in {model.name}. In the median live unit, {summary.weights_needed:g} of "
        f"{len(images)} weights hold 90% of the sum, and orientations spread by "
        f"{summary.spread:.0f}° ({summary.shuffled_spread:.0f}° if shuffled).",
        parse_math=False,
        fontsize="medium",
    )
    return figure


def plot_icons(model: EnergyModel) -> Figure:
    """Each live unit as one stroke for each filter, as bright as its weight, in order of number."""
    pooling, stimuli = pooling_weights(model), optimal_stimuli(model)
    live = live_units(pooling)
    columns = math.ceil(math.sqrt(1.6 * len(live)))
    rows = math.ceil(len(live) / columns)
    figure = Figure(figsize=(12, 0.4 + 11.9 * rows / columns), layout="constrained")
    axes, low = figure.subplots(), low_frequency_units(model)[live].tolist()
    draw_icons(axes, strokes(stimuli), pooling[live], stimuli.shape[1], columns, low)
    axes.set_title(
        f"The {len(live)} live units of {len(pooling)} in {model.name}; "
        f"{sum(low)} of low frequency are framed",
        parse_math=False,
    )
    return figure


def _draw_weights(axes: Axes, weights: np.ndarray, top: float) -> None:
    axes.vlines(np.arange(len(weights)), 0, weights, linewidth=1.2)
    axes.set(xlim=(-1, len(weights)), ylim=(0, 1.05 * top))
    axes.tick_params(labelbottom=False, labelsize="small")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_pooled(axes: Axes, images: np.ndarray, strengths: np.ndarray) -> None:
    show_tiles(axes, images, FILTERS_SHOWN)
    count, height, width = images.shape[:3]
    left = np.arange(count) * (width + 1) - 0.5
    axes.barh(1.08 * height, width * strengths, 0.1 * height, left, color="black")
    axes.set_ylim(1.15 * height, -0.5)


def draw_icons(
    axes: Axes, lines: Strokes, pooling: np.ndarray, size: int, columns: int, framed: Sequence[bool]
) -> None:
    half = 0.5 * lines.length * np.array([np.cos(lines.orientation), np.sin(lines.orientation)])
    ends = np.stack([lines.centre - half.T, lines.centre + half.T], axis=1).clip(0, size - 1) + 0.5
    places = (size + 1) * np.column_stack(np.divmod(np.arange(len(pooling)), columns))[:, ::-1]
    tiles = places[:, None] + size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    strengths = pooling / pooling.max(axis=1, keepdims=True)
    unit, line = np.nonzero(strengths > FAINTEST)
    segments = list(places[unit, None] + ends[line])
    axes.add_collection(PolyCollection(list(tiles), facecolors="0.25"))
    axes.add_collection(
        LineCollection(segments, colors="white", alpha=strengths[unit, line], linewidths=0.9)
    )
    frames = list(tiles[np.array(framed)])
    axes.add_collection(
        PolyCollection(frames, facecolors="none", edgecolors=LOW_COLOUR, linewidths=2.5)
    )
    right, bottom = tiles.max(axis=(0, 1))
    axes.set(xlim=(-1, right + 1), ylim=(bottom + 1, -1), aspect="equal")
    axes.set_axis_off()
