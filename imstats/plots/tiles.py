"""Small images, side by side."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

GREY = colormaps["gray"].with_extremes(bad="white")


def mosaic(images: np.ndarray, columns: int) -> np.ndarray:
    """Tile grey or colour images with NaN gaps, each scaled to ±1 so that 0 is mid-grey."""
    channels = images.shape[3:]
    peaks = np.abs(images).max(axis=tuple(range(1, images.ndim)), keepdims=True)
    scaled = images / np.where(peaks > 0, peaks, 1)
    gaps = [(0, -len(images) % columns), (0, 1), (0, 1), (0, 0)][: images.ndim]
    padded = np.pad(scaled, gaps, constant_values=np.nan)
    rows = padded.reshape(-1, columns, *padded.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, columns * padded.shape[2], *channels)[:-1, :-1]


def show_tiles(axes: Axes, images: np.ndarray, columns: int) -> None:
    tiles = mosaic(images, columns)
    if tiles.ndim == 3:
        axes.imshow(np.nan_to_num((tiles + 1) / 2, nan=1), interpolation="none")
    else:
        axes.imshow(tiles, cmap=GREY, vmin=-1, vmax=1, interpolation="none")
    axes.set_axis_off()


def show_bars(axes: Axes, lengths: np.ndarray, shape: tuple[int, ...], columns: int) -> None:
    """A bar along the foot of each tile, as long as the tile for a length of 1."""
    height, width = shape
    row, column = np.divmod(np.arange(len(lengths)), columns)
    foot, left = row * (height + 1) + height - 0.1, column * (width + 1) - 0.5
    axes.barh(foot, width * lengths, 0.6, left, color="black")
    axes.set_ylim(foot[-1] + 0.5, -0.5)


def plot_patches(panels: Mapping[str, np.ndarray]) -> Figure:
    """A square of tiles for each titled stack of grey or colour images, three abreast."""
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
