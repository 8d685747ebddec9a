"""Time 500 ICA problems (n = 4, T_d = 8000, ν = 1) beside one scipy.optimize.minimize call each.

python scripts/benchmark_fits.py    # about 5 minutes

Both sides get the same data and start, and draw their own matched noise. Times are warm, and the
median of three rounds in which the sides take turns.
"""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from simulations.planted import Laplacian, ica_problems, unmixing_error, whitening_start

import imstats

PROBLEMS, COUNT, DIM, ROUNDS = 500, 8000, 4, 3
ROOT_2 = math.sqrt(2)
LABELS = np.repeat([1.0, -1.0], COUNT)


def plain_loss(theta: np.ndarray, u: np.ndarray, log_noise: np.ndarray) -> tuple[float, np.ndarray]:
    """−J_T and its gradient, as the formulas read."""
    s = u @ theta[:-1].reshape(DIM, DIM).T
    margins = LABELS * (theta[-1] - ROOT_2 * np.abs(s).sum(axis=1) - log_noise)
    slopes = -LABELS * expit(-margins) / COUNT
    gradient = -ROOT_2 * (np.sign(s) * slopes[:, None]).T @ u
    return np.logaddexp(0, -margins).sum() / COUNT, np.append(gradient, slopes.sum())


def quick_loss(theta: np.ndarray, u: np.ndarray, log_noise: np.ndarray) -> tuple[float, np.ndarray]:
    """The same, with points along the last axis and one exponential."""
    s = theta[:-1].reshape(DIM, DIM) @ u.T
    odds = np.exp(
        np.minimum(LABELS * (log_noise + ROOT_2 * np.abs(s).sum(axis=0) - theta[-1]), 700)
    )
    slopes = -LABELS * odds / (1 + odds) / COUNT
    gradient = -ROOT_2 * (np.sign(s) * slopes) @ u
    return np.log1p(odds).sum() / COUNT, np.append(gradient, slopes.sum())


def peer(data: torch.Tensor, loss: Callable[..., Any], **options: Any) -> list[np.ndarray]:
    rng, estimates = np.random.default_rng(0), []
    for x in data.numpy():
        factor = np.linalg.cholesky(np.cov(x.T))
        start = np.linalg.inv(factor)
        u = np.concatenate([x.T, factor @ rng.standard_normal(x.T.shape)], axis=1)
        log_det = np.log(start.diagonal()).sum()
        log_noise = (
            log_det - 0.5 * np.square(start @ u).sum(axis=0) - DIM / 2 * math.log(2 * math.pi)
        )
        theta = np.append(start, log_det - DIM / 2 * math.log(2))
        found = minimize(loss, theta, (np.asfortranarray(u.T), log_noise), jac=True, **options)
        estimates.append(found.x[:-1].reshape(DIM, DIM))
    return estimates


def ours(data: torch.Tensor, **options: Any) -> list[np.ndarray]:
    starts = {"weight": whitening_start(data)}
    fits = imstats.fit_many(Laplacian(DIM), data, nu=1, starts=starts, errors=False, **options)
    return [fit.parameters["weight"].numpy() for fit in fits]


SIDES: dict[str, Callable[[torch.Tensor], list[np.ndarray]]] = {
    "imstats, float32, tolerance 0.5": partial(ours, dtype=torch.float32, tolerance=0.5),
    "imstats, its defaults": ours,
    "SciPy, its defaults (BFGS), plain gradient": partial(peer, loss=plain_loss),
    "SciPy, L-BFGS-B, plain gradient": partial(peer, loss=plain_loss, method="L-BFGS-B"),
    "SciPy, L-BFGS-B, quick gradient": partial(peer, loss=quick_loss, method="L-BFGS-B"),
    "SciPy, BFGS, quick gradient, tol 0.004": partial(peer, loss=quick_loss, tol=0.004),
}


def main() -> None:
    truth = ica_problems(range(PROBLEMS), COUNT, DIM)
    times: dict[str, list[float]] = {name: [] for name in SIDES}
    errors = {}
    for side in SIDES.values():
        side(truth.data[:50])
    for _ in range(ROUNDS):
        for name, side in SIDES.items():
            started = time.perf_counter()
            estimates = side(truth.data)
            times[name].append(1000 * (time.perf_counter() - started) / PROBLEMS)
            errors[name] = np.log10(list(map(unmixing_error, estimates, truth.matrices)))
    first = statistics.median(next(iter(times.values())))
    for name, each in times.items():
        each_ms = statistics.median(each)
        print(
            f"{name:<44}{each_ms:6.1f} ms a problem {each_ms / first:5.1f}×   "
            f"median log10 error {np.median(errors[name]):.2f}, {sum(errors[name] > -0.5)} astray"
        )


if __name__ == "__main__":
    main()
