"""ICA in Rⁿ beside FastICA and Picard: seconds against the exact likelihood of validation patches.

    python scripts/benchmark_ica.py PATCHES    # made with --no-sphere

Every unmixing matrix is scored as a Laplacian model, in nats a patch above the white Gaussian. Each
row is first given its best scale on the training patches, for the peers fit other densities.
"""

import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from picard import picard
from sklearn.decomposition import FastICA

import imstats

Solver = Callable[[imstats.Patches], np.ndarray]


def gain(weight: np.ndarray, patches: imstats.Patches) -> float:
    weight = weight / (math.sqrt(2) * np.abs(patches.fit @ weight.T).mean(axis=0))[:, None]
    x, dim = patches.validation.astype(np.float64), len(weight)
    log_p = np.linalg.slogdet(weight)[1] - math.sqrt(2) * np.abs(x @ weight.T).sum(axis=1)
    return float((log_p + 0.5 * (x**2).sum(axis=1)).mean()) + dim / 2 * math.log(math.pi)


def fastica(iterations: int, patches: imstats.Patches) -> np.ndarray:
    return FastICA(whiten=False, max_iter=iterations, random_state=0).fit(patches.fit).components_


def by_picard(iterations: int, patches: imstats.Patches) -> np.ndarray:
    """Not held orthogonal, and with a fixed heavy-tailed density: its nearest to this model."""
    options = {"ortho": False, "extended": False, "whiten": False, "random_state": 0}
    return picard(patches.fit.T, max_iter=iterations, **options)[1]


def ours(steps: int, patches: imstats.Patches, noise: str = "uniform") -> np.ndarray:
    model = imstats.train_model("ica", patches, steps=steps, noise=noise, device="cpu").model
    return model.density.filters.weight.numpy(force=True)


SOLVERS: dict[str, Solver] = {
    **{f"FastICA, {n} iterations": partial(fastica, n) for n in (20, 60, 200)},
    **{f"Picard, {n} iterations": partial(by_picard, n) for n in (20, 60)},
    **{f"imstats, {n} steps": partial(ours, n) for n in (500, 2000, 8000)},
    **{f"imstats, adaptive, {n} steps": partial(ours, n, noise="adaptive") for n in (1000, 4000)},
}


def main(path: str) -> None:
    patches = imstats.load_patches(path)
    if patches.preprocessing.sphere:
        sys.exit("make the patches with --no-sphere")
    warnings.filterwarnings("ignore", ".*did not converge")
    print(f"{patches.fit.shape[1]} dimensions, {torch.get_num_threads()} threads")
    for name, solver in SOLVERS.items():
        started = time.perf_counter()
        weight = solver(patches)
        seconds = time.perf_counter() - started
        print(f"{name:<32}{seconds:6.1f} s {gain(weight, patches):7.2f} nats", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
