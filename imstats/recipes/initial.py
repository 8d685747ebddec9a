"""Starting values for filters and pooling weights."""

from collections.abc import Iterable

import torch
from torch import Generator, Tensor

FEWEST_ITERATIONS, MOST_ITERATIONS = 30, 120
ITERATIONS_BY_STEP = 40  # over the dimensions
FASTICA_ROWS = 16_384
ROWS_PER_DIMENSION = 20  # few enough for each sample to have filters of its own


def random_filters(count: int, dim: int, sphere: bool, generator: Generator) -> Tensor:
    weight = torch.randn(count, dim, generator=generator, device=generator.device)
    return orthonormal(weight, sphere)


def orthonormal(weight: Tensor, sphere: bool) -> Tensor:
    """The nearest filters that are as orthogonal as their number allows, each of norm 1."""
    return _unit_rows(_orthogonalise(weight), sphere)


def fastica_filters(
    data: Tensor, count: int, sphere: bool, generator: Generator, bfloat16: bool, steps: int | None
) -> Tensor:
    """Filters of high kurtosis on white `data`, by FastICA's fixed-point rule (Hyvärinen 1999).

    FastICA finds at most one filter a dimension. Those beyond come from runs on small samples.
    Before a fit of few `steps` it stops sooner, for it would take longer than they do.
    """
    dim, dtype = data.shape[1], torch.bfloat16 if bfloat16 else data.dtype
    affordable = steps * ITERATIONS_BY_STEP // dim if steps else MOST_ITERATIONS
    iterations = min(MOST_ITERATIONS, max(FEWEST_ITERATIONS, affordable))

    def sample(count: int) -> Tensor:
        rows = torch.randint(len(data), (count,), generator=generator, device=data.device)
        return data.index_select(0, rows).to(dtype)

    banks = []
    for found in range(0, count, dim):
        start = random_filters(min(count - found, dim), dim, sphere, generator)
        # In the first run each iteration takes other rows, lest it settle on a few odd patches.
        fresh = (sample(FASTICA_ROWS) for _ in range(iterations))
        same = [sample(ROWS_PER_DIMENSION * dim)] * iterations if found else []
        banks.append(_fastica(start, same or fresh))
    return _unit_rows(torch.cat(banks), sphere)


def _fastica(weight: Tensor, batches: Iterable[Tensor]) -> Tensor:
    for x in batches:
        s = x @ weight.T.to(x.dtype)
        squares = s * s
        slope = 3 * squares.mean(dim=0, dtype=torch.float32)
        weight = _orthogonalise(((squares * s).T @ x).float() / len(x) - slope[:, None] * weight)
    return weight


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
