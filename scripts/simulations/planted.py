"""The paper's Gaussian and ICA models (Eqs. 12 and 15), and problems with known answers."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import logsigmoid


class Gaussian(nn.Module):
    """ln p⁰ = −½ xᵀΛx. The parameters are the entries of Λ on and below its diagonal."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim
        rows, columns = np.tril_indices(dim)
        self.entries = nn.Parameter(torch.eye(dim)[rows, columns])
        places = np.zeros((dim, dim), int)
        places[rows, columns] = places[columns, rows] = range(len(rows))
        self.places = torch.from_numpy(places)

    def forward(self, x: Tensor) -> Tensor:
        return -0.5 * (self.entries[self.places] @ x.T * x.T).sum(dim=0)

    def log_z(self) -> Tensor:
        factor = torch.linalg.cholesky(self.entries[self.places])
        return self.dim / 2 * math.log(2 * math.pi) - factor.diagonal().log().sum()


class Laplacian(nn.Module):
    """ICA, ln p⁰ = Σ f(b_i x), with f(u) = −√2 |u|. Score matching takes tanh(ku) for sign(u)."""

    log_integral = math.log(2) / 2  # of exp f

    def __init__(self, dim: int, sharpness: float = 10) -> None:
        super().__init__()
        self.weight, self.sharpness = nn.Parameter(torch.eye(dim)), sharpness

    def forward(self, x: Tensor) -> Tensor:
        # With few dimensions, points along the last axis are several times faster.
        return x.new_full(x.shape[1:], -math.sqrt(2)) @ (self.weight @ x.T).abs()

    def log_z(self) -> Tensor:
        return len(self.weight) * self.log_integral - self.weight.slogdet().logabsdet

    def derivatives(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 21 and its divergence, for f′(u) = −a tanh(ku)."""
        height, sharpness = self.tanh_form()
        t = (sharpness * self.weight @ x.T).tanh()
        norms = self.weight.square().sum(dim=1)
        return (-height * self.weight.T @ t).T, height * sharpness * (norms @ (t * t) - norms.sum())

    def tanh_form(self) -> tuple[float, float]:
        return math.sqrt(2), self.sharpness

    @staticmethod
    def sources(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        first, second = rng.standard_exponential((2, *shape), np.float32)
        return (first - second) / math.sqrt(2)


class Logistic(Laplacian):
    """f(u) = −2 ln cosh(ku) with k = π / (2√3), which also gives sources of variance 1."""

    k = math.pi / (2 * math.sqrt(3))
    log_integral = math.log(2 / k)

    def forward(self, x: Tensor) -> Tensor:
        v = 2 * self.k * self.weight @ x.T
        return (v + 2 * logsigmoid(-v)).sum(dim=0) + len(v) * math.log(4)

    def tanh_form(self) -> tuple[float, float]:
        return 2 * self.k, self.k

    @staticmethod
    def sources(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.logistic(0, 0.5 / Logistic.k, shape).astype(np.float32)


class Planted(NamedTuple):
    """Problems along the first axis."""

    matrices: np.ndarray  # Λ, or B = A⁻¹
    c: np.ndarray
    data: Tensor


def _generators(problems: range, *keys: int) -> list[np.random.Generator]:
    return [np.random.default_rng([index, *keys]) for index in problems]


def orthogonal(rng: np.random.Generator, dim: int) -> np.ndarray:
    left, _, right = np.linalg.svd(rng.normal(size=(dim, dim)))
    return left @ right


def well_conditioned(rng: np.random.Generator, dim: int) -> np.ndarray:
    """Standard normal entries, given a condition number under 10."""
    while True:
        matrices = rng.normal(size=(dim * dim, dim, dim))
        for matrix in matrices[np.linalg.cond(matrices) < 10]:
            return matrix


def gaussian_problems(problems: range, count: int, dim: int = 5) -> Planted:
    """The covariances have eigenvalues that are uniform on [0.1, 0.9]."""
    roots = np.stack(
        [orthogonal(rng, dim) * rng.uniform(0.1, 0.9, dim) ** 0.5 for rng in _generators(problems)]
    )
    z = [rng.standard_normal((count, dim), np.float32) for rng in _generators(problems, count)]
    c = -np.linalg.slogdet(roots).logabsdet - dim / 2 * math.log(2 * math.pi)
    return Planted(np.linalg.inv(roots @ roots.mT), c, _mixed(z, roots))


def ica_problems(
    problems: range,
    count: int,
    dim: int,
    kind: type[Laplacian] = Laplacian,
    rotations: bool = False,
) -> Planted:
    """A problem has the same mixing matrix at every `count`, and independent data."""
    draw = orthogonal if rotations else well_conditioned
    mixings = np.stack([draw(rng, dim) for rng in _generators(problems)])
    sources = [kind.sources(rng, (count, dim)) for rng in _generators(problems, count)]
    c = -np.linalg.slogdet(mixings).logabsdet - dim * kind.log_integral
    return Planted(np.linalg.inv(mixings), c, _mixed(sources, mixings))


def _mixed(sources: list[np.ndarray], mixings: np.ndarray) -> Tensor:
    return torch.from_numpy(np.stack(sources)) @ torch.from_numpy(mixings).float().mT


def whitening_start(data: Tensor) -> Tensor:
    """A B that decorrelates the data, and knows nothing else of the answer."""
    return torch.linalg.cholesky(data.mT @ data / data.shape[1]).inverse()


def matched(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the rows of `estimate`, and then their signs, that bring it nearest `truth`."""
    products = truth @ estimate.T
    rows, order = linear_sum_assignment(np.abs(products), maximize=True)
    return order, np.sign(products[rows, order])[:, None]


def unmixing_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    order, signs = matched(estimate, truth)
    return np.square(signs * estimate[order] - truth).sum()
