"""The shape of a learned spline, where there are data to learn it from."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import find_peaks

from imstats.models.spline import Spline

PROMINENCE = 0.05  # of the range of f; smaller dips are ripples


class SplineShape(NamedTuple):
    interval: tuple[float, float]  # holds 99% of the inputs
    minima: np.ndarray  # the inputs inside it at which f dips
    ends: tuple[float, float]  # f at its two ends, above the lowest f


def spline_values(spline: Spline, y: np.ndarray) -> np.ndarray:
    return spline(torch.as_tensor(y).to(spline.coefficients)).numpy(force=True)


def spline_shape(spline: Spline, inputs: np.ndarray) -> SplineShape:
    """Signed inputs leave out 0.5% at each end, and energies their top 1%."""
    low, high = np.quantile(inputs, [0.005, 0.995] if spline.low < 0 else [0, 0.99]).tolist()
    y = np.linspace(low, high, 1001)
    f = spline_values(spline, y)
    dips, _ = find_peaks(-f, prominence=PROMINENCE * np.ptp(f))
    return SplineShape((low, high), y[dips], (float(f[0] - f.min()), float(f[-1] - f.min())))
