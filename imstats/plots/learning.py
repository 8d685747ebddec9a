"""Learning curves."""

from matplotlib.figure import Figure

from imstats.errors import require
from imstats.models.energy import EnergyModel


def plot_learning(*models: EnergyModel) -> Figure:
    """J_T and c against the step, in one column for each model."""
    require(models and all(m.history for m in models), "learning curves need trained models")
    figure = Figure(figsize=(1 + 3.7 * len(models), 5.5), layout="constrained")
    grid = figure.subplots(2, len(models), squeeze=False, sharex="col", height_ratios=[2, 1])
    for (upper, lower), model in zip(grid.T, models, strict=True):
        history = model.history
        for name in ("train", "holdout", "validation"):
            label = f"{name}: {history['final_objective'][name]:.3f}"
            upper.plot(history["step"], history["objective"][name], label=label)
        upper.legend(title="final $J_T$", loc="lower right")
        upper.set_title(f"{model.name}, ν = {history['settings']['nu']:g}", parse_math=False)
        lower.plot(history["step"], history["c"], color="black")
        lower.set_xlabel("step")
        lower.ticklabel_format(axis="y", useOffset=False)
    grid[0, 0].set_ylabel("objective $J_T$")
    grid[1, 0].set_ylabel("log-normaliser $c$")
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    return figure
