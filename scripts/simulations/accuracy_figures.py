"""Figs. 1 to 5."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import paper
from .experiments import MLE, Grid, label, predicted_error, simulated_ratio, variance_ratio
from .store import Cell
from .style import LOG_ERROR, NU_COLOURS, band, legend, mark_paper, panels
from .theory import mle_variance


def _problems(grid: Grid) -> str:
    counts = {nu: len(next(iter(cells.values()))["error"]) for nu, cells in grid.items()}
    fewer = [f", {count} for {label(nu)}" for nu, count in counts.items() if count != counts[1]]
    return f"{counts[1]} problems{''.join(fewer)}"


def consistency(number: int, model: str, matrix: str, grid: Grid) -> Figure:
    title = f"Fig. {number}. {model}: median and 10–90% of {_problems(grid)}"
    figure, axes = panels(title, [matrix, "log-normaliser c"])
    for panel, key in zip(axes, ("error", "c_error"), strict=True):
        for nu, cells in grid.items():
            if (nu, key) != (MLE, "c_error"):
                errors = np.log10([cell[key] + 1e-12 for cell in cells.values()]).T
                band(panel, list(cells), errors, NU_COLOURS[nu], marker=".", label=label(nu))
        for nu, values in paper.MEDIANS[model][key].items():
            mark_paper(panel, values, values.values(), NU_COLOURS[nu])
        panel.set(xscale="log", xlabel="sample size $T_d$", ylabel=LOG_ERROR)
        legend(panel, loc="lower left")
    return figure


def divergences(grid: Grid) -> Figure:
    title = f"Fig. 2. Gaussian: KL divergence on 100,000 new points, {_problems(grid)}"
    figure, axes = panels(title, ["normalised by ĉ", "normalised exactly"])
    for column, panel in enumerate(axes):
        for shift, nu in zip((-0.25, 0, 0.25), (MLE, 10, 1), strict=True):
            values = [cell["divergences"][:, column] for cell in grid[nu].values()]
            _boxes(panel, np.arange(len(values)) + shift, values, 0.2, nu)
            if column:
                mark_paper(panel, [shift], [paper.DIVERGENCES[nu]], NU_COLOURS[nu])
        panel.set_xticks(range(len(grid[1])), [f"{count:,}" for count in grid[1]])
        panel.set(xlabel="sample size $T_d$", ylabel="nats")
        legend(panel)
    return figure


def _boxes(
    panel: Axes, places: np.ndarray, values: list[np.ndarray], width: float, nu: float
) -> None:
    parts = panel.boxplot(
        values,
        positions=places,
        widths=width,
        showfliers=False,
        manage_ticks=False,
        label=label(nu),
    )
    for lines in parts.values():
        for line in lines:
            line.set_color(NU_COLOURS[nu])


def asymptotics(grid: Grid, theory: Cell) -> Figure:
    names = [
        "mean error (points) and tr Σ / $T_d$ (lines)",
        "asymptotic variance",
        "the cost of not knowing Z, the same for every B",
        "the effect of the noise",
    ]
    figure, (errors, variances, cost, noise) = panels(
        f"Fig. 4. ICA, means of {_problems(grid)}", names
    )
    for nu in (0.1, 1, 100, MLE):
        cells, colour = grid[nu], NU_COLOURS[nu]
        simulated, predicted = np.log10([predicted_error(c, nu, theory) for c in cells.values()]).T
        errors.plot(list(cells), simulated, "o", color=colour, label=label(nu))
        errors.plot(list(cells), predicted - np.log10(list(cells)), color=colour)
    errors.set(xscale="log", xlabel="sample size $T_d$", ylabel="log$_{10}$ mean squared error")

    nus, scale = theory["nu"], next(iter(grid[1].values()))["row_square"].mean()
    matrix, mle = scale * theory["matrix"], scale * mle_variance(4)
    variances.plot(nus, np.log10(matrix + theory["c"]), color="C0", label="NCE, B and c")
    noise.plot(nus, np.log10((1 + 1 / nus) * mle), color="C2", label="NCE with $p_n = p_d$, B")
    read = {nu: value for nu, value in paper.LOG_VARIANCES.items() if nu != MLE}
    for panel in variances, noise:
        panel.plot(nus, np.log10(matrix), color="C3", label="NCE with Gaussian noise, B")
        panel.axhline(np.log10(mle), color="black", label="MLE")
        mark_paper(panel, read, read.values(), "C3")
        mark_paper(panel, [nus[-1]], [paper.LOG_VARIANCES[MLE]], "black")
        panel.set(xscale="log", xlabel="ν", ylabel="log$_{10}$ tr Σ")
    cost.plot(nus, theory["matrix"] / theory["normalised"], color="C0", label="Theorem 3")
    mark_paper(cost, paper.COSTS, paper.COSTS.values(), "C0")
    cost.set(xscale="log", xlabel="ν", ylabel="variance of B, unnormalised / normalised")
    for panel in errors, variances, cost, noise:
        legend(panel)
    return figure


def dimension(grid: Grid, theory: dict[int, Cell], count: int) -> Figure:
    problems = sorted({len(cell["error"]) for cell in grid[1].values()})
    span = f"{problems[0]} to {problems[-1]}" if len(problems) > 1 else problems[0]
    names = ["variance at ν = 1", "its ratio to the MLE's", "more noise", "the same, closer"]
    figure, (variances, ratios, *more) = panels(
        f"Fig. 5. Orthogonal ICA, $T_d$ = {count:,}, {span} problems in each dimension", names
    )
    dims = list(grid[1])
    exact = np.array([variance_ratio(theory[dim], dim, 1) for dim in dims])
    mle = np.array([mle_variance(dim) for dim in dims])
    for nu, predicted in (1, exact * mle), (MLE, mle):
        variances.plot(
            dims, np.log10(predicted), color=NU_COLOURS[nu], label=f"{label(nu)}, theory"
        )
        mark_paper(variances, paper.SIMULATED[nu], paper.SIMULATED[nu].values(), NU_COLOURS[nu])
        for dim, cell in grid[nu].items():
            values = np.log10(count * cell["error"])
            variances.plot([dim] * len(values), values, ".", color=NU_COLOURS[nu])
    variances.plot([], [], ".", color="grey", label="simulated")
    variances.set(xlabel="dimension n", ylabel="log$_{10}$ ($T_d$ × squared error)")

    ratios.plot(dims, exact, color="C0", label="Theorem 3")
    ratios.plot(
        dims, [simulated_ratio(grid, dim, 1) for dim in dims], "o", color="C0", label="simulated"
    )
    mark_paper(ratios, paper.RATIOS, paper.SIMULATED_RATIOS.values(), "C0")
    ratios.plot(
        *zip(*paper.RATIOS.items(), strict=True), "x:", color="grey", label="the paper's theory"
    )
    ratios.set(xlabel="dimension n", ylabel="NCE / MLE")

    for panel, top in zip(more, (None, 4.2), strict=True):
        for index, dim in enumerate(dims):
            cell, colour = theory[dim], f"C{index}"
            panel.plot(
                cell["nu"] / dim, cell["matrix"] / mle[index], color=colour, label=f"n = {dim}"
            )
            for nu in (nu for nu in grid if nu != MLE and dim in grid[nu]):
                panel.plot(nu / dim, simulated_ratio(grid, dim, nu), "o", color=colour)
        panel.plot([], [], "o", color="grey", label="simulated")
        panel.fill_between([0.5, 1], 2, 4, color="grey", alpha=0.2, label="the paper's range")
        panel.set(xlabel="ν / n", ylabel="NCE / MLE", ylim=(1, top))
    for panel in variances, ratios, *more:
        legend(panel)
    return figure
