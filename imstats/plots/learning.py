"""Learning curves."""

import math

from matplotlib.figure import Figure

from imstats.errors import require
from imstats.models.energy import EnergyModel


def plot_learning(*models: EnergyModel) -> Figure:
    """J_T and c against the step, for three models abreast."""
    require(models and all(m.history for m in models), "learning curves need trained models")
    abreast, rows = min(3, len(models)), math.ceil(len(models) / 3)
    figure = Figure(figsize=(1 + 3.7 * abreast, 4.6 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, abreast, height_ratios=[2, 1] * rows)
    for index, model in enumerate(models):
        row, column = divmod(index, abreast)
        upper, lower = (figure.add_subplot(grid[2 * row + below, column]) for below in (0, 1))
        history = model.history
        for name in ("train", "holdout", "validation"):
            label = f"{name}: {history['final_objective'][name]:.3f}"
            upper.plot(history["step"], history["objective"][name], label=label)
        upper.legend(title="final $J_T$", loc="lower right")
        upper.set_title(f"{model.name}, ν = {history['settings']['nu']:g}", parse_math=False)
        lower.plot(history["step"], history["c"], color="black")
        lower.set_xlabel("step")
        lower.ticklabel_format(axis="y", useOffset=False)
        if column == 0:
            upper.set_ylabel("objective $J_T$")
            lower.set_ylabel("log-normaliser $c$")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure
