"""The second pass over the images, which fits the whitening to the training patches."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from imstats.data.collection import Collection
from imstats.data.positions import Chunk, Part
from imstats.data.settings import FILTER_SIDE
from imstats.data.steps import RemoveMean, Whiten, WhiteningFilter
from imstats.data.threads import MAX_THREADS, in_threads

LARGER_CHUNKS = 4  # or adding up their products would cost as much as making them
PRODUCT_NUMBERS = 2**25  # in the matrices that all threads hold at once
FLOAT32_RANGE = 1e-5  # of the largest variance; rounding would show in one below that


def fit_whitening(collection: Collection) -> Whiten | WhiteningFilter:
    settings = collection.settings
    if settings.whitening == "pca":
        return _fit_pca(collection, settings.size, settings.dim)
    tiles = _fit_pca(collection, FILTER_SIDE, FILTER_SIDE**2 - 1)
    return WhiteningFilter.from_tiles(tiles, settings.size)


def _fit_pca(collection: Collection, side: int, dim: int) -> Whiten:
    """Products in float32 take half as long, and seldom have to be redone."""
    threads = min(MAX_THREADS, PRODUCT_NUMBERS // side**4)
    for dtype in (np.float32, np.float64):
        with threadpool_limits(1 if threads > 1 else None, "blas"):
            mean, covariance = _moments(collection, side, dtype, threads)
            variances, axes = np.linalg.eigh(covariance)
        if variances[-dim] > FLOAT32_RANGE * (variances[-1] + mean @ mean):
            break
    return Whiten.from_spectrum(mean, variances[::-1], axes[:, ::-1], dim)


def _moments(
    collection: Collection, side: int, dtype: type, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the tiles of this side into which the training patches divide."""
    size = collection.settings.size

    def sums(chunk: Chunk) -> tuple[int, np.ndarray, np.ndarray]:
        patches = chunk.cut().reshape(-1, size, size)
        tiles = sliding_window_view(patches, (side, side), axis=(1, 2))[:, ::side, ::side]
        centred = RemoveMean()(tiles.reshape(-1, side**2).astype(dtype, copy=False))
        return len(centred), np.ones(len(centred), dtype) @ centred, centred.T @ centred

    count, total, products = 0, np.zeros(side**2), np.zeros((side**2, side**2))
    chunks = collection.chunks("whitening", Part.FIT, Part.HOLDOUT, larger=LARGER_CHUNKS)
    for rows, its_total, its_products in in_threads(sums, chunks, threads):
        count += rows
        total += its_total
        products += its_products
    mean = total / count
    return mean, products / count - np.outer(mean, mean)
