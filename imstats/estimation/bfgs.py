"""Quasi-Newton ascent of many functions at once, each from the origin."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# Given positions, (problems, size), and a mask of those that matter: values and gradients.
Evaluate = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

MIN_CURVATURE = 0.2  # of what was expected along a step (Powell 1978)


class Ascent(NamedTuple):
    position: Tensor
    value: Tensor
    gradient: Tensor
    passes: Tensor
    settled: Tensor  # its steps became shorter than the resolution


class InverseCurvature:
    """The BFGS matrix H = I + Σ (s bᵀ + b sᵀ), kept as its terms so that it may be of any size."""

    def __init__(self, like: Tensor) -> None:
        self.left = self.right = like.new_empty(len(like), 0, like.shape[1])

    def times(self, vector: Tensor) -> Tensor:
        return vector + ((vector[:, None] @ self.right.mT) @ self.left)[:, 0]

    def learn(self, step: Tensor, change: Tensor, usable: Tensor) -> None:
        """Make H · change = step."""
        image, rho = self.times(change), 1 / _dot(step, change)
        other = rho * (0.5 * (1 + rho * _dot(change, image)) * step - image)
        pair = torch.stack([step, other], dim=1).where(usable[..., None], 0)
        self.left = torch.cat([self.left, pair], dim=1)
        self.right = torch.cat([self.right, pair.flip(1)], dim=1)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=1, keepdim=True)


def ascend(
    evaluate: Evaluate,
    value: Tensor,
    gradient: Tensor,
    *,
    passes: int,
    resolution: float,
    serious_drop: float,
    longest: Callable[[Tensor, Tensor], Tensor],
    watch: Callable[[Tensor], None],
) -> Ascent:
    """Try one step of every problem in each pass, and keep those that climb.

    There is no line search. A step that fails still shows the curvature that stopped it, and that
    is how the ascent learns to follow a kink in place of crossing it again and again. Only a
    step that loses over `serious_drop` is too wild to learn from. `longest(position, direction)` is
    the largest share of a direction that may be tried.
    """
    value, position = value[:, None], torch.zeros_like(gradient)
    curvature, radius = InverseCurvature(gradient), torch.full_like(value, torch.inf)
    used = torch.zeros_like(value, dtype=torch.long)
    rounding = 16 * torch.finfo(value.dtype).eps
    for done in range(passes + 1):
        direction = curvature.times(gradient)
        share = (radius / direction.norm(dim=1, keepdim=True)).clamp(max=1)
        share = share.minimum(longest(position, direction))
        step = share * direction
        length = step.norm(dim=1, keepdim=True)
        active = length > resolution
        if done == passes or not active.any():
            break
        new_value, new_gradient = evaluate(position + step, active[:, 0])
        used += active

        promise, change = _dot(step, gradient), gradient - new_gradient
        bend, gain = _dot(step, change), new_value[:, None] - value
        # A gain that rounding hides can still be read from the gradients.
        gain = gain.where(~(gain.abs() < rounding * (1 + value.abs())), promise - bend / 2)
        gain = gain.where((gain + bend).isfinite(), -torch.inf)
        better = active & (gain > 1e-4 * promise)
        serious = (gain < -2 * promise) & (gain < -serious_drop)

        expected = share * promise
        trust = ((1 - MIN_CURVATURE) * expected / (expected - bend)).where(
            bend < MIN_CURVATURE * expected, 1
        )
        change = torch.lerp(share * gradient, change, trust)
        curvature.learn(step, change, better | (active & ~serious & (trust == 1)))

        shorter = length * (0.5 * promise / (promise - gain)).clamp(0.1, 0.5).where(serious, 0.5)
        radius = torch.where(better, radius.maximum(3 * length), shorter.where(active, radius))
        position = position + step.where(better, 0)
        value, gradient = (
            new_value[:, None].where(better, value),
            new_gradient.where(better, gradient),
        )
        watch(position)
    return Ascent(position, value[:, 0], gradient, used[:, 0], ~active[:, 0])
