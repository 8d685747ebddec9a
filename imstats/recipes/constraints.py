"""What keeps a spline's input inside its interval while the filters are learned."""

from collections.abc import Callable

import torch
from torch import Tensor


def unit_power(weight: Tensor, data: Tensor) -> Callable[[], None]:
    """Scale the filters as a whole to max_i E(w_iᵀx)² = 1 (Eq. 26), now and at each later call."""
    moments = data.T @ data / len(data)

    @torch.no_grad()
    def rescale() -> None:
        weight.mul_(((weight @ moments) * weight).sum(dim=1).max().rsqrt())

    rescale()
    return rescale
