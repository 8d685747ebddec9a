"""What the second layer pools."""

import numpy as np

from imstats.analysis.receptive_fields import filter_weights
from imstats.errors import ImstatsError
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.models.parts import Pooling


def pooling_weights(model: EnergyModel) -> np.ndarray:
    """Q as it would be for filters of norm 1, (units, filters)."""
    pooling = layers_of(model).pooling
    if not isinstance(pooling, Pooling):
        raise ImstatsError(f"{model.name} has no second layer")
    return pooling.weight.numpy(force=True) * (filter_weights(model) ** 2).sum(axis=1)


def weights_needed(pooling: np.ndarray, share: float = 0.9) -> np.ndarray:
    """For each unit, how many of its largest weights hold `share` of their sum."""
    running = np.sort(pooling, axis=1)[:, ::-1].cumsum(axis=1)
    return (running < share * running[:, -1:]).sum(axis=1) + 1


def orientation_spread(pooling: np.ndarray, orientation: np.ndarray) -> np.ndarray:
    """For each unit, the weighted circular standard deviation of its orientations, in degrees."""
    resultant = np.abs(pooling @ np.exp(2j * orientation)) / pooling.sum(axis=1)
    return np.degrees(np.sqrt(-2 * np.log(resultant.clip(1e-12, 1))) / 2)
