"""Small images, side by side."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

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
