"""How second-layer units respond to drifting gratings of fixed contrast.

A filter's response to cos(2π f u + φ) is Re(z exp(iφ)) for one complex number z. So over a cycle,
y = Σ_i Q_i s_i² has the mean F0 = Σ Q_i |z_i|² / 2 and a second harmonic F2 = |Σ Q_i z_i²| / 2.
F2/F0 is 1 for one squared filter and 0 for a quadrature pair. The projection onto the sphere is
left out, for it would make any grating as strong as any other.
"""

from typing import NamedTuple

import numpy as np

from imstats.analysis.gabors import across_stripes

ORIENTATIONS = np.arange(0, 180, 2.5)  # of the stripes, in degrees anticlockwise from horizontal
FREQUENCIES = 0.5 * 2 ** (np.arange(-40, 1) / 8)  # cycles a pixel


class Tuning(NamedTuple):
    """One entry for each unit."""

    orientation: np.ndarray  # of the grating with the highest F0
    frequency: np.ndarray
    modulation: np.ndarray  # F2/F0 for that grating
    circular_variance: np.ndarray  # of `by_orientation`: 0 for one orientation alone, 1 for all
    by_orientation: np.ndarray  # F0 at the best frequency, over its peak, (units, ORIENTATIONS)
    by_frequency: np.ndarray  # and at the best orientation, (units, FREQUENCIES)


def grating_tuning(filters: np.ndarray, pooling: np.ndarray) -> Tuning:
    """For filters on pixels, (filters, height, width), pooled by Q, (units, filters)."""
    y, x = np.indices(filters.shape[1:]).reshape(2, -1, 1, 1)
    cycles = across_stripes(x, y, ORIENTATIONS[:, None]) * FREQUENCIES
    z = np.tensordot(filters.reshape(len(filters), -1), np.exp(2j * np.pi * cycles), axes=1)
    mean = np.tensordot(pooling, np.abs(z) ** 2, axes=1)
    angle, frequency = np.divmod(mean.reshape(len(mean), -1).argmax(axis=1), len(FREQUENCIES))
    units = np.arange(len(mean))
    peak = mean[units, angle, frequency].clip(min=1e-300)
    harmonic = np.abs((pooling * z[:, angle, frequency].T ** 2).sum(axis=1))
    by_orientation = mean[units, :, frequency] / peak[:, None]
    resultant = np.abs(by_orientation @ np.exp(2j * np.radians(ORIENTATIONS)))
    return Tuning(
        ORIENTATIONS[angle],
        FREQUENCIES[frequency],
        harmonic / peak,
        1 - resultant / by_orientation.sum(axis=1).clip(min=1),
        by_orientation,
        mean[units, angle] / peak[:, None],
    )
