"""Starting values for filters and pooling weights."""

import torch
from torch import Generator, Tensor

FASTICA_ITERATIONS = 120
FASTICA_ROWS = 16_384


def random_filters(count: int, dim: int, sphere: bool, generator: Generator) -> Tensor:
    weight = torch.randn(count, dim, generator=generator, device=generator.device)
    return orthonormal(weight, sphere)


def orthonormal(weight: Tensor, sphere: bool) -> Tensor:
    """The nearest filters that are as orthogonal as their number allows, each of norm 1."""
    return _unit_rows(_orthogonalise(weight), sphere)


def fastica_filters(
    data: Tensor, count: int, sphere: bool, generator: Generator, bfloat16: bool
) -> Tensor:
    """Filters of high kurtosis on white `data`, by FastICA's fixed-point rule (Hyvärinen 1999).

    Each iteration takes other rows, so that the filters cannot settle on a few odd patches.
    FastICA finds at most one filter a dimension, and any beyond that are random.
    """
    dim = data.shape[1]
    weight = random_filters(min(count, dim), dim, sphere, generator)
    dtype = torch.bfloat16 if bfloat16 else data.dtype
    for _ in range(FASTICA_ITERATIONS):
        rows = torch.randint(len(data), (FASTICA_ROWS,), generator=generator, device=data.device)
        x = data.index_select(0, rows).to(dtype)
        s = x @ weight.T.to(dtype)
        squares = s * s
        slope = 3 * squares.mean(dim=0, dtype=torch.float32)
        weight = _orthogonalise(((squares * s).T @ x).float() / len(x) - slope[:, None] * weight)
    extra = random_filters(count - len(weight), dim, sphere, generator)
    return torch.cat([_unit_rows(weight, sphere), extra])


def neighbour_pooling(
    responses: Tensor, units: int, neighbours: int, generator: Generator
) -> Tensor:
    """Q with rows that sum to about 1: unit k pools the filters most often active with filter k."""
    filters = responses.shape[1]
    together = torch.atleast_2d(responses.abs().T.corrcoef())
    centres = torch.arange(units, device=responses.device) % filters
    nearest = together[centres].topk(min(neighbours, filters)).indices
    # No weight starts at 0, where the gradient of √Q vanishes.
    weight = torch.rand(units, filters, generator=generator, device=generator.device)
    weight *= 0.02 / filters
    return weight.scatter_(1, nearest, 1 / nearest.shape[1])


def _orthogonalise(weight: Tensor) -> Tensor:
    left, _, right = torch.linalg.svd(weight, full_matrices=False)
    return left @ right


def _unit_rows(weight: Tensor, sphere: bool) -> Tensor:
    if sphere:  # its points have no part along (1, …, 1), so that part of a filter does nothing
        weight = weight - weight.mean(dim=1, keepdim=True)
    return weight / weight.norm(dim=1, keepdim=True)
