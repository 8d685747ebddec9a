"""Standard errors for means over patches, which overlap and come from few images."""

import math

import numpy as np

MIN_BLOCKS = 16  # with fewer, a standard error is itself too uncertain


def position_blocks(positions: np.ndarray, size: int) -> np.ndarray:
    """Number the nearly independent blocks in which patches at (image, row, column) lie.

    Blocks are whole images if there are enough. Otherwise they are the largest squares of which
    there are enough, but at least two patches wide, so that most overlaps fall inside a block.
    """
    side = 2 * size
    while side <= positions[:, 1:].max():
        side *= 2
    while True:
        cells = positions // [1, side, side]
        blocks = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
        shares = np.bincount(blocks) / len(blocks)
        if 1 / (shares**2).sum() >= MIN_BLOCKS or side == 2 * size:
            return blocks
        side //= 2


def standard_error(values: np.ndarray, blocks: np.ndarray) -> float:
    """Of the mean of `values`, which may depend on each other in any way within a block."""
    sums = np.bincount(blocks, values - values.mean(dtype=np.float64))
    if len(sums) < 2:
        return float(values.std())  # one block counts as one observation
    return math.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(values)
