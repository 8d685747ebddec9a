"""What the units of a third layer respond to."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from imstats.analysis.pooling import pooling_weights
from imstats.analysis.responses import responses
from imstats.errors import ImstatsError
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of


class TopResponses(NamedTuple):
    drive: np.ndarray  # u, the input of each top unit's ramp, (count, top units)
    output: np.ndarray  # what each adds to ln p⁰, (count, top units)
    weights: np.ndarray  # ∂u / ∂s² at the mean z, for filters of norm 1, (top units, filters)


@torch.no_grad()
def top_responses(model: EnergyModel, x: ArrayLike) -> TopResponses:
    """What the third layer makes of coordinates, (count, dim)."""
    top = layers_of(model).top
    if top is None:
        raise ImstatsError(f"{model.name} has no third layer")
    y = torch.from_numpy(responses(model, x).second).to(model.c.device)
    slopes = top.weight @ top.whitening * torch.exp(-top.mean)  # ∂z / ∂y = exp(−z)
    drive, output, by_y = (t.numpy(force=True) for t in (top.drive(y), top(y), slopes))
    return TopResponses(drive, output, by_y @ pooling_weights(model))
