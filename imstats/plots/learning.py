"""Learning curves."""

import math

from matplotlib.figure import Figure

from imstats.errors import require
from imstats.models.energy import EnergyModel


def plot_learning(*models: EnergyModel) -> Figure:
    """J_T, or on the ladder the gain, and c against the step, for three models abreast."""
    require(models and all(m.history for m in models), "learning curves need trained models")
    abreast, rows = min(3, len(models)), math.ceil(len(models) / 3)
    figure = Figure(figsize=(1 + 3.7 * abreast, 4.6 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, abreast, height_ratios=[2, 1] * rows)
    for index, model in enumerate(models):
        row, column = divmod(index, abreast)
        upper, lower = (figure.add_subplot(grid[2 * row + below, column]) for below in (0, 1))
        history = model.history
        key, title = ("gain", "gain") if "gain" in history else ("objective", "$J_T$")
        for name in ("train", "holdout", "validation"):
            label = f"{name}: {history[f'final_{key}'][name]:.3f}"
            upper.plot(history["step"], history[key][name], label=label)
        upper.legend(title=f"final {title}")
        upper.set_ylabel(f"{title} over the noise, in nats" if key == "gain" else "objective $J_T$")
        upper.set_title(f"{model.name}, ν = {history['settings']['nu']:g}", parse_math=False)
        lower.plot(history["step"], history["c"], color="black")
        lower.set_xlabel("step")
        lower.ticklabel_format(axis="y", useOffset=False)
        if column == 0:
            lower.set_ylabel("log-normaliser $c$")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.locator_params(axis="x", nbins=5)
    return figure
