"""The steps of preprocessing (Gutmann & Hyvärinen 2012, section 5.1).

Image steps map a (height, width) or (height, width, 3) array to another, in which NaN marks
transparent pixels. Patch steps map patches, one a row.
Each step prints as a line for the user, and its fields are what a file stores.
"""

import math
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import cv2
import numpy as np

from imstats.errors import require


@dataclass(frozen=True, eq=False)
class Step(ABC):
    kind: ClassVar[str]

    @abstractmethod
    def __call__(self, values: np.ndarray) -> np.ndarray: ...


class ImageStep(Step):
    pass


class PatchStep(Step):
    pass


def _peak(values: np.ndarray) -> np.floating | int:
    return np.fmax.reduce(values, axis=None) or 1


@dataclass(frozen=True, eq=False)
class Gamma(ImageStep):
    kind = "gamma"
    exponent: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.exponent == 1:
            return values
        require(not (values < 0).any(), "it has negative values, which gamma cannot take")
        return (values / _peak(values)) ** self.exponent

    def __str__(self) -> str:
        return f"{self.exponent:g}" + (" (values as stored)" if self.exponent == 1 else "")


@dataclass(frozen=True, eq=False)
class Downsample(ImageStep):
    kind = "downsample"
    factor: int

    def __call__(self, values: np.ndarray) -> np.ndarray:
        k = self.factor
        height, width = (length // k for length in values.shape[:2])
        whole = values[: k * height, : k * width]
        if k == 1 or not whole.size:
            return whole
        return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)

    def __str__(self) -> str:
        k = self.factor
        return "1 (full resolution)" if k == 1 else f"{k} (means of {k}×{k} pixels)"


@dataclass(frozen=True, eq=False)
class Intensity(ImageStep):
    kind = "intensity"
    transform: str

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.transform == "none":
            return values
        require(not (values < 0).any(), "it has negative values, which have no logarithm")
        # Zeros become the darkest level that was measured, whatever the file's scale.
        darkest = values.min(where=values > 0, initial=_peak(values))
        return np.log(np.maximum(values, darkest))

    def __str__(self) -> str:
        return self.transform


class Standardise(ImageStep):
    kind = "standardise"

    def __call__(self, values: np.ndarray) -> np.ndarray:
        mean = values.mean(dtype=np.float64)
        seen = ~np.isnan(values) if np.isnan(mean) else None
        if seen is not None and seen.any():
            mean = values[seen].mean(dtype=np.float64)
        centred = values - float(mean)
        data = centred.reshape(len(values), -1) if seen is None else centred[seen]
        centred /= (data.size and cv2.meanStdDev(data)[1].item()) or 1
        return centred

    def __str__(self) -> str:
        return "each image to mean 0 and variance 1"


@dataclass(frozen=True, eq=False)
class Scramble(Step):
    """Keep an image's amplitude spectrum and draw its phases at random.

    This makes control data, and is no part of what a model applies to new images.
    """

    kind = "scramble"
    seed: int

    def __call__(self, values: np.ndarray) -> np.ndarray:
        # Seeded by the image too: every pass must see the same one, and no two may share phases.
        rng = np.random.default_rng([self.seed, zlib.crc32(values.tobytes())])
        shape, planes = values.shape[:2], np.moveaxis(np.atleast_3d(np.nan_to_num(values)), 2, 0)
        phases = np.sign(np.fft.rfft2(rng.standard_normal(shape, np.float32)))
        spectra = np.fft.rfft2(planes)
        # Channels keep their phases relative to one another, and so their correlations.
        relative = (
            spectra * np.sign(spectra.sum(axis=0)).conj() if len(planes) > 1 else abs(spectra)
        )
        scrambled = np.moveaxis(np.fft.irfft2(relative * phases, shape), 0, 2)
        return np.where(np.isnan(values), np.nan, scrambled.reshape(values.shape))

    def __str__(self) -> str:
        return "random phases under each image's amplitude spectrum, as a control"


class RemoveMean(PatchStep):
    kind = "remove_mean"

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values - values.mean(axis=1, keepdims=True)

    def __str__(self) -> str:
        return "of each patch"


@dataclass(frozen=True, eq=False)
class Whiten(PatchStep):
    """x = V (patch − mean), with V = D^(−1/2) Eᵀ and its pseudoinverse V⁻ = E D^(1/2) (Eq. 23)."""

    kind = "whiten"
    mean: np.ndarray  # (pixels,)
    whitening: np.ndarray  # V, (dim, pixels)
    dewhitening: np.ndarray  # V⁻, (pixels, dim)
    variance_kept: float

    @classmethod
    def from_spectrum(
        cls, mean: np.ndarray, variances: np.ndarray, axes: np.ndarray, dim: int
    ) -> Self:
        """From the covariance's eigenvalues D, the largest first, and its eigenvectors E."""
        # Relative to the data's power, and well above what float32 pixels leave in a null space.
        rank = int((variances > 1e-9 * (variances[0] + mean @ mean)).sum())
        require(dim <= rank, f"dim is {dim}, but the training patches have rank {rank}")
        axes, scales = axes[:, :dim], np.sqrt(variances[:dim])
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(dim)])  # eigh's signs vary
        return cls(
            mean.astype(np.float32),
            (axes / scales).T.astype(np.float32, order="C"),
            (axes * scales).astype(np.float32, order="C"),
            float(variances[:dim].sum() / variances.sum()),
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values @ self.whitening.T - self.whitening @ self.mean

    def __str__(self) -> str:
        dim, pixels = self.whitening.shape
        return f"{dim} of {pixels} dimensions keep {self.variance_kept:.1%} of the variance"


@dataclass(frozen=True, eq=False)
class WhiteningFilter(PatchStep):
    """Correlate with `kernel` wherever it fits inside the patch (Gutmann & Hyvärinen 2010).

    Like `Whiten` this is x = V (patch − mean), and x is still a square image, row by row.
    """

    kind = "whitening_filter"
    kernel: np.ndarray  # (side, side)
    size: int  # of the patches

    @classmethod
    def from_tiles(cls, tiles: Whiten, size: int) -> Self:
        """The middle row of E D^(−1/2) Eᵀ, the whitening of small tiles that moves pixels least."""
        middle = tiles.dewhitening[len(tiles.mean) // 2] / np.linalg.norm(tiles.dewhitening, axis=0)
        return cls((middle @ tiles.whitening).reshape(math.isqrt(len(tiles.mean)), -1), size)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        side = self.size - len(self.kernel) + 1
        strip = cv2.filter2D(values.reshape(-1, self.size), -1, self.kernel, anchor=(0, 0))
        return strip.reshape(-1, self.size, self.size)[:, :side, :side].reshape(len(values), -1)

    @property
    def mean(self) -> np.ndarray:
        return np.zeros(self.size**2, np.float32)

    @cached_property
    def dewhitening(self) -> np.ndarray:
        """V⁻ = C Vᵀ (V C Vᵀ)⁻¹. Of the patches that give x, a smooth covariance C picks one."""
        pixels = np.indices((self.size, self.size)).reshape(2, -1)
        smooth = np.exp(-np.hypot(*(pixels[:, :, None] - pixels[:, None])) / self.size)
        filtered = self(smooth).T
        return np.linalg.solve(self(filtered), filtered).T.astype(np.float32)

    def __str__(self) -> str:
        side, inside = len(self.kernel), self.size - len(self.kernel) + 1
        return f"{side}×{side}, which leaves {inside}×{inside} = {inside**2} dimensions"


class Sphere(PatchStep):
    kind = "sphere"

    def __call__(self, values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(axis=1, keepdims=True)
        variance = np.einsum("ij,ij->i", centred, centred) / (values.shape[1] - 1)
        return centred / np.sqrt(variance)[:, None]  # Eq. 22

    def __str__(self) -> str:
        return "each patch to Σx = 0 and Σx² = n − 1"


STEPS: dict[str, type[Step]] = {
    step.kind: step for family in (ImageStep, PatchStep) for step in family.__subclasses__()
}


def apply_steps(steps: tuple[Step, ...], values: np.ndarray) -> np.ndarray:
    for step in steps:
        values = step(values) if values.size else values
    return values
