"""Section 3: the error against sample size, ν and dimension, and the coverage of intervals."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.stats import norm, wishart

import imstats

from . import planted, theory
from .planted import Gaussian, Laplacian, Planted
from .sizes import Size
from .store import Cell, Store

MLE = math.inf  # in place of a ν
GAUSSIAN_NUS = (1, 5, 10, MLE)
ICA_NUS = (0.01, 0.1, 1, 10, 100, MLE)
THEORY_NUS = tuple(10.0 ** np.arange(-2, 4.1, 0.25))
NUS_A_DIMENSION = tuple(np.arange(1, 61) / 20)
VALIDATION_COUNT = 100_000

# A tenth of a standard error adds under 1% to a squared error.
QUICK: dict[str, Any] = {
    "tolerance": 0.1,
    "dtype": torch.float32,
    "max_passes": 500,
    "errors": False,
}

Grid = dict[float, dict[int, Cell]]  # by ν, then by T_d or n


def label(nu: float) -> str:
    return "MLE" if nu == MLE else f"ν = {nu:g}"


def _fit(module: torch.nn.Module, truth: Planted, nu: float, first: int, **more: Any) -> list[Any]:
    method = {"method": imstats.MaximumLikelihood()} if nu == MLE else {"nu": nu}
    return imstats.fit_many(module, truth.data, seed=first, **QUICK | method | more)


def _fit_gaussians(
    problems: range, count: int, nu: float, **more: Any
) -> tuple[Planted, list[Any]]:
    truth = planted.gaussian_problems(problems, count)
    noise = imstats.GaussianNoise(torch.zeros(5), torch.eye(5))
    return truth, _fit(Gaussian(5), truth, nu, problems.start, noise=noise, **more)


def _fit_ica(truth: Planted, nu: float, first: int, **more: Any) -> list[Any]:
    more.setdefault("starts", {"weight": planted.whitening_start(truth.data)})
    return _fit(Laplacian(truth.data.shape[2]), truth, nu, first, **more)


def _outcomes(fits: list[Any], truth: Planted, errors: list[float]) -> Cell:
    return {
        "error": np.array(errors),
        "c_error": (np.array([fit.c for fit in fits]) - truth.c) ** 2,
        "converged": np.array([fit.converged for fit in fits], np.int8),
    }


def gaussian_cell(problems: range, count: int, nu: float) -> Cell:
    truth, fits = _fit_gaussians(problems, count, nu)
    errors, divergences, places = [], [], Gaussian(5).places
    for index, fit, precision, c in zip(problems, fits, truth.matrices, truth.c, strict=True):
        estimate = fit.parameters["entries"].numpy()[places]
        errors.append(np.square(np.tril(estimate - precision)).sum())
        # A validation set matters only through its second moments, whose law is Wishart's.
        law = wishart(VALIDATION_COUNT, np.linalg.inv(precision) / VALIDATION_COUNT)
        gap = c + 0.5 * np.sum((estimate - precision) * law.rvs(random_state=index))
        exact_c = 0.5 * np.linalg.slogdet(estimate / (2 * math.pi)).logabsdet
        divergences.append([gap - fit.c, gap - exact_c])
    return _outcomes(fits, truth, errors) | {"divergences": np.array(divergences)}


def _ica_outcomes(fits: list[Any], truth: Planted) -> Cell:
    estimates = [fit.parameters["weight"].numpy() for fit in fits]
    errors = list(map(planted.unmixing_error, estimates, truth.matrices))
    mean_squares = np.square(truth.matrices).sum(axis=2).mean(axis=1)
    return _outcomes(fits, truth, errors) | {"row_square": mean_squares}


def ica_cell(problems: range, count: int, nu: float) -> Cell:
    truth = planted.ica_problems(problems, count, 4)
    return _ica_outcomes(_fit_ica(truth, nu, problems.start), truth)


def dimension_cell(problems: range, count: int, dim: int, nu: float) -> Cell:
    """Both start from the MLE of a quarter of the data, which is cheap and near the right peak."""
    truth = planted.ica_problems(problems, count, dim, rotations=True)
    rough = _fit_ica(truth._replace(data=truth.data[:, : count // 4]), MLE, 0, tolerance=0.05 * dim)
    starts = {"weight": torch.stack([fit.parameters["weight"] for fit in rough])}
    fits = _fit_ica(
        truth, nu, problems.start, starts=starts, solver="precise", tolerance=0.015 * dim
    )
    return _ica_outcomes(fits, truth)


def coverage_cell(problems: range, model: str, count: int, nu: float) -> Cell:
    """Whether each 95% interval holds the truth, (problems, parameters), with c last.

    A fit that did not converge has no intervals, and misses.
    """
    if model == "Gaussian":
        truth, fits = _fit_gaussians(problems, count, nu, errors=True)
    else:
        truth = planted.ica_problems(problems, count, 4)
        fits = _fit_ica(truth, nu, problems.start, errors=True)
    covered: dict[str, list[np.ndarray]] = {"sandwich": [], "theorem_3": []}
    for fit, matrix, c in zip(fits, truth.matrices, truth.c, strict=True):
        estimate = fit.estimate.numpy()
        if model == "Gaussian":
            wanted, places = matrix[np.tril_indices(5)], np.arange(15)
        else:
            order, signs = planted.matched(estimate[:-1].reshape(4, 4), matrix)
            wanted, places = (signs * matrix).ravel(), np.arange(16).reshape(4, 4)[order].ravel()
        places = np.append(places, -1)
        misses = np.abs(estimate[places] - np.append(wanted, c))
        for name, rows in covered.items():
            errors = getattr(fit, name)
            spreads = errors.covariance.diagonal().sqrt().numpy()[places] if errors else 0
            rows.append(misses < norm.ppf(0.975) * spreads)
    return {name: np.array(rows, np.int8) for name, rows in covered.items()}


def gaussian(store: Store, size: Size) -> Grid:
    return {
        nu: {
            count: store.cell(
                f"Gaussian, {label(nu)}, T_d = {count}",
                size.problems,
                partial(gaussian_cell, count=count, nu=nu),
            )
            for count in size.gaussian_counts
        }
        for nu in GAUSSIAN_NUS
    }


def ica(store: Store, size: Size) -> Grid:
    return {
        nu: {
            count: store.cell(
                f"ICA, {label(nu)}, T_d = {count}",
                size.problems_at_nu_100 if nu == 100 else size.problems,
                partial(ica_cell, count=count, nu=nu),
            )
            for count in size.ica_counts
        }
        for nu in ICA_NUS
    }


def dimension(store: Store, size: Size) -> Grid:
    grid: Grid = {}
    problems = dict(zip(size.dims, size.dimension_problems, strict=True))
    for dim, nu in [*((dim, nu) for dim in size.dims for nu in (1, MLE)), *size.more_noise]:
        compute = partial(dimension_cell, count=size.dimension_count, dim=dim, nu=nu)
        name = f"dimension {dim}, {label(nu)}"
        grid.setdefault(nu, {})[dim] = store.cell(name, problems[dim], compute, max(1, 100 // dim))
    return grid


def coverage(store: Store, size: Size) -> dict[str, Cell]:
    counts = {"Gaussian": 10_000, "ICA": size.coverage_count}
    cases = {
        f"{model}, {label(nu)}, T_d = {count}": partial(
            coverage_cell, model=model, count=count, nu=nu
        )
        for model, count in counts.items()
        for nu in size.coverage_nus
    }
    return {
        name: store.cell(f"coverage, {name}", size.coverage_fits, compute)
        for name, compute in cases.items()
    }


def predictions(store: Store, size: Size) -> dict[int, Cell]:
    """Theorem 3 in each dimension, with a row for each of its `nu`."""

    def cell(dim: int, nus: list[float]) -> Cell:
        def compute(rows: range) -> Cell:
            return theory.nce_variances(dim, nus, size.theory_points) | {"nu": np.array(nus)}

        return store.cell(f"theory, dimension {dim}", len(nus), compute)

    wide = {dim: cell(dim, sorted({1, *(dim * r for r in NUS_A_DIMENSION)})) for dim in size.dims}
    return {4: cell(4, list(THEORY_NUS)), **wide}


def _at(prediction: Cell, nu: float) -> dict[str, float]:
    (row,) = np.flatnonzero(np.isclose(prediction["nu"], nu))[:1]
    return {key: values[row] for key, values in prediction.items()}


def variance_ratio(prediction: Cell, dim: int, nu: float) -> float:
    return _at(prediction, nu)["matrix"] / theory.mle_variance(dim)


def simulated_ratio(grid: Grid, dim: int, nu: float) -> float:
    return grid[nu][dim]["error"].mean() / grid[MLE][dim]["error"].mean()


def predicted_error(cell: Cell, nu: float, prediction: Cell) -> tuple[float, float]:
    """The mean squared error of all that an ICA cell estimates, and the mean of tr Σ."""
    scale = cell["row_square"].mean()
    if nu == MLE:
        return cell["error"].mean(), scale * theory.mle_variance(4)
    variance = _at(prediction, nu)
    return np.mean(cell["error"] + cell["c_error"]), scale * variance["matrix"] + variance["c"]
