"""The second pass over the images, which fits the whitening to the training patches."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from imstats.data.positions import Chunk
from imstats.data.settings import FILTER_SIDE, PatchSettings
from imstats.data.steps import RemoveMean, Whiten, WhiteningFilter
from imstats.data.threads import MAX_THREADS, in_threads

PRODUCT_NUMBERS = 2**25  # in the matrices that all threads hold at once
FLOAT32_RANGE = 1e-5  # of the largest variance; rounding would show in one below that


Chunks = Callable[[], Iterable[Chunk]]  # a pass over the training patches


def fit_whitening(chunks: Chunks, settings: PatchSettings) -> Whiten | WhiteningFilter:
    if settings.whitening == "pca":
        return _fit_pca(chunks, settings.shape, settings.dim)
    tiles = _fit_pca(chunks, (FILTER_SIDE, FILTER_SIDE, 1), FILTER_SIDE**2 - 1)
    return WhiteningFilter.from_tiles(tiles, settings.size)


def _fit_pca(chunks: Chunks, tile: tuple[int, int, int], dim: int) -> Whiten:
    """Products in float32 take half as long, and seldom have to be redone."""
    threads = min(MAX_THREADS, PRODUCT_NUMBERS // math.prod(tile) ** 2)
    for dtype in (np.float32, np.float64):
        with threadpool_limits(1 if threads > 1 else None, "blas"):
            mean, covariance = _moments(chunks(), tile, dtype, threads)
            variances, axes = np.linalg.eigh(covariance)
        if variances[-dim] > FLOAT32_RANGE * (variances[-1] + mean @ mean):
            break
    return Whiten.from_spectrum(mean, variances[::-1], axes[:, ::-1], dim)


def _moments(
    chunks: Iterable[Chunk], tile: tuple[int, int, int], dtype: type, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the tiles of this shape into which the training patches divide."""
    side, values = tile[0], math.prod(tile)

    def sums(chunk: Chunk) -> tuple[int, np.ndarray, np.ndarray]:
        patches = chunk.cut().reshape(len(chunk.places), chunk.size, chunk.size, -1)
        tiles = sliding_window_view(patches, tile, axis=(1, 2, 3))[:, ::side, ::side]
        centred = RemoveMean()(tiles.reshape(-1, values).astype(dtype, copy=False))
        return len(centred), np.ones(len(centred), dtype) @ centred, centred.T @ centred

    count, total, products = 0, np.zeros(values), np.zeros((values, values))
    for rows, its_total, its_products in in_threads(sums, chunks, threads):
        count += rows
        total += its_total
        products += its_products
    mean = total / count
    return mean, products / count - np.outer(mean, mean)
