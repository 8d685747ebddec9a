"""The colour of filters. Images are (count, height, width, 3), in red, green and blue."""

from typing import NamedTuple

import numpy as np

KINDS = ("light–dark", "red–green", "blue–yellow")
OPPONENT_AXES = np.array([[1, 1, 1], [1, -1, 0], [-1, -1, 2]]) / np.sqrt([[3], [2], [6]])


class Colours(NamedTuple):
    """Each image as one spatial pattern times one colour, as nearly as it can be."""

    direction: np.ndarray  # that colour, of norm 1, along the opponent axes, (count, 3)
    purity: np.ndarray  # the share of the image's power that this leaves
    pattern: np.ndarray  # (count, height, width)

    @property
    def kind(self) -> np.ndarray:
        """An index into `KINDS`: the axis to which the colour lies nearest."""
        return np.abs(self.direction).argmax(axis=1)


def principal_colours(images: np.ndarray) -> Colours:
    opponent = images.reshape(len(images), -1, 3) @ OPPONENT_AXES.T
    powers, axes = np.linalg.eigh(opponent.mT @ opponent)
    direction = axes[..., -1]
    direction *= np.sign(np.take_along_axis(direction, np.abs(direction).argmax(1)[:, None], 1))
    pattern = (opponent @ direction[..., None]).reshape(images.shape[:3])
    return Colours(direction, powers[:, -1] / powers.sum(axis=1).clip(min=1e-300), pattern)


def patterns(images: np.ndarray) -> np.ndarray:
    """Grey images as they are, and each colour image along its own principal colour."""
    return principal_colours(images).pattern if images.ndim == 4 else images
