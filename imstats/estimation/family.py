"""A module as a function of its parameters α, for many problems at once."""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from imstats.models.energy import CHUNK_NUMBERS, EnergyModel

# How torch refuses a negative scale or an indefinite matrix, when a trial step goes too far.
UNDEFINED = (ValueError, torch.linalg.LinAlgError)


class _Caller(nn.Module):
    """`functional_call` runs only `forward`, and some estimators call other methods."""

    def __init__(self, model: EnergyModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[..., Any], *arguments: Tensor) -> Any:
        return work(self.model, *arguments)


class Family:
    """ln p⁰(x; α), where α is (problems, size) and x is (problems, count, dim).

    A module that `vmap` cannot trace, such as one that branches on its input, is called for one
    problem at a time once `vectorised` is False, and its slopes may then be taken `columnwise`.
    """

    def __init__(self, model: EnergyModel) -> None:
        self.model, self._caller = model, _Caller(model)
        self.learned = {
            name: value for name, value in model.density.named_parameters() if value.requires_grad
        }
        self.sizes = [value.numel() for value in self.learned.values()]
        self.size = sum(self.sizes)
        self.vectorised, self.columnwise = True, False

    def start(self) -> Tensor:
        """The module's own α, (size,)."""
        flat = [value.detach().flatten() for value in self.learned.values()]
        return torch.cat([self.model.c.new_empty(0), *flat])

    def unpack(self, alpha: Tensor) -> dict[str, Tensor]:
        parts = zip(self.learned.items(), alpha.split(self.sizes, dim=-1), strict=False)
        return {name: part.reshape(alpha.shape[:-1] + like.shape) for (name, like), part in parts}

    def model_at(self, alpha: Tensor) -> EnergyModel:
        """A copy of the model, with these parameters."""
        model = copy.deepcopy(self.model)
        for name, value in self.unpack(alpha).items():
            model.density.get_parameter(name).detach().copy_(value)
        return model

    def rows(self, width: int = 0) -> int:
        """How many points to hold at a time, over all problems, if each needs `width` numbers."""
        width = max(width, self.model.dim, math.isqrt(self.size), 4)
        return max(1, 2 * CHUNK_NUMBERS[self.model.c.is_cuda] // width)

    def _one(self, work: Callable[..., Any], alpha: Tensor, *arguments: Tensor) -> Any:
        values = {f"model.density.{name}": value for name, value in self.unpack(alpha).items()}
        return functional_call(self._caller, values, (work, *arguments))

    def mapped(self, work: Callable[..., Tensor], alpha: Tensor, *arguments: Tensor) -> Tensor:
        return vmap(partial(self._one, work))(alpha, *arguments)

    def each(self, work: Callable[..., Tensor], alpha: Tensor, *arguments: Tensor) -> Tensor:
        """`work(model, *arguments)` for each problem, with the model's parameters set to its α."""
        if self.vectorised and len(alpha) > 1:
            with suppress(RuntimeError):  # vmap hides a model's own error, and the loop shows it
                return self.mapped(work, alpha, *arguments)
        if not self.vectorised:
            arguments = tuple(values.contiguous() for values in arguments)
        return torch.stack([self._one(work, *own) for own in zip(alpha, *arguments, strict=True)])

    def log_density(self, alpha: Tensor, x: Tensor) -> Tensor:
        """ln p⁰, (problems, count)."""
        return self.each(EnergyModel.forward, alpha, x)

    @torch.enable_grad()
    def slopes(self, alpha: Tensor, x: Tensor) -> Tensor:
        """g = ∇ ln p_m in θ = (α, c) at each point, (problems, count, size + 1)."""
        slopes = alpha.new_ones(*x.shape[:2], self.size + 1)
        if self.size:
            slopes[..., :-1] = (self.by_parameter if self.columnwise else self.by_point)(alpha, x)
        # Where the model has no mass its slope may be undefined, and is given no weight.
        return slopes.nan_to_num_(0, 0, 0)

    def by_point(self, alpha: Tensor, x: Tensor) -> Tensor:
        """Each point is a problem, with its own copy of α. Without `vmap` that is very slow."""
        copies = alpha.detach().repeat_interleave(x.shape[1], dim=0).requires_grad_()
        total = self.log_density(copies, x.reshape(len(copies), 1, -1)).sum()
        return torch.autograd.grad(total, copies)[0].view(*x.shape[:2], -1)

    def by_parameter(self, alpha: Tensor, x: Tensor) -> Tensor:
        """Differentiate each entry of Σ u g in u, for a module whose gradient has a gradient."""
        alpha, u = alpha.detach().requires_grad_(), alpha.new_ones(x.shape[:2]).requires_grad_()
        total = (u * self.log_density(alpha, x)).sum()
        entries = torch.autograd.grad(total, alpha, create_graph=True)[0].sum(dim=0)
        columns = [torch.autograd.grad(entry, u, retain_graph=True)[0] for entry in entries]
        return torch.stack(columns, dim=2)
