"""What the second layer pools."""

from typing import NamedTuple

import numpy as np

from imstats.analysis.colour import patterns
from imstats.analysis.gratings import Tuning, grating_tuning
from imstats.analysis.receptive_fields import (
    filter_weights,
    optimal_stimuli,
    pixel_filters,
    strokes,
)
from imstats.errors import ImstatsError
from imstats.models.energy import EnergyModel
from imstats.models.model_file import has_part, layers_of
from imstats.models.parts import Pooling

DEAD_SHARE = 0.001


class PoolingSummary(NamedTuple):
    """Medians over the live units."""

    live: int
    weights_needed: float
    spread: float
    shuffled_spread: float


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


def live_units(pooling: np.ndarray) -> np.ndarray:
    """All units but the weakest, which together hold at most 0.1% of Q (section 5.4.1)."""
    sums = pooling.sum(axis=1, dtype=np.float64)
    order = sums.argsort()
    return np.sort(order[sums[order].cumsum() > DEAD_SHARE * sums.sum()])


def live_outputs(model: EnergyModel) -> np.ndarray | slice:
    """An index of the live units. Without pooling, all are live."""
    return live_units(pooling_weights(model)) if has_part(model, Pooling) else slice(None)


def shuffled(pooling: np.ndarray) -> np.ndarray:
    """Each unit's weights, dealt to filters at random."""
    return np.random.default_rng(0).permuted(pooling, axis=1)


def summarise_pooling(model: EnergyModel) -> PoolingSummary:
    pooling = pooling_weights(model)
    live, orientation = pooling[live_units(pooling)], strokes(optimal_stimuli(model)).orientation
    spreads = (float(np.median(orientation_spread(q, orientation))) for q in (live, shuffled(live)))
    return PoolingSummary(len(live), float(np.median(weights_needed(live))), *spreads)


def low_frequency_units(model: EnergyModel) -> np.ndarray:
    """Whether a unit's optimal stimuli have under 0.7 of the median filter's frequency."""
    pooling, frequency = pooling_weights(model), strokes(optimal_stimuli(model)).frequency
    return pooling @ frequency < 0.7 * np.median(frequency) * pooling.sum(axis=1)


def unit_tuning(model: EnergyModel, shuffle: bool = False) -> Tuning:
    """Each second-layer unit's tuning to gratings; with `shuffle`, that of the control."""
    pooling, norms = pooling_weights(model), np.linalg.norm(filter_weights(model), axis=1)
    filters = patterns(pixel_filters(model)) / norms[:, None, None]
    return grating_tuning(filters, shuffled(pooling) if shuffle else pooling)
