"""The simulations' results as tables, beside the paper's."""

import numpy as np

from imstats.recipes.tables import Table

from . import paper
from .experiments import MLE, Grid, label, predicted_error, simulated_ratio, variance_ratio
from .race import PAPERS, TIMES, Race, trade_off
from .store import Cell

RACE_SECONDS = (0.03, 0.05, 0.1, 0.2, 0.5)


def medians(model: str, grid: Grid) -> Table:
    counts = list(grid[1])
    rows = [["", *map(str, counts), "slope"]]
    for key, name in ("error", "matrix"), ("c_error", "c"):
        for nu, cells in grid.items():
            ours = np.log10([np.median(cell[key]) for cell in cells.values()])
            theirs = paper.MEDIANS[model][key].get(nu, {})
            texts = [
                f"{value:.2f}" + (f" ({theirs[count]:.2f})" if count in theirs else "")
                for count, value in zip(counts, ours, strict=True)
            ]
            slope = np.polyfit(np.log10(counts[-4:]), ours[-4:], 1)[0]
            rows.append([f"{name}, {label(nu)}", *texts, f"{slope:.2f}"])
    return Table(
        f"{model}: median log10 squared error by T_d (the paper's); slope of the last four",
        rows,
    )


def means(grid: Grid, theory: Cell) -> Table:
    rows = [["", *map(str, grid[1])]]
    for nu, cells in grid.items():
        pairs = {count: predicted_error(cell, nu, theory) for count, cell in cells.items()}
        rows.append([label(nu), *(f"{n * mean / trace:.2f}" for n, (mean, trace) in pairs.items())])
    return Table("ICA: mean squared error over tr Σ / T_d, by T_d", rows)


def ratios(grid: Grid, theory: dict[int, Cell]) -> Table:
    rows = [["n", "ν", "problems", "Theorem 3", "simulated"]]
    for nu, cells in grid.items():
        for dim, cell in cells.items() if nu != MLE else ():
            pairs = (
                (variance_ratio(theory[dim], dim, nu), paper.RATIOS[dim]),
                (simulated_ratio(grid, dim, nu), paper.SIMULATED_RATIOS[dim]),
            )
            texts = (f"{ours:.1f}" + f" ({theirs:.1f})" * (nu == 1) for ours, theirs in pairs)
            rows.append([str(dim), f"{nu:g}", str(len(cell["error"])), *texts])
    return Table("Orthogonal ICA: the variance of NCE over that of the MLE (the paper's)", rows)


def coverage(cells: dict[str, Cell]) -> Table:
    rows = [["", "fits", "mean", "lowest", "highest", "c"]]
    for name, cell in cells.items():
        for kind, covered in cell.items():
            shares = covered.mean(axis=0)
            values = shares.mean(), shares.min(), shares.max(), shares[-1]
            rows.append([f"{name}, {kind}", str(len(covered)), *(f"{v:.1%}" for v in values)])
    return Table("How often the 95% interval of a parameter holds the truth", rows)


def standings(sources: str, race: Race) -> Table:
    rows = [["", *(f"{seconds} s" for seconds in RACE_SECONDS), "at the end"]]
    for method, cells in race[sources].items():
        middle = trade_off(cells)[1]
        values = *middle[np.searchsorted(TIMES, RACE_SECONDS)], middle[-1]
        rows.append([method, *(f"{value:.2f}" for value in values)])
    for method, theirs in paper.RACE[sources].items():
        ours = np.log10(np.median(race[sources][method][PAPERS]["error"]))
        rows.append(
            [f"{method}, {PAPERS}", *[""] * len(RACE_SECONDS), f"{ours:.2f} ({theirs:.2f})"]
        )
    return Table(f"{sources} sources: median log10 squared error by time (the paper's)", rows)
