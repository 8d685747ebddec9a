"""A model's first layer, seen in pixels."""

from typing import NamedTuple

import numpy as np

from imstats.data.preprocessing import Preprocessing
from imstats.errors import ImstatsError
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of


class Strokes(NamedTuple):
    """Each image as a line. Lengths are in pixels, and angles run from x (right) to y (down)."""

    centre: np.ndarray  # (count, 2), as x and y
    orientation: np.ndarray  # of the stripes, in radians from 0 to π
    length: np.ndarray


def filter_weights(model: EnergyModel) -> np.ndarray:
    """W, without the part along (1, …, 1) if the sphere makes that part idle."""
    weight = layers_of(model).filters.weight.numpy(force=True)
    return weight - weight.mean(axis=1, keepdims=True) if model.sphere else weight


def pixel_filters(model: EnergyModel) -> np.ndarray:
    """Vᵀw, the weights that each filter puts on pixels, (filters, height, width)."""
    preprocessing = _preprocessing(model)
    flat = filter_weights(model) @ preprocessing.whiten.whitening
    return flat.reshape(-1, *preprocessing.shape[:2])


def optimal_stimuli(model: EnergyModel) -> np.ndarray:
    """V⁻(w − mean w), the image that drives each filter most, (filters, height, width)."""
    return _preprocessing(model).to_pixels(filter_weights(model))


def strokes(images: np.ndarray) -> Strokes:
    """Take orientation from each image's power spectrum, and place and length from its peaks."""
    height, width = images.shape[1:]
    power = np.abs(np.fft.fft2(images, (2 * height, 2 * width))) ** 2
    wave = np.fft.fftfreq(2 * width) + 1j * np.fft.fftfreq(2 * height)[:, None]
    # Squaring doubles angles, so that opposite waves agree; the minus turns waves into stripes.
    orientation = np.angle(-(power * wave**2).sum(axis=(1, 2))) / 2 % np.pi

    mass = (
        images.reshape(len(images), -1).astype(np.float64) ** 4
    )  # mutes the ripple around a filter
    mass /= mass.sum(axis=1, keepdims=True)
    pixels = np.indices((height, width))[::-1].reshape(2, -1)
    centre = mass @ pixels.T
    direction = np.column_stack([np.cos(orientation), np.sin(orientation)])
    along = direction @ pixels - (direction * centre).sum(axis=1, keepdims=True)
    return Strokes(centre, orientation, np.sqrt(12 * (mass * along**2).sum(axis=1)))


def _preprocessing(model: EnergyModel) -> Preprocessing:
    if model.preprocessing is None:
        raise ImstatsError(f"{model.name} was not fitted to image patches, so it has no pixels")
    return model.preprocessing
