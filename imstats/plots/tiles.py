"""Small images, side by side."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

GREY = colormaps["gray"].with_extremes(bad="white")


def mosaic(images: np.ndarray, columns: int) -> np.ndarray:
    """Tile (count, height, width) with NaN gaps, each image scaled to ±1 so that 0 is mid-grey."""
    peaks = np.abs(images).max(axis=(1, 2), keepdims=True)
    scaled = images / np.where(peaks > 0, peaks, 1)
    padded = np.pad(scaled, [(0, -len(images) % columns), (0, 1), (0, 1)], constant_values=np.nan)
    _, height, width = padded.shape
    rows = padded.reshape(-1, columns, height, width).swapaxes(1, 2)
    return rows.reshape(-1, columns * width)[:-1, :-1]


def show_tiles(axes: Axes, images: np.ndarray, columns: int) -> None:
    axes.imshow(mosaic(images, columns), cmap=GREY, vmin=-1, vmax=1, interpolation="none")
    axes.set_axis_off()


def show_bars(axes: Axes, lengths: np.ndarray, shape: tuple[int, ...], columns: int) -> None:
    """A bar along the foot of each tile, as long as the tile for a length of 1."""
    height, width = shape
    row, column = np.divmod(np.arange(len(lengths)), columns)
    foot, left = row * (height + 1) + height - 0.1, column * (width + 1) - 0.5
    axes.barh(foot, width * lengths, 0.6, left, color="black")
    axes.set_ylim(foot[-1] + 0.5, -0.5)


def plot_patches(panels: Mapping[str, np.ndarray]) -> Figure:
    """A square of tiles for each titled stack of images, (count, height, width), three abreast."""
    abreast = min(3, len(panels))
    rows, side = math.ceil(len(panels) / abreast), 4 if len(panels) > 1 else 7
    figure = Figure(figsize=(side * abreast, (side + 0.3) * rows), layout="constrained")
    for index, (title, images) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, abreast, index + 1)
        show_tiles(axes, images, math.ceil(math.sqrt(len(images))))
        axes.set_title(title, parse_math=False)
    return figure


def plot_ranked(panels: Mapping[str, np.ndarray]) -> Figure:
    """A row of tiles for each titled stack of images, which run from most to least likely."""
    count = max(map(len, panels.values()))
    figure = Figure(figsize=(12, 0.4 + (0.35 + 11.9 / count) * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False)[:, 0]
    for axes, (title, images) in zip(grid, panels.items(), strict=True):
        show_tiles(axes, images, count)
        axes.set_title(title, loc="left", parse_math=False)
    figure.supxlabel("most likely  →  least likely", fontsize="medium")
    return figure
