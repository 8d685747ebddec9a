"""Least-squares fits of Gabor functions to filters,

    g = A exp(−u² / 2σ_u² − v² / 2σ_v²) cos(2π f u + φ),

where u runs across the stripes and v along them, from the centre (x, y).
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from imstats.analysis.colour import patterns

GOOD_FIT = 0.7  # of R²
ITERATIONS = 25
STARTS = [(1.0, 0.12), (1.0, 0.3), (0.5, 0.07)]  # factors on the peak frequency, and σ / side
CHUNK_PIXELS = 2**17


class Gabors(NamedTuple):
    """One entry for each image. Pixels count from 0 at the top left; angles are in degrees."""

    x: np.ndarray
    y: np.ndarray
    orientation: np.ndarray  # of the stripes, anticlockwise from horizontal, 0 to 180
    frequency: np.ndarray  # cycles a pixel
    phase: np.ndarray  # 0 for a bright bar, ±90 for an edge
    sigma_across: np.ndarray
    sigma_along: np.ndarray
    bandwidth: np.ndarray  # octaves between the half-amplitude points; infinite if low-pass
    orientation_bandwidth: np.ndarray  # between the half-amplitude points
    amplitude: np.ndarray
    r_squared: np.ndarray

    def localised(self, side: int) -> np.ndarray:
        """Good fits with σ_u under a quarter of the patch: a plain grating fits, but is wide."""
        return (self.r_squared > GOOD_FIT) & (self.sigma_across < side / 4)


def across_stripes(x: np.ndarray, y: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """u, which points down for horizontal stripes and right for vertical ones."""
    return x * np.sin(np.radians(degrees)) + y * np.cos(np.radians(degrees))


def gabor_images(fits: Gabors, shape: tuple[int, ...]) -> np.ndarray:
    """The fitted functions, (count, height, width)."""
    phase = np.radians(fits.phase)
    sigmas = np.log([fits.sigma_across, fits.sigma_along])
    waves = fits.amplitude * np.array([np.cos(phase), -np.sin(phase)])
    rows = [fits.x, fits.y, np.radians(fits.orientation), fits.frequency, *sigmas, *waves]
    return _gabor(torch.from_numpy(np.column_stack(rows)), shape)[0].view(-1, *shape).numpy()


def fit_gabors(images: np.ndarray) -> Gabors:
    """Fit each of `images`, (count, height, width), from several starts, and keep its best.

    A colour image is fitted along its principal colour.
    """
    images = patterns(images)
    count, shape = len(images), images.shape[1:]
    peaks = np.abs(images).max(axis=(1, 2)).clip(min=1e-30)
    scaled = images / peaks[:, None, None]
    targets = torch.from_numpy(scaled).float().flatten(1).repeat(len(STARTS), 1)
    rows = max(1, CHUNK_PIXELS // targets.shape[1])
    chunks = zip(_starts(scaled).split(rows), targets.split(rows), strict=True)
    refined = [_refine(start, target, shape) for start, target in chunks]
    found, errors = (torch.cat(part).double().numpy() for part in zip(*refined, strict=True))
    best = errors.reshape(-1, count).argmin(axis=0) * count + np.arange(count)

    x, y, angle, frequency, log_across, log_along, even, odd = found[best].T
    odd = odd * (-1) ** np.floor(angle / np.pi)  # half a turn reverses u
    across, along = np.exp([log_across, log_along])
    half = math.sqrt(2 * math.log(2)) / (2 * math.pi * frequency)  # a half-width over f, times σ
    with np.errstate(divide="ignore", invalid="ignore"):
        bandwidth = np.log2((across + half) / (across - half).clip(min=0))
        r_squared = 1 - errors[best] / (scaled.var(axis=(1, 2)) * math.prod(shape))
    return Gabors(
        x,
        y,
        np.degrees(angle % np.pi),
        frequency,
        np.degrees(np.arctan2(-odd, even)),
        across,
        along,
        bandwidth,
        np.degrees(2 * np.arctan(half / along)),
        peaks * np.hypot(even, odd),
        r_squared,
    )


def _gabor(parameters: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Values, (count, pixels), and their derivatives, (count, 8, pixels)."""
    x, y, angle, frequency, log_across, log_along, even, odd = parameters.T[..., None]
    rows, columns = torch.from_numpy(np.indices(shape).reshape(2, -1)).to(parameters)
    sin, cos = angle.sin(), angle.cos()
    u, v = (columns - x) * sin + (rows - y) * cos, (columns - x) * cos - (rows - y) * sin
    pull_u, pull_v = u * (-2 * log_across).exp(), v * (-2 * log_along).exp()
    envelope = (-0.5 * (u * pull_u + v * pull_v)).clamp(min=-20).exp()  # denormals are slow
    turn = 2 * math.pi * frequency * u
    by_even, by_odd = envelope * turn.cos(), envelope * turn.sin()
    values, by_turn = even * by_even + odd * by_odd, 2 * math.pi * (odd * by_even - even * by_odd)
    by_u, by_v = frequency * by_turn - values * pull_u, -values * pull_v
    place = [-by_u * sin - by_v * cos, by_v * sin - by_u * cos, by_u * v - by_v * u]
    form = [by_turn * u, values * u * pull_u, values * v * pull_v, by_even, by_odd]
    return values, torch.stack(place + form, dim=1)


def _starts(images: np.ndarray) -> Tensor:
    count, height, width = images.shape
    spectrum = np.abs(np.fft.rfft2(images, (2 * height, 2 * width))).reshape(count, -1)
    down, right = np.divmod(spectrum.argmax(axis=1), width + 1)
    down, right = np.fft.fftfreq(2 * height)[down], right / (2 * width)
    mass = images.reshape(count, -1) ** 4 + 1e-12
    y, x = np.indices((height, width)).reshape(2, -1) @ mass.T / mass.sum(axis=1)
    angle, peak = np.arctan2(right, down), np.hypot(right, down).clip(min=0.5 / width)
    starts = [
        np.column_stack(
            np.broadcast_arrays(x, y, angle, factor * peak, *[math.log(sigma * width)] * 2, 0, 0)
        )
        for factor, sigma in STARTS
    ]
    return torch.from_numpy(np.concatenate(starts)).float()


def _refine(parameters: Tensor, targets: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Levenberg-Marquardt for all rows at once. Returns the parameters and their squared errors."""
    height, width = shape
    narrow, wide, free = math.log(0.4), math.log(max(shape)), math.inf
    low = torch.tensor([-0.5, -0.5, -free, 0.25 / width, narrow, narrow, -free, -free])
    high = torch.tensor([width - 0.5, height - 0.5, free, 0.5**0.5, wide, wide, free, free])
    values, slopes = _gabor(parameters, shape)
    errors, damping = (targets - values).square().sum(dim=1), torch.full((len(targets), 1), 0.01)
    curvature, gradient = slopes @ slopes.mT, slopes @ (targets - values)[..., None]
    for _ in range(ITERATIONS):
        ridge = damping * curvature.diagonal(dim1=1, dim2=2) + 1e-6
        step = torch.linalg.solve_ex(curvature + ridge.diag_embed(), gradient).result[..., 0]
        trial = (parameters + step).clamp(low, high)
        values, slopes = _gabor(trial, shape)
        misses = targets - values
        trial_errors = misses.square().sum(dim=1)
        better = trial_errors < errors
        parameters[better], errors[better] = trial[better], trial_errors[better]
        curvature[better] = (slopes @ slopes.mT)[better]
        gradient[better] = (slopes @ misses[..., None])[better]
        damping *= torch.where(better, 0.3, 5.0)[:, None]
    return parameters, errors
