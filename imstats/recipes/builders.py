"""Each named model before training.

A model starts near the scales at which its fits end, with thresholds that noise seldom passes. A
spline starts flat or from an earlier stage, so that its shape is learned and not given.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from imstats.models import parts
from imstats.models.parts import Filters, Layered, Pooling, Spline, Threshold, Unpooled
from imstats.recipes.initial import neighbour_pooling

COEFFICIENTS = 203  # for knots every 0.1 over a length of 20


@dataclass(frozen=True)
class Start:
    filters: Tensor  # each of norm 1
    units: int
    data: Tensor  # a sample, from which to tell scales and which filters belong together
    sphere: bool
    random: bool  # whether the filters are random, so that none belong together yet
    generator: Generator
    earlier: Layered | None  # the stage before, if the model has one


def ica(start: Start) -> Layered:
    scale = 0.5 if start.sphere else 0.85
    return Layered(Filters(scale * start.filters), Unpooled(), parts.Laplace())


def one_layer(start: Start) -> Layered:
    bias = start.filters.new_full((len(start.filters),), -4.9)
    return Layered(Filters(6 * start.filters), parts.Squares(), Threshold(bias))


def one_layer_spline(start: Start) -> Layered:
    flat = start.filters.new_zeros(COEFFICIENTS)
    return Layered(Filters(start.filters), Unpooled(), Spline(flat, (-10, 10)))


def two_layer(start: Start) -> Layered:
    neighbours, total = (1, 10) if start.random else (12, 50)
    responses = start.data @ start.filters.T
    pooling = neighbour_pooling(responses, start.units, neighbours, start.generator)
    bias = torch.full_like(pooling[:, 0], -4.4)
    return Layered(Filters(start.filters), Pooling(total * pooling), Threshold(bias))


@torch.no_grad()
def two_layer_refined(start: Start) -> Layered:
    """The layers of `two-layer`, scaled as a whole so that 99% of y is below 4 (Appendix C.4)."""
    earlier = start.earlier
    assert earlier and isinstance(earlier.pooling, Pooling)
    y = earlier.pooling(earlier.filters(start.data))
    pooling = earlier.pooling.weight * (4 / float(np.quantile(y.numpy(force=True), 0.99)))
    flat = pooling.new_zeros(COEFFICIENTS)
    return Layered(Filters(earlier.filters.weight), Pooling(pooling), Spline(flat, (0, 20)))


@torch.no_grad()
def two_layer_spline(start: Start) -> Layered:
    """f(y) = f₁(√y) up to y = 9, from `one-layer-spline`, and Q small and random (section 5.4)."""
    assert start.earlier
    device, count = start.filters.device, len(start.filters)
    root = torch.linspace(-0.1, 20.1, COEFFICIENTS, device=device).clamp(0, 9).sqrt()
    even = start.earlier.nonlinearity(torch.stack([root, -root])).mean(dim=0)
    pooling = torch.rand(start.units, count, generator=start.generator, device=device) * 2 / count
    return Layered(Filters(start.filters), Pooling(pooling), Spline(even, (0, 20)))


def mrf(start: Start) -> Layered:
    bias = start.filters.new_full((len(start.filters),), -4.0)
    return Layered(parts.Convolution(start.filters), Unpooled(), parts.Rectifier(bias))
