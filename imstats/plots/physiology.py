"""What a vision scientist measures next: Gabor fits, and tuning to gratings."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from imstats.analysis.colour import patterns
from imstats.analysis.gabors import GOOD_FIT, Gabors, fit_gabors, gabor_images
from imstats.analysis.gratings import FREQUENCIES, ORIENTATIONS, Tuning
from imstats.analysis.pooling import live_outputs, unit_tuning
from imstats.analysis.receptive_fields import pixel_filters
from imstats.models.energy import EnergyModel
from imstats.plots.tiles import show_tiles

EXAMPLES = 20


def plot_gabors(model: EnergyModel, fits: Gabors | None = None) -> Figure:
    """Filters beside their fits, from best to worst, and the parameters of the good fits."""
    images = patterns(pixel_filters(model))
    fits, side = fits or fit_gabors(images), images.shape[1]
    is_good = fits.r_squared > GOOD_FIT
    good = Gabors(*(values[is_good] for values in fits))
    figure = Figure(figsize=(12, 8.4), layout="constrained")
    grid = figure.add_gridspec(3, 3, height_ratios=[1, 2.1, 2.1])

    ranks = np.linspace(0, len(images) - 1, min(EXAMPLES, len(images))).round().astype(int)
    shown = np.argsort(-fits.r_squared)[ranks]
    pairs = np.concatenate([images[shown], gabor_images(fits, images.shape[1:])[shown]])
    examples = figure.add_subplot(grid[0, :])
    show_tiles(examples, pairs, len(shown))
    examples.set_title("Filters above their fits, evenly from the best to the worst")

    quality = figure.add_subplot(grid[1, 0])
    quality.hist(fits.r_squared.clip(min=0), bins=20, range=(0, 1))
    quality.axvline(GOOD_FIT, color="black", linestyle="--")
    quality.set(title="Goodness of fit", xlabel="$R^2$", ylabel="filters")
    _draw_positions(figure.add_subplot(grid[1, 1]), good, side)
    waves = figure.add_subplot(grid[1, 2])
    waves.scatter(good.orientation, good.frequency, s=10)
    waves.set(title="Orientation and frequency", xlabel="degrees from horizontal")
    waves.set(ylabel="cycles a pixel", xticks=range(0, 181, 45), ylim=(0, None))
    histograms = {
        "Bandwidth": (good.bandwidth.clip(max=3), 3, "octaves (3 or more in the last bin)"),
        "Orientation bandwidth": (good.orientation_bandwidth, 180, "degrees"),
        "Phase": (
            90 - np.abs(np.abs(good.phase) - 90),
            90,
            "degrees from a bar (0) to an edge (90)",
        ),
    }
    for column, (title, (values, top, unit)) in enumerate(histograms.items()):
        axes = figure.add_subplot(grid[2, column])
        axes.hist(values, bins=18, range=(0, top))
        axes.set(title=title, xlabel=unit, ylabel="good fits")
    figure.suptitle(
        f"Gabor fits for {model.name}: {is_good.mean():.0%} of filters have R² > {GOOD_FIT}, "
        f"and {fits.localised(side).mean():.0%} are localised too",
        parse_math=False,
    )
    return figure


def _draw_positions(axes: Axes, fits: Gabors, side: int) -> None:
    angle, centres = np.radians(fits.orientation), np.column_stack([fits.x, fits.y])
    half = side / 25 * np.column_stack([np.cos(angle), -np.sin(angle)])
    axes.add_collection(LineCollection(list(np.stack([centres - half, centres + half], axis=1))))
    axes.set(xlim=(-1.5, side + 0.5), ylim=(side + 0.5, -1.5), aspect="equal")
    axes.set(title="Position and orientation", xlabel="x, pixels", ylabel="y, pixels")


def plot_tuning(model: EnergyModel) -> Figure:
    """The live units' tuning to gratings and their F2/F0, beside the same with Q shuffled."""
    live = live_outputs(model)
    figure = Figure(figsize=(12, 7.2), layout="constrained")
    (angles, frequencies), (variances, modulations) = figure.subplots(2, 2)
    offsets = np.arange(-(len(ORIENTATIONS) // 2), len(ORIENTATIONS) // 2 + 1)
    for name, colour, shuffle in [("learned Q", "C0", False), ("shuffled Q", "C1", True)]:
        tuning = Tuning(*(values[live] for values in unit_tuning(model, shuffle)))
        around = (tuning.by_orientation.argmax(axis=1)[:, None] + offsets) % len(ORIENTATIONS)
        centred = np.take_along_axis(tuning.by_orientation, around, axis=1)
        _draw_band(angles, offsets * ORIENTATIONS[1], centred, name, colour)
        _draw_band(frequencies, FREQUENCIES, tuning.by_frequency, name, colour)
        for axes, values in [
            (variances, tuning.circular_variance),
            (modulations, tuning.modulation),
        ]:
            label = f"{name}: median {np.median(values):.2f}"
            axes.hist(
                values.clip(0, 1),
                bins=20,
                range=(0, 1),
                histtype="step",
                color=colour,
                lw=2,
                label=label,
            )
    angles.set(
        title="Orientation tuning", xlabel="degrees from the unit's best", xticks=range(-90, 91, 45)
    )
    frequencies.set(
        title="Frequency tuning", xlabel="cycles a pixel", xscale="log", xlim=(0.03, 0.5)
    )
    frequencies.set_xticks([0.05, 0.1, 0.2, 0.5], ["0.05", "0.1", "0.2", "0.5"])
    frequencies.xaxis.set_minor_locator(NullLocator())
    variances.set(
        title="Circular variance", xlabel="0: one orientation; 1: all alike", ylabel="units"
    )
    modulations.set(
        title="Phase modulation, F2/F0",
        xlabel="0: a quadrature pair; 1: one squared filter",
        ylabel="units",
    )
    for axes in figure.axes:
        axes.legend(fontsize="small")
    figure.suptitle(f"Responses of {model.name} to gratings", parse_math=False)
    return figure


def _draw_band(axes: Axes, x: np.ndarray, curves: np.ndarray, name: str, colour: str) -> None:
    low, median, high = np.quantile(curves, [0.1, 0.5, 0.9], axis=0)
    axes.plot(x, median, color=colour, label=f"{name}: median, and 10% to 90%")
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.set(ylabel="mean response over its peak", ylim=(0, 1.25))
