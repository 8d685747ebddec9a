"""What the figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .experiments import MLE

NU_COLOURS = {0.01: "C5", 0.1: "C4", 1: "C0", 5: "C2", 10: "C3", 100: "C1", MLE: "black"}
LOG_ERROR = "log$_{10}$ squared error"


def panels(title: str, names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Two abreast."""
    rows = len(names) // 2
    figure = Figure(figsize=(11, 0.4 + 4 * rows), layout="constrained")
    figure.suptitle(title)
    axes = list(figure.subplots(rows, 2).flat)
    for letter, name, panel in zip("abcd", names, axes, strict=False):
        panel.set_title(f"({letter}) {name}", fontsize=11)
        panel.grid(alpha=0.3)
    return figure, axes


def mark_paper(axes: Axes, x: Any, y: Any, colour: str) -> None:
    style: dict[str, Any] = {"marker": "D", "markersize": 9, "fillstyle": "none", "linestyle": ""}
    axes.plot(list(x), list(y), color=colour, zorder=5, **style)
    if "the paper" not in axes.get_legend_handles_labels()[1]:
        axes.plot([], [], color="grey", label="the paper", **style)


def legend(axes: Axes, owner: Figure | None = None, **options: Any) -> None:
    """Of what `axes` shows, inside it or on the figure that is its `owner`."""
    entries = sorted(zip(*axes.get_legend_handles_labels(), strict=True), key=_is_paper)
    (owner or axes).legend(*zip(*entries, strict=True), fontsize=8, **options)


def _is_paper(entry: tuple[Any, str]) -> bool:
    return entry[1] == "the paper"


def band(axes: Axes, x: Any, values: np.ndarray, colour: str, **line: Any) -> None:
    """The median over the first axis, between the 10% and 90% quantiles."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=0)
    axes.plot(x, middle, color=colour, **line)
    axes.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
