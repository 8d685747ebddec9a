"""The one wrapper that turns any ln p⁰ into a model with a log-normaliser."""

import numpy as np
import torch
from torch import Tensor, nn

from imstats.data.hdf5 import Tree
from imstats.data.preprocessing import Preprocessing
from imstats.errors import require
from imstats.models.parts import Layered

CHUNK_NUMBERS = (2**19, 2**24)  # on a CPU and on a GPU


def _like(x: Tensor, result: Tensor) -> Tensor:
    """A model computes in its own precision, and answers in that of `x`."""
    return result.to(x.dtype) if x.is_floating_point() else result


class EnergyModel(nn.Module):
    """ln p(x) = ln p⁰(x) + c, where c is learned like any parameter and estimates −ln Z (Eq. 5).

    `density` is any module that maps (batch, dim) to ln p⁰, of shape (batch,). The domain is Rⁿ,
    or with `sphere` the points with Σx = 0 and Σx² = n − 1, where p is a density by surface area.
    With `shape`, the module takes (batch, *shape), and the model takes that or (batch, dim).
    """

    def __init__(
        self,
        density: nn.Module,
        dim: int,
        *,
        sphere: bool = False,
        name: str = "model",
        preprocessing: Preprocessing | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__()
        require(
            sphere or not getattr(density, "needs_sphere", False),
            f"{name} has no finite Z off the sphere: make patches without --no-sphere, or fit ica",
        )
        self.density = density
        self.c = nn.Parameter(torch.zeros(()))
        self.dim, self.sphere, self.name = dim, sphere, name
        self.preprocessing, self.shape = preprocessing, shape
        self.history: Tree = {}

    def forward(self, x: Tensor) -> Tensor:
        """ln p⁰(x)."""
        return _like(x, self._log_density(x))

    def log_prob(self, x: Tensor | np.ndarray) -> Tensor:
        """ln p⁰(x) + c."""
        x = x if isinstance(x, Tensor) else torch.tensor(x, device=self.c.device)
        return _like(x, self._log_density(x) + self.c)

    def _log_density(self, x: Tensor) -> Tensor:
        x = x if self.shape is None else x.reshape(len(x), *self.shape)
        own = next(self.density.parameters(), None)
        dtype = torch.promote_types(x.dtype, self.c.dtype) if own is None else own.dtype
        return self.density(x.to(dtype) if x.is_floating_point() else x)

    @property
    def replayable(self) -> bool:
        """Whether a CUDA graph may record it. Another module might branch on its values."""
        return isinstance(self.density, Layered)

    @property
    def width(self) -> int:
        """About how many numbers a layer holds for one point."""
        return self.density.width(self.dim) if isinstance(self.density, Layered) else self.dim

    @property
    def chunk_rows(self) -> int:
        """How many points to evaluate at a time: on a CPU, as many as keep the work in cache."""
        return max(1, CHUNK_NUMBERS[self.c.is_cuda] // max(self.width, 160))

    def checked(self, x: Tensor, name: str) -> Tensor:
        """`x` in float32, if its rows are points of the model's domain."""
        require(
            x.ndim == 2 and len(x) and x.shape[1] == self.dim,
            f"the {name} data must have shape (count, {self.dim}), not {tuple(x.shape)}",
        )
        require(x.sum().isfinite(), f"the {name} data hold NaN or infinite values")
        if self.sphere:
            off = torch.stack([x.mean(dim=1), x.norm(dim=1) / (self.dim - 1) ** 0.5 - 1]).abs()
            require(
                off.max() < 1e-3, f"the {name} data do not lie on the sphere Σx = 0, Σx² = n − 1"
            )
        return x.float()

    def require_domain(self, dim: int, sphere: bool) -> None:
        require(
            (dim, sphere) == (self.dim, self.sphere),
            "the noise and the model must have one domain: the same dim, on or off the sphere",
        )

    def require_preprocessing(self, preprocessing: Preprocessing) -> None:
        """Refuse patches whose coordinates mean something else than the model's."""
        require(
            self.preprocessing and self.preprocessing.matches(preprocessing),
            f"the {self.name} model was fitted under another whitening than these patches have",
        )
