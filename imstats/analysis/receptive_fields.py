"""A model's first layer, seen in pixels."""

from typing import NamedTuple

import numpy as np
from scipy.signal import convolve2d

from imstats.analysis.colour import Colours, patterns, principal_colours
from imstats.data.steps import WhiteningFilter
from imstats.errors import require
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of, preprocessing_of


class Strokes(NamedTuple):
    """Each image as a line. Lengths are in pixels, and angles run from x (right) to y (down)."""

    centre: np.ndarray  # (count, 2), as x and y
    orientation: np.ndarray  # of the stripes, in radians from 0 to π
    length: np.ndarray
    frequency: np.ndarray  # the mean of the power spectrum, in cycles a pixel


def filter_weights(model: EnergyModel) -> np.ndarray:
    """W, without the part along (1, …, 1) if the sphere makes that part idle."""
    weight = layers_of(model).filters.weight.numpy(force=True)
    require(weight.ndim == 2, f"{model.name} slides its filters: see pixel_filters")
    return weight - weight.mean(axis=1, keepdims=True) if model.sphere else weight


def pixel_filters(model: EnergyModel) -> np.ndarray:
    """Vᵀw, the weights that each filter puts on pixels, (filters, height, width)."""
    preprocessing = preprocessing_of(model)
    whiten = preprocessing.whiten
    if isinstance(whiten, WhiteningFilter):  # two correlations in a row are one, by a convolution
        kernels = layers_of(model).filters.weight.numpy(force=True)
        return np.array([convolve2d(kernel, whiten.kernel) for kernel in kernels])
    flat = filter_weights(model) @ whiten.whitening
    return flat.reshape(-1, *preprocessing.patch_shape)


def optimal_stimuli(model: EnergyModel) -> np.ndarray:
    """V⁻(w − mean w), the image that drives each filter most, (filters, height, width)."""
    return preprocessing_of(model).to_pixels(filter_weights(model))


def filter_colours(model: EnergyModel) -> Colours:
    """The principal colour of each filter's weights on pixels."""
    require(preprocessing_of(model).colour, f"{model.name} was fitted to grey patches")
    return principal_colours(pixel_filters(model))


def strokes(images: np.ndarray) -> Strokes:
    """Take orientation from each image's power spectrum, and place and length from its peaks."""
    images = patterns(images)
    height, width = images.shape[1:]
    power = np.abs(np.fft.fft2(images, (2 * height, 2 * width))) ** 2
    wave = np.fft.fftfreq(2 * width) + 1j * np.fft.fftfreq(2 * height)[:, None]
    # Squaring doubles angles, so that opposite waves agree; the minus turns waves into stripes.
    orientation = np.angle(-(power * wave**2).sum(axis=(1, 2))) / 2 % np.pi

    frequency = (power * np.abs(wave)).sum(axis=(1, 2)) / power.sum(axis=(1, 2))

    # The fourth power mutes the ripple around a filter.
    mass = images.reshape(len(images), -1).astype(np.float64) ** 4
    mass /= mass.sum(axis=1, keepdims=True)
    pixels = np.indices((height, width))[::-1].reshape(2, -1)
    centre = mass @ pixels.T
    direction = np.column_stack([np.cos(orientation), np.sin(orientation)])
    along = direction @ pixels - (direction * centre).sum(axis=1, keepdims=True)
    return Strokes(centre, orientation, np.sqrt(12 * (mass * along**2).sum(axis=1)), frequency)
