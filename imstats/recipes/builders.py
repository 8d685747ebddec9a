"""Each named model before training.

A model starts near the scales at which its fits end, with thresholds that noise seldom passes. A
spline starts flat or from an earlier stage, so that its shape is learned and never planted.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from imstats.models import parts
from imstats.models.parts import Filters, Layered, Pooling, Threshold, Unpooled
from imstats.models.spline import Spline
from imstats.recipes.initial import neighbour_pooling
from imstats.sampling.noise import moments

COEFFICIENTS = 203  # for knots every 0.1 over a length of 20
START_HEIGHT = 0.8  # the most for a lent spline, whose plateau stays and would attract mass
TOP_INPUTS = 128  # principal components of the second layer
LEVEL_UNITS = 4
TUNED_WIDTH = 160  # the dimensions and filters for which starts and rates were chosen
NARROW_POWER = 2.5  # of the narrowness, by which `two-layer` ends with a larger Q


@dataclass(frozen=True)
class Start:
    filters: Tensor  # each of norm 1
    units: int
    top_units: int
    data: Tensor  # a sample, from which to tell scales and which filters belong together
    sphere: bool
    random: bool  # whether the filters are random, so that none belong together yet
    generator: Generator
    earlier: Layered | None  # the stage before, if the model has one


def narrowness(filters: int) -> float:
    return min(2.5, max(1, TUNED_WIDTH / filters))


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
    """With few filters, a fit drifts for long towards a larger Q and thresholds to match."""
    pooling, larger = _neighbours(start), narrowness(len(start.filters)) ** NARROW_POWER
    total = larger * (10 if start.random else 50)
    bias = torch.full_like(pooling[:, 0], -4.4 - math.log(larger))
    return Layered(Filters(start.filters), Pooling(total * pooling), Threshold(bias))


@torch.no_grad()
def two_layer_refined(start: Start) -> Layered:
    """`two-layer` with one f, its units' mean, and 99% of y scaled to below 4 (Appendix C.4)."""
    earlier = start.earlier
    assert earlier and isinstance(earlier.pooling, Pooling)
    scale = 4 / _reach(earlier, start.data)
    mean = earlier.nonlinearity(_knots(start)[:, None] / scale).mean(dim=1)
    pooling = Pooling(scale * earlier.pooling.weight)
    return Layered(Filters(earlier.filters.weight), pooling, Spline(mean, (0, 20)))


@torch.no_grad()
def two_layer_spline(start: Start) -> Layered:
    """f(y) = f₁(√y) from `one-layer-spline`, flat where f₁ saw few data; Q small and random."""
    earlier = start.earlier
    assert earlier
    root = _knots(start).sqrt().clamp(max=_reach(earlier, start.data))
    even = earlier.nonlinearity(torch.stack([root, -root])).mean(dim=0)
    even *= (START_HEIGHT / (even.max() - even.min())).clamp(max=1)
    count = len(start.filters)
    pooling = torch.rand(start.units, count, generator=start.generator, device=root.device)
    return Layered(Filters(start.filters), Pooling(pooling * 1.5 / count), Spline(even, (0, 20)))


def flat_two_layer_spline(start: Start) -> Layered:
    flat = start.filters.new_zeros(COEFFICIENTS)
    return Layered(Filters(start.filters), Pooling(1.5 * _neighbours(start)), Spline(flat, (0, 20)))


def two_layer_flexible(start: Start) -> Layered:
    """Flat, with each unit's bend at its mean input."""
    pooling = 16 * _neighbours(start)
    mean = parts.log_energy((start.data @ start.filters.T) ** 2 @ pooling.T).mean(dim=0)
    flat = torch.zeros_like(mean)
    return Layered(Filters(start.filters), Pooling(pooling), parts.Ramps(flat, flat, -2 * mean))


@torch.no_grad()
def three_layer(start: Start) -> Layered:
    """`two-layer-flexible` under silent top units, each of which faces one patch's pattern of z.

    The first few face up the slope of ln p⁰, at rising thresholds, to shape its upper tail.
    """
    layers = start.earlier
    assert layers
    y = layers.pooling(layers.filters(start.data))
    z = parts.log_energy(y)
    mean, covariance = (values.float().to(z.device) for values in moments(z))
    variances, axes = (values[..., -TOP_INPUTS:] for values in torch.linalg.eigh(covariance))
    whitening = (axes / (variances + 1e-4 * variances[-1]).sqrt()).T
    white = (z - mean) @ whitening.T

    rows = torch.randint(len(z), (start.top_units,), generator=start.generator, device=z.device)
    weight = white[rows] * (variances / variances[-10:][0]).clamp(1e-6, 1).sqrt()
    bias, levels = torch.ones_like(weight[:, 0]), min(LEVEL_UNITS, start.top_units // 2)
    weight[:levels], bias[:levels] = layers.from_pooled(y) @ white, torch.arange(levels)
    weight = 1.5 * torch.nn.functional.normalize(weight)
    layers.top = parts.Top(mean, whitening, weight, -1.5 * bias, torch.zeros_like(bias))
    return layers


def mrf(start: Start) -> Layered:
    bias = start.filters.new_full((len(start.filters),), -2.0)
    return Layered(parts.Convolution(0.6 * start.filters), Unpooled(), parts.Rectifier(bias))


def _neighbours(start: Start) -> Tensor:
    responses, count = start.data @ start.filters.T, 1 if start.random else 12
    return neighbour_pooling(responses, start.units, count, start.generator)


def _knots(start: Start) -> Tensor:
    """Where the B-splines on [0, 20] peak. A smooth f at these points gives its coefficients."""
    return torch.linspace(-0.1, 20.1, COEFFICIENTS, device=start.filters.device).clamp(min=0)


def _reach(layers: Layered, data: Tensor) -> float:
    """The size below which 99% of the nonlinearity's inputs lie."""
    return float(np.quantile(layers.pooling(layers.filters(data)).abs().numpy(force=True), 0.99))
