"""Images for the tests."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

SMALL = {"size": 8, "dim": 12, "count": 3000, "validation": 400}


def texture(seed, shape=(90, 130)):
    """Smooth 8-bit noise whose contrast varies from place to place."""
    rng = np.random.default_rng(seed)
    contrast = np.exp(10 * gaussian_filter(rng.normal(size=shape), 6))
    field = gaussian_filter(rng.normal(size=shape), 1) * contrast
    return np.clip(128 + 30 * field / field.std(), 1, 255).astype(np.uint8)


def write_textures(folder, count=5):
    folder.mkdir(exist_ok=True)
    for seed in range(count):
        (folder / f"{seed}.png").write_bytes(cv2.imencode(".png", texture(seed))[1])
    return folder


def write_van_hateren(path, seed=0):
    pixels = (np.exp(texture(seed, (1024, 1536)) / 30) + 20).astype(">u2")
    pixels.tofile(path)
    return pixels
