"""A mixture of angular Gaussians on the sphere, fitted by EM: the peer of benchmark_likelihood.py.

A component is the direction of N(0, Σ) in d dimensions. Over the uniform density, its own is
|Σ|^(−1/2) (xᵀΣ⁻¹x / xᵀx)^(−d/2) (Tyler 1987).
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

ITERATIONS = 14
ROWS_PER_COMPONENT = 2000  # in an iteration; the last takes all the rows
LEAST_SHARE = 0.02  # of a point, below which a component leaves it out
RIDGES, POWERS = (1, 10, 30, 100), (1, 0.95, 0.9, 0.8)
CHUNK_ROWS = 4096


def directions(x: Tensor) -> Tensor:
    """Points with Σx = 0 as unit vectors in one dimension fewer."""
    plane = torch.linalg.svd(torch.ones(1, x.shape[1])).Vh[1:]
    return torch.nn.functional.normalize(x @ plane.T)


@dataclass(frozen=True)
class Mixture:
    counts: Tensor  # (components,)
    variances: Tensor  # the eigenvalues of each scatter matrix, with mean 1, (components, d)
    axes: Tensor  # and its eigenvectors, in columns
    ridge: float = 30  # Σ is the scatter with this many points' worth of I,
    power: float = 1  # raised to this power

    def squares_and_scores(self, u: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """uᵀΣ⁻¹u, and ln(weight × density over the uniform one), each (count, components)."""
        variances = (self.variances + self.ridge / (self.counts[:, None] + 1)) ** self.power
        roots = (self.axes * variances.rsqrt()[:, None]).to(dtype)
        squares = torch.cat(
            [
                torch.stack([(rows @ root).float().norm(dim=1) ** 2 for root in roots], dim=1)
                for rows in u.to(dtype).split(CHUNK_ROWS)
            ]
        )
        heights = (self.counts / self.counts.sum()).log() - variances.log().sum(dim=1) / 2
        return squares, heights - u.shape[1] / 2 * squares.log()

    def gains(self, u: Tensor) -> Tensor:
        return self.squares_and_scores(u, torch.float32)[1].logsumexp(dim=1)

    def improved(self, u: Tensor, dtype: torch.dtype) -> "Mixture":
        """One iteration of EM, with one of Tyler's fixed-point steps as the M step."""
        counts, scatters = torch.zeros_like(self.counts), torch.zeros_like(self.axes)
        for rows in u.split(16 * CHUNK_ROWS):
            squares, scores = self.squares_and_scores(rows, dtype)
            shares = scores.softmax(dim=1)
            counts += shares.sum(dim=0)
            for k, share in enumerate(shares.T):
                own = share > LEAST_SHARE
                scaled = rows[own] * (share[own] / squares[own, k]).sqrt()[:, None]
                scatters[k].addmm_(scaled.T, scaled)
        variances, axes = torch.linalg.eigh(scatters)
        variances = variances.clamp(min=1e-12)
        variances /= variances.mean(dim=1, keepdim=True)
        return replace(self, counts=counts + 1e-6, variances=variances, axes=axes)

    def doubled(self, generator: Generator) -> "Mixture":
        """Each component as two, which stretch opposite halves of its axes."""
        stretch = (0.3 * torch.randn(self.variances.shape, generator=generator)).exp()
        variances = torch.cat([self.variances * stretch, self.variances / stretch])
        return replace(
            self, counts=self.counts.repeat(2), variances=variances, axes=self.axes.repeat(2, 1, 1)
        )

    def tuned(self, holdout: Tensor) -> "Mixture":
        trials = (replace(self, ridge=r, power=p) for r, p in itertools.product(RIDGES, POWERS))
        return max(trials, key=lambda mixture: mixture.gains(holdout).mean().item())


def growing_mixtures(u: Tensor, holdout: Tensor, dtype: torch.dtype) -> Iterator[Mixture]:
    """Fits with 2, 4, 8, … components, each with the shrinkage that suits the holdout."""
    generator, dim = torch.Generator().manual_seed(0), u.shape[1]
    mixture = Mixture(torch.tensor([float(len(u))]), torch.ones(1, dim), torch.eye(dim)[None])
    while True:
        mixture = mixture.doubled(generator)
        rows = ROWS_PER_COMPONENT * max(8, len(mixture.counts))
        for _ in range(ITERATIONS):
            batch = torch.randperm(len(u), generator=generator)[:rows]
            mixture = mixture.improved(u[batch], dtype)
        mixture = mixture.improved(u, dtype).tuned(holdout)
        yield mixture
