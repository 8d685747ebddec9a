"""An estimator's objective and its gradient, for many problems, in bounded memory."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from imstats.estimation.estimators import Estimator
from imstats.estimation.family import UNDEFINED, Family
from imstats.estimation.samples import Sample


class Problems(NamedTuple):
    """θ is (problems, size + 1), as estimators.py describes it."""

    family: Family
    estimator: Estimator
    sample: Sample

    def take(self, rows: Tensor | slice) -> "Problems":
        return self._replace(sample=self.sample.take(rows))

    def at(self, x: Tensor) -> "Problems":
        """The same problems, on other points."""
        return self._replace(sample=self.sample._replace(x=x))

    def groups(self, *tensors: Tensor) -> Iterator[tuple[Any, ...]]:
        """As many problems at a time as fit in the cache, with their rows of `tensors`."""
        for first in range(0, len(self.sample.x), self._group_size):
            rows = slice(first, first + self._group_size)
            yield self.take(rows), *(values[rows] for values in tensors)

    @property
    def _group_size(self) -> int:
        return max(1, self.family.rows() // self.sample.x.shape[1])

    def _parts(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.split(max(1, self.family.rows() // len(values)), dim=1)

    @torch.no_grad()
    def terms(self, theta: Tensor) -> Tensor:
        parts = self._parts(self.sample.x)
        return torch.cat([self.estimator.terms(self.family, theta[:, :-1], x) for x in parts], 1)

    def first(self, count: int) -> "Problems":
        return self._replace(sample=self.sample.first(count))

    def c(self, theta: Tensor) -> Tensor:
        return self._of_terms(partial(self.estimator.c, self.family), theta)

    def curvatures(self, theta: Tensor) -> Tensor:
        return self._of_terms(self.estimator.curvatures, theta)

    def _of_terms(self, work: Callable[[Tensor, Tensor, Sample], Tensor], theta: Tensor) -> Tensor:
        return torch.cat([work(at, own.terms(at), own.sample) for own, at in self.groups(theta)])

    @torch.enable_grad()
    def pull(self, theta: Tensor, weights: Tensor) -> Tensor:
        """The gradient of Σ weights · terms."""
        theta, total = theta.detach().requires_grad_(), torch.zeros_like(theta)
        for x, part in zip(self._parts(self.sample.x), self._parts(weights), strict=True):
            terms = self.estimator.terms(self.family, theta[:, :-1], x)
            if terms.requires_grad:
                total += torch.autograd.grad((terms * part).sum(), theta)[0]
        return total

    def evaluate(self, theta: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The objectives of the problems in `rows`, and their gradients. `theta` is theirs."""
        groups = zip(rows.split(self._group_size), theta.split(self._group_size), strict=True)
        values, gradients = zip(*(self.take(own)._try(at) for own, at in groups), strict=True)
        return torch.cat(values), torch.cat(gradients)

    def _try(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        try:
            return self._evaluate(theta)
        except UNDEFINED:
            if len(theta) == 1:
                return torch.full_like(theta[:, 0], math.nan), torch.full_like(theta, math.nan)
            alone = [self.take(slice(i, i + 1))._try(at) for i, at in enumerate(theta.split(1))]
            values, gradients = zip(*alone, strict=True)
            return torch.cat(values), torch.cat(gradients)

    @torch.enable_grad()
    def _evaluate(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        family, estimator, sample = self
        theta = theta.detach().requires_grad_()
        if len(self._parts(sample.x)) == 1:
            terms = estimator.terms(family, theta[:, :-1], sample.x)
            value = estimator.objective(family, theta, terms, sample)
            return value.detach(), torch.autograd.grad(value.sum(), theta)[0]
        # Too many points to keep the model's graph: go forward without one, then again by parts.
        terms = self.terms(theta).requires_grad_()
        value = estimator.objective(family, theta, terms, sample)
        direct, weights = torch.autograd.grad(value.sum(), (theta, terms), materialize_grads=True)
        return value.detach(), direct + self.pull(theta, weights)
