"""The way from pixels to a model's coordinates and back, as patch and model files store it."""

import hashlib
import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from imstats.data.hdf5 import Tree
from imstats.data.steps import (
    STEPS,
    Downsample,
    ImageStep,
    PatchStep,
    Sphere,
    Step,
    Whiten,
    WhiteningFilter,
    apply_steps,
)

ROUNDING = 1e-3  # another sample of the same images moves the whitening a hundred times as far


def _close(a: Any, b: Any) -> bool:
    if isinstance(a, str) or np.shape(a) != np.shape(b):
        return np.array_equal(a, b)
    return bool(np.linalg.norm(a - b) <= ROUNDING * np.linalg.norm(a))


@dataclass(frozen=True, eq=False)
class Preprocessing:
    shape: tuple[int, int, int]  # a patch's height, width and channels
    steps: tuple[Step, ...]
    min_variance: float  # patches of a standardised image with less were not sampled

    @property
    def colour(self) -> bool:
        return self.shape[2] == 3

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """That of a patch as an array: a grey one has no axis for channels."""
        return self.shape if self.colour else self.shape[:2]

    @property
    def whiten(self) -> Whiten | WhiteningFilter:
        return next(step for step in self.steps if isinstance(step, Whiten | WhiteningFilter))

    @property
    def dim(self) -> int:
        return self.whiten(np.zeros((1, math.prod(self.shape)), np.float32)).shape[1]

    @property
    def downsample(self) -> int:
        return next(step.factor for step in self.steps if isinstance(step, Downsample))

    @property
    def sphere(self) -> bool:
        return any(isinstance(step, Sphere) for step in self.steps)

    @property
    def fingerprint(self) -> str:
        """Equal for two files exactly when their steps are."""
        digest = hashlib.sha256(repr(self.shape).encode())
        for step in self.steps:
            digest.update(step.kind.encode())
            for value in asdict(step).values():
                is_text = isinstance(value, str)
                digest.update(value.encode() if is_text else np.asarray(value, "<f8").tobytes())
        return digest.hexdigest()[:16]

    def matches(self, other: Self) -> bool:
        """Whether the coordinates mean the same, but for rounding, which differs by processor."""
        if self.fingerprint == other.fingerprint:
            return True
        kinds, other_kinds = ([step.kind for step in each.steps] for each in (self, other))
        return (self.shape, kinds) == (other.shape, other_kinds) and all(
            _close(value, getattr(theirs, name))
            for ours, theirs in zip(self.steps, other.steps, strict=True)
            for name, value in asdict(ours).items()
        )

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """A whole image as it is when patches are cut from it."""
        return apply_steps(tuple(s for s in self.steps if isinstance(s, ImageStep)), image)

    def encode(self, patches: np.ndarray) -> np.ndarray:
        """Patches of a prepared image, (count, pixels), as coordinates, (count, dim)."""
        return apply_steps(tuple(s for s in self.steps if isinstance(s, PatchStep)), patches)

    def to_pixels(self, x: np.ndarray) -> np.ndarray:
        """V⁻x (Eq. 23), as patches, up to each patch's mean and contrast."""
        return (x @ self.whiten.dewhitening.T).reshape(-1, *self.patch_shape)

    def to_tree(self) -> Tree:
        return {
            "shape": self.shape,
            "min_variance": self.min_variance,
            "fingerprint": self.fingerprint,
            "steps": {step.kind: {"order": i} | asdict(step) for i, step in enumerate(self.steps)},
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        steps = {
            fields.pop("order"): STEPS[kind](**fields) for kind, fields in tree["steps"].items()
        }
        shape, chain = tuple(tree["shape"]), tuple(steps[i] for i in sorted(steps))
        found = cls(shape, chain, float(tree["min_variance"]))
        if found.fingerprint != tree["fingerprint"]:
            raise ValueError("its preprocessing does not match its fingerprint")
        return found
