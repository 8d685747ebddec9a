"""The second layer (Fig. 12 of the paper)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from imstats.analysis.pooling import orientation_spread, pooling_weights, weights_needed
from imstats.analysis.receptive_fields import Strokes, optimal_stimuli, pixel_filters, strokes
from imstats.models.energy import EnergyModel
from imstats.plots.tiles import show_tiles

UNITS_SHOWN = 10
FILTERS_SHOWN = 14


def plot_pooling(model: EnergyModel, units: Sequence[int] | None = None) -> Figure:
    """For each unit (by default ten at random): its row of Q, the filters it pools, and an icon."""
    pooling, images = pooling_weights(model), pixel_filters(model)
    lines, needed = strokes(optimal_stimuli(model)), weights_needed(pooling)
    rng = np.random.default_rng(0)
    if units is None:
        units = sorted(rng.permutation(len(pooling))[:UNITS_SHOWN].tolist())

    figure = Figure(figsize=(12, 1.2 + 0.62 * len(units)), layout="constrained")
    grid = figure.subplots(len(units), 3, squeeze=False, width_ratios=[6, FILTERS_SHOWN, 1.2])
    for (raw, pooled, icon), unit in zip(grid, units, strict=True):
        weights = pooling[unit]
        _draw_weights(raw, weights, top=pooling[list(units)].max())
        raw.set_ylabel(f"unit {unit}", rotation=0, ha="right", va="center")
        strongest = np.argsort(-weights)[: min(needed[unit], FILTERS_SHOWN)]
        _draw_pooled(pooled, images[strongest], weights[strongest] / weights.max())
        _draw_icon(icon, lines, weights / weights.max(), images.shape[1:])
    titles = ["Weights $Q_{ki}$", "Strongest filters, with a bar for each weight", "Icon"]
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title)
    grid[-1, 0].tick_params(labelbottom=True)
    grid[-1, 0].set_xlabel("filter $i$")

    spread, shuffled = (
        np.median(orientation_spread(q, lines.orientation))
        for q in (pooling, rng.permuted(pooling, axis=1))
    )
    figure.suptitle(
        f"Pooling in {model.name}. In the median unit, {np.median(needed):g} of {len(images)} "
        f"weights hold 90% of the sum, and orientations spread by {spread:.0f}° "
        f"({shuffled:.0f}° if shuffled).",
        parse_math=False,
        fontsize="medium",
    )
    return figure


def _draw_weights(axes: Axes, weights: np.ndarray, top: float) -> None:
    axes.vlines(np.arange(len(weights)), 0, weights, linewidth=1.2)
    axes.set(xlim=(-1, len(weights)), ylim=(0, 1.05 * top))
    axes.tick_params(labelbottom=False, labelsize="small")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_pooled(axes: Axes, images: np.ndarray, strengths: np.ndarray) -> None:
    show_tiles(axes, images, FILTERS_SHOWN)
    count, height, width = images.shape
    left = np.arange(count) * (width + 1) - 0.5
    axes.barh(1.08 * height, width * strengths, 0.1 * height, left, color="black")
    axes.set_ylim(1.15 * height, -0.5)


def _draw_icon(axes: Axes, lines: Strokes, strengths: np.ndarray, shape: Sequence[int]) -> None:
    half = 0.5 * lines.length * np.array([np.cos(lines.orientation), np.sin(lines.orientation)])
    ends = np.stack([lines.centre - half.T, lines.centre + half.T], axis=1)
    axes.add_collection(LineCollection(list(ends), colors="white", alpha=strengths, linewidths=1.2))
    axes.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5), xticks=[], yticks=[])
    axes.set(aspect="equal", facecolor="0.25")
