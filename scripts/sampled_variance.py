"""Fig. 5a's ratio when the matrix I of Theorem 3 is a mean over a sample, and is then inverted.

python scripts/sampled_variance.py    # about 5 minutes

Noise in a matrix of n² rows inflates its inverse, the more so the higher the dimension.
"""

import math

import numpy as np
import torch
from simulations import paper, theory
from simulations.planted import Laplacian

COUNTS = (80_000, 200_000)


def sampled_variance(dim: int, count: int) -> float:
    """tr Σ_B at ν = 1, from `count` data."""
    sources = torch.from_numpy(Laplacian.sources(np.random.default_rng(dim), (count, dim)))
    information = torch.zeros(dim**2 + 1, dim**2 + 1)
    for s in sources.split(4000):
        log_ratio = theory.log_ratio(dim, s.abs().sum(dim=1), s.square().sum(dim=1))
        slopes = (-math.sqrt(2) * s.sign()[:, :, None] * s[:, None]).flatten(1)
        weighted = (
            torch.column_stack([slopes, torch.ones(len(s))]).T * (-log_ratio).sigmoid().sqrt()
        )
        information.addmm_(weighted, weighted.T, alpha=1 / count)
    return information.inverse().diagonal()[:-1].sum().item()


if __name__ == "__main__":
    print("n, the paper, exact, from", *COUNTS)
    for dim, theirs in paper.RATIOS.items():
        exact = theory.nce_variances(dim, [1], 1_000_000)["matrix"][0]
        variances = exact, *(sampled_variance(dim, count) for count in COUNTS)
        print(dim, theirs, *(f"{v / theory.mle_variance(dim):.1f}" for v in variances), flush=True)
