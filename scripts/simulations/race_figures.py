"""Figs. 6 to 8."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from . import paper
from .race import PAPERS, TIMES, Race, trade_off
from .store import Cell
from .style import LOG_ERROR, legend, mark_paper, panels

COLOURS = {
    "MLE": "black",
    "NCE": "C3",
    "importance sampling": "C0",
    "conditional NCE": "C4",
    "score matching": "C1",
    "CD": "C2",
    "persistent CD": "C9",
}


def _final(cell: Cell) -> float:
    return np.median(np.log10(cell["error"]))


def _title(number: int, what: str, race: Race) -> str:
    problems = len(race["Laplacian"]["MLE"][PAPERS]["error"])
    return f"Fig. {number}. ICA, n = 10, $T_d$ = 8000: {what} of {problems} problems"


def _frame(panel: Axes, methods: dict[str, dict[str, Cell]], earliest: float) -> float:
    """Time runs from a share, `earliest`, of the quickest fit's. Returns the MLE's error."""
    mle = _final(methods["MLE"][PAPERS])
    panel.axhline(mle, color="black", linestyle="--", linewidth=1)
    ends = [cell["seconds"].mean() for cells in methods.values() for cell in cells.values()]
    limits = earliest * min(ends), 1.4 * max(ends)
    panel.set(xscale="log", xlabel="seconds a problem", ylabel=LOG_ERROR, xlim=limits)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter("")
    return mle


def _ends(panel: Axes, method: str, cells: dict[str, Cell], theirs: float | None) -> None:
    colour = COLOURS[method]
    points = {setting: (cell["seconds"].mean(), _final(cell)) for setting, cell in cells.items()}
    for setting, (time, height) in points.items():
        low, high = np.quantile(np.log10(cells[setting]["error"]), [0.1, 0.9])
        panel.vlines(time, low, high, color=colour, alpha=0.3)
        if method == "NCE" and setting in ("ν = 1", "ν = 10", "ν = 100", "ν = 1000"):
            place: dict[str, Any] = {"xytext": (4, -12), "textcoords": "offset points"}
            panel.annotate(setting, (time, height), color=colour, size=7, **place)
    if theirs is not None:
        time, height = points.pop(PAPERS)
        panel.plot(time, height, "s", color=colour)
        mark_paper(panel, [time], [theirs], colour)
    panel.plot(*np.reshape(list(points.values()), (-1, 2)).T, "o-", color=colour, label=method)


def at_convergence(race: Race) -> Figure:
    title = _title(6, "error at the end of a fit, median and 10–90%", race)
    figure, axes = panels(title, [f"{sources} sources" for sources in race])
    for panel, (sources, methods) in zip(axes, race.items(), strict=True):
        for method, cells in methods.items():
            if "CD" not in method:  # which has no end
                _ends(panel, method, cells, paper.RACE[sources].get(method))
        panel.plot([], [], "s", color="grey", label="ours, with the paper's settings and ν = 1")
        _frame(panel, methods, 0.7)
    legend(panel, figure, loc="outside lower center", ncols=7)
    return figure


def one_problem(race: Race) -> Figure:
    methods = race["Laplacian"]
    title = "Fig. 7. One problem with Laplacian sources: the error while each setting runs"
    figure, axes = panels(title, ["NCE", "contrastive divergence"])
    for panel, method in zip(axes, ("NCE", "CD"), strict=True):
        curves = {setting: np.log10(cell["curve"][0]) for setting, cell in methods[method].items()}
        for setting, curve in curves.items():
            running = 1.1 * methods[method][setting]["seconds"][0] > TIMES
            panel.plot(TIMES[running], curve[running], linewidth=1, label=setting)
        lowest = np.min(list(curves.values()), axis=0)
        panel.plot(TIMES, lowest, color="black", linewidth=3, alpha=0.4, label="trade-off curve")
        _frame(panel, methods | {"MLE": {PAPERS: _first(methods["MLE"][PAPERS])}}, 0.2)
        legend(panel, loc="upper right")
    return figure


def _first(cell: Cell) -> Cell:
    return {key: values[:1] for key, values in cell.items()}


def trade_offs(race: Race) -> Figure:
    title = _title(8, "the best setting at each time, median and quartiles", race)
    figure, axes = panels(title, [f"{sources} sources" for sources in race])
    for panel, (sources, methods) in zip(axes, race.items(), strict=True):
        for method, cells in methods.items():
            low, middle, high = trade_off(cells)
            panel.plot(TIMES, middle, color=COLOURS[method], label=method)
            if method in ("NCE", "CD"):
                panel.fill_between(TIMES, low, high, color=COLOURS[method], alpha=0.1, linewidth=0)
        mle = _frame(panel, methods, 0.4)
        panel.set_ylim(mle - 0.25, mle + 1.6)
        mark_paper(panel, [1.2 * panel.get_xlim()[0]], [paper.RACE[sources]["MLE"]], "black")
    legend(panel, figure, loc="outside lower center", ncols=8)
    return figure
