"""Images in a NumPy or MATLAB array, whose axes have no names."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imstats.data.arrays import read_array
from imstats.data.decoding.matlab import read_variable
from imstats.data.decoding.picture import Picture, check_real, check_size, could_hold_images
from imstats.errors import ImstatsError, require

SUFFIXES = (".npy", ".mat")
PROBES = 4096
HOW_TO_SAY = "give --axes, with n for the images, y for rows, x for columns and c for colours"


class Layout(NamedTuple):
    axes: str | None = None  # such as "yxn"
    variable: str | None = None  # of a .mat file


USUAL = Layout()


def read(path: Path, layout: Layout) -> Iterator[Picture]:
    array = load(path, layout.variable)
    if could_hold_images(array.shape):
        for image in arranged(array, layout.axes, is_matlab(path)):
            check_size(*image.shape)
            yield as_picture(image)


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def load(path: Path, variable: str | None) -> np.ndarray:
    return read_variable(path, variable) if is_matlab(path) else read_array(path)


def as_picture(image: np.ndarray) -> Picture:
    """From (height, width, channels): grey or RGB, and then any alpha."""
    channels = image.shape[-1]
    pixels = image[..., 0] if channels < 3 else image[..., :3]
    return Picture(pixels, image[..., -1] if channels in (2, 4) else None)


def arranged(array: np.ndarray, axes: str | None, matlab: bool) -> np.ndarray:
    """A view of shape (images, height, width, channels)."""
    check_real(array)
    if not axes:
        array = array.squeeze()
        axes = _usual_axes(array.shape, matlab)
        require(
            axes != "yxc" or array.shape[-1] == 3 or _is_mask_like(array[..., 3]),
            f"its shape {array.shape} is ambiguous, as RGBA or four images: {HOW_TO_SAY}",
        )
        _require_picture_like(array, axes)
    require(
        len(axes) == array.ndim, f"its shape is {array.shape}, which --axes {axes} does not fit"
    )
    absent = [letter for letter in "nc" if letter not in axes]
    whole = array.reshape(*array.shape, *[1] * len(absent))
    whole = whole.transpose([[*axes, *absent].index(letter) for letter in "nyxc"])
    require(whole.shape[-1] <= 4, f"under --axes {axes} it has {whole.shape[-1]} colour channels")
    return whole


def _usual_axes(shape: tuple[int, ...], matlab: bool) -> str:
    """NumPy has the index of the images first, and MATLAB last."""
    match shape, matlab:
        case (_, _), _:
            return "yx"
        case (first, _, last), True if 3 not in (first, last):
            return "yxn"
        case (_, _, 3, _), True:
            return "yxcn"
        case (first, _, last), False if first > 4 and last in (3, 4):
            return "yxc"
        case (first, _, last), False if first != 3 and last > 4:
            return "nyx"
        case (_, second, _, 3 | 4), False if second > 4:
            return "nyxc"
        case (_, 3, _, last), False if last > 4:
            return "ncyx"
    raise ImstatsError(f"its shape {shape} is ambiguous: {HOW_TO_SAY}")


def _is_mask_like(plane: np.ndarray) -> bool:
    return bool(((plane == 0) | (plane == plane.max())).mean() > 0.5)


def _require_picture_like(array: np.ndarray, axes: str) -> None:
    """Neighbours in an image are alike, and not far more so along some other axis."""
    rng = np.random.default_rng(0)
    here = rng.integers(np.array(array.shape) - 1, size=(PROBES, array.ndim))
    with np.errstate(all="ignore"):  # NaN and flat arrays are dealt with later
        correlations = {
            letter: np.corrcoef(array[*here.T], array[*(here + step).T], dtype=np.float64)[0, 1]
            for letter, step in zip(axes, np.eye(array.ndim, dtype=int), strict=True)
            if letter != "c"
        }
    most = max(correlations.values())
    require(
        not (most > 0.3 and min(correlations["y"], correlations["x"]) < 0.3 * most),
        f"its shape {array.shape} is ambiguous, for with the axes {axes} its values do not look "
        f"like images: {HOW_TO_SAY} (or for patches, one a row, use imstats import)",
    )
