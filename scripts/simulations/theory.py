"""Theorem 3 for ICA with Laplacian sources and matched Gaussian noise (appendix B.1).

Write the estimate as (1 + E) B. The law of E does not depend on B, and by symmetry I falls into a
2×2 block for each pair (E_ij, E_ji) and one block for the diagonal of E with c. So four means give
Σ in any dimension, and the variance of B is that of an orthogonal one times |B|² / n.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from .planted import Laplacian
from .store import Cell

CHUNK = 20_000


def mle_variance(dim: int) -> float:
    """The trace of the inverse Fisher information, for an orthogonal B."""
    return dim + dim * (dim - 1) * 2 / 3


def log_ratio(dim: int, sizes: Any, squares: Any) -> Any:
    """ln(p_d / p_n), from Σ |s| and Σ s²."""
    return squares / 2 - math.sqrt(2) * sizes + dim / 2 * math.log(math.pi)


def nce_variances(dim: int, nus: Sequence[float], points: int) -> Cell:
    """For each ν and an orthogonal B: tr Σ_B, the variance of ĉ, and tr Σ if Z were known."""
    rng, sums = np.random.default_rng(dim), []
    for _ in range(points // CHUNK):
        s = Laplacian.sources(rng, (CHUNK, dim))
        sums.append([np.abs(s).sum(axis=1, dtype=float), np.square(s).sum(axis=1, dtype=float)])
    sizes, squares = np.concatenate(sums, axis=1)
    logits = -log_ratio(dim, sizes, squares)
    # g_ij = f′(s_i) s_j. These are g_ij², g_ij g_ji, g_ii and 1, averaged over i and j.
    products = np.stack(
        [
            2 * squares / dim,
            2 * (sizes**2 - squares) / dim / (dim - 1),
            -math.sqrt(2) * sizes / dim,
            np.ones_like(sizes),
        ]
    )
    rows = [
        _variances(dim, nu, *products @ expit(math.log(nu) + logits) / len(sizes)) for nu in nus
    ]
    return dict(zip(("matrix", "c", "normalised"), np.array(rows).T, strict=True))


def _variances(
    dim: int, nu: float, own: float, cross: float, slope: float, mass: float
) -> tuple[float, float, float]:
    def theorem_3(information: np.ndarray, mean: np.ndarray) -> np.ndarray:
        inverse = np.linalg.inv(information)
        return np.diag(inverse) - (1 + 1 / nu) * (inverse @ mean) ** 2

    pairs = dim * (dim - 1) * own / (own**2 - cross**2)
    block = np.full((dim + 1, dim + 1), slope)
    block[:-1, :-1], block[-1, -1] = cross + (own - cross) * np.eye(dim), mass
    free = theorem_3(block, block[-1])
    tie = np.column_stack([np.eye(dim), np.ones(dim)])  # ln |det B| has a slope of 1 in each E_ii
    tied = theorem_3(tie @ block @ tie.T, tie @ block[-1])
    return pairs + free[:-1].sum(), free[-1], pairs + tied.sum()
