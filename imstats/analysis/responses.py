"""Between a user's stimuli, a model's coordinates and its layers."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from imstats.data.arrays import real_array
from imstats.errors import ImstatsError, require
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of, preprocessing_of
from imstats.sampling.noise import white_noise


class Responses(NamedTuple):
    first: np.ndarray  # s = Wx, (count, filters)
    second: np.ndarray  # y, the input of the nonlinearity, (count, units)
    log_density: np.ndarray  # ln p⁰ + ĉ − ln p_n, in nats above the noise, (count,)


def encode(model: EnergyModel, stimuli: ArrayLike) -> np.ndarray:
    """Patches, (count, height, width) or just one, as the model's coordinates, (count, dim).

    In colour they have a last axis of 3.
    Their pixels are taken as those of a prepared image: after any logarithm and standardising.
    """
    preprocessing = preprocessing_of(model)
    patches = _stack(stimuli, preprocessing.patch_shape, "the stimuli")
    patches = patches.reshape(len(patches), -1)
    flat = np.flatnonzero(np.ptp(patches, axis=1) == 0)
    if preprocessing.sphere and flat.size:
        raise ImstatsError(f"stimulus {flat[0]} is flat, so it has no place on the sphere")
    return preprocessing.encode(patches).astype(np.float32)


def decode(model: EnergyModel, x: ArrayLike) -> np.ndarray:
    """Coordinates, (count, dim), as patches that encode to them, (count, height, width)."""
    preprocessing = preprocessing_of(model)
    rows = _stack(x, (model.dim,), "the coordinates")
    mean = preprocessing.whiten.mean.reshape(preprocessing.patch_shape)
    return (preprocessing.to_pixels(rows) + mean).astype(np.float32)


@torch.no_grad()
def responses(model: EnergyModel, x: ArrayLike) -> Responses:
    """What each layer makes of coordinates, (count, dim)."""
    layers, noise = layers_of(model), white_noise(model)
    rows = _stack(x, (model.dim,), "the coordinates")
    points = model.checked(torch.from_numpy(rows.astype(np.float32)), "given").to(model.c.device)
    chunks = []
    for chunk in points.split(model.chunk_rows):
        first = layers.filters(chunk)
        second = layers.pooling(first)
        log_density = layers.from_pooled(second) + model.c - noise.log_prob(chunk)
        chunks.append((first, second, log_density))
    return Responses(*(torch.cat(part).numpy(force=True) for part in zip(*chunks, strict=True)))


def _stack(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = real_array(values.numpy(force=True) if torch.is_tensor(values) else values, name)
    wanted = ", ".join(map(str, shape))
    require(
        shape in (array.shape, array.shape[1:]),
        f"{name} must have shape (count, {wanted}), not {array.shape}",
    )
    return array.reshape(-1, *shape)
