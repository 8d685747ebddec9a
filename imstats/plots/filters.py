"""The first layer (Fig. 11 of the paper)."""

import math

from matplotlib.figure import Figure

from imstats.analysis.receptive_fields import optimal_stimuli, pixel_filters
from imstats.models.energy import EnergyModel
from imstats.plots.tiles import show_tiles


def plot_filters(model: EnergyModel) -> Figure:
    """Each filter as weights on pixels, and as the image that drives it most, row by row."""
    panels = {"Filters": pixel_filters(model), "Optimal stimuli": optimal_stimuli(model)}
    count = len(panels["Filters"])
    columns = math.ceil(math.sqrt(1.6 * count))
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(12, 0.4 + 5.9 * rows / columns), layout="constrained")
    for axes, (title, images) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        show_tiles(axes, images, columns)
        axes.set_title(f"{title} of {model.name}", parse_math=False)
    return figure
