"""An image beside the log-density of its patches."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from imstats.analysis.scanning import Scan

MAX_PIXELS_A_SIDE = 1500  # more than a panel can show


def plot_scan(scan: Scan) -> Figure:
    """The image, and the map on the same pixels. Grey in the map is masked."""
    height, width = scan.image.shape
    skip = max(1, max(height, width) // MAX_PIXELS_A_SIDE)
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    grey, values = scan.image[::skip, ::skip], scan.log_density[::skip, ::skip]
    scored, seen = values[np.isfinite(values)], np.isfinite(grey)
    dark, bright = np.quantile(grey[seen], [0.005, 0.995]) if seen.any() else (0, 1)
    low, high = np.quantile(scored, [0.01, 0.99]) if scored.size else (0, 1)

    figure = Figure(figsize=(12, 0.8 + 5.1 * min(height / width, 1.6)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.imshow(grey, cmap="gray", vmin=dark, vmax=bright, extent=extent)
    colours = colormaps["viridis"].with_extremes(bad="0.85")
    drawn = right.imshow(values, cmap=colours, vmin=low, vmax=high, extent=extent)
    figure.colorbar(
        drawn, cax=right.inset_axes((1.03, 0, 0.04, 1)), extend="both", label="nats above the noise"
    )
    left.set_title("Image")
    right.set_title("Log-density of the patch at each pixel; grey is masked")
    return figure
