"""Noise-contrastive estimation: logistic regression of data against noise.

With ν noise points for each datum, a point u is a datum with probability

    h(u) = p_m(u) / (p_m(u) + ν p_n(u)) = sigmoid(ln p_m(u) − ln p_n(u) − ln ν),

and the estimate maximises the log-likelihood of the labels (Gutmann & Hyvärinen 2012, Eq. 8),

    J_T = mean_x ln h(x) + ν mean_y ln(1 − h(y)).
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from imstats.models.energy import EnergyModel
from imstats.sampling.noise import Points

RESAMPLING_FLOOR = 0.3  # of the mean h; it bounds the weights
NEWTON_STEPS = 3


def logits(model: EnergyModel, points: Points, nu: float) -> Tensor:
    """ln(h / (1 − h)) for each point."""
    return model.log_prob(points.x) - points.log_noise - math.log(nu)


def objective(
    data_logits: Tensor, noise_logits: Tensor, nu: float, weights: Tensor | None = None
) -> Tensor:
    """J_T over the last axis, finite for all finite logits. `weights` correct for resampling."""
    noise_terms = logsigmoid(-noise_logits)
    noise_terms = noise_terms if weights is None else weights * noise_terms
    return logsigmoid(data_logits).mean(dim=-1) + nu * noise_terms.mean(dim=-1)


def chance_objective(nu: float) -> float:
    """J_T of a model that equals the noise."""
    return -math.log1p(nu) - nu * math.log1p(1 / nu)


@torch.no_grad()
def all_logits(model: EnergyModel, batches: Iterable[Points], nu: float) -> Tensor:
    """`logits` for any number of points, a chunk at a time."""
    chunks = (chunk for batch in batches for chunk in batch.split(model.chunk_rows))
    return torch.cat([logits(model, chunk, nu) for chunk in chunks])


def objectives(
    model: EnergyModel, sets: Mapping[str, Points], noise: Iterable[Points], nu: float
) -> dict[str, float]:
    """J_T of each set of data, against the same noise."""
    noise_logits = all_logits(model, noise, nu)
    return {
        name: objective(all_logits(model, [data], nu), noise_logits, nu).item()
        for name, data in sets.items()
    }


def resampled_objective(
    model: EnergyModel,
    data: Points,
    noise: Points,
    nu: float,
    kept: int,
    offset: Tensor,
    track_c: bool = False,
) -> Tensor:
    """An unbiased estimate of J_T, and of its gradient, that differentiates `kept` noise points.

    A noise point's gradient is proportional to h, which for most is near 0. So all are scored
    without gradients, and those to differentiate are drawn in proportion to h plus a floor.
    `offset`, uniform on [0, 1), is all the chance in that draw. With `track_c`, c first moves to
    its best value for this batch.
    """
    scored = all_logits(model, [noise], nu)
    h = scored.sigmoid()
    priority = h + RESAMPLING_FLOOR * h.mean() + 1e-20
    rows = systematic_resample(priority, kept, offset)
    both = Points(*map(torch.cat, zip(data, noise.take(rows), strict=True)))
    data_logits, noise_logits = logits(model, both, nu).split([len(data.x), kept])
    if track_c:
        with torch.no_grad():
            model.c.add_(shift := near_shift(data_logits, scored, nu))
        data_logits, noise_logits = data_logits + shift, noise_logits + shift
    return objective(data_logits, noise_logits, nu, priority.mean() / priority[rows])


def systematic_resample(priority: Tensor, count: int, offset: Tensor | float) -> Tensor:
    """`count` evenly spaced places along the last axis, drawn in proportion to `priority`."""
    # Integer sums are exact, so they are the same on every run; float sums on a GPU are not.
    edges = (priority * (2**40 / priority.sum(dim=-1, keepdim=True))).long().cumsum(dim=-1)
    marks = (torch.arange(count, device=priority.device) + offset) * (2**40 / count)
    marks = marks.long().repeat(*priority.shape[:-1], 1)
    return torch.searchsorted(edges, marks, right=True).clamp_(max=priority.shape[-1] - 1)


@torch.no_grad()
def solve_c(model: EnergyModel, data: Points, noise: Iterable[Points], nu: float) -> None:
    """Set c to its best value for the other parameters, however far away that is."""
    model.c.add_(best_shift(all_logits(model, [data], nu), all_logits(model, noise, nu), nu))


def near_shift(data_logits: Tensor, noise_logits: Tensor, nu: float) -> Tensor:
    """`best_shift` if that is within a few nats, by Newton's method, which is quicker."""
    shift = data_logits.new_zeros(())
    for _ in range(NEWTON_STEPS):
        miss, h = (-data_logits - shift).sigmoid(), (noise_logits + shift).sigmoid()
        curvature = (miss * (1 - miss)).mean() + nu * (h * (1 - h)).mean() + 1e-20
        shift = shift + ((miss.mean() - nu * h.mean()) / curvature).clamp(-2, 2)
    return shift


def best_shift(
    data_logits: Tensor,
    noise_logits: Tensor,
    nu: float,
    weights: Sequence[Tensor | None] = (None, None),
) -> Tensor:
    """The change of c that maximises J_T, over the last axis. Each set's `weights` average 1.

    J_T is concave in c, with slope mean_x (1 − h) − ν mean_y h, so bisection finds its top.
    """
    lowest, highest = torch.cat([data_logits, noise_logits], dim=-1).aminmax(dim=-1)
    margin = abs(math.log(nu)) + 1
    low, high = -highest - margin, -lowest + margin
    for _ in range(40):
        shift = (low + high) / 2
        # In logarithms, so that the sign is right even where every term underflows.
        up = _log_mean_sigmoid(-data_logits - shift[..., None], weights[0])
        down = _log_mean_sigmoid(noise_logits + shift[..., None], weights[1]) + math.log(nu)
        low, high = torch.where(up > down, shift, low), torch.where(up > down, high, shift)
    return (low + high) / 2


def _log_mean_sigmoid(values: Tensor, weights: Tensor | None) -> Tensor:
    terms = logsigmoid(values) if weights is None else logsigmoid(values) + weights.log()
    return terms.logsumexp(dim=-1) - math.log(values.shape[-1])
