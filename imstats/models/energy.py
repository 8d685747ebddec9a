"""The one wrapper that turns any ln p⁰ into a model with a log-normaliser."""

import torch
from torch import Tensor, nn

from imstats.data.hdf5 import Tree
from imstats.data.preprocessing import Preprocessing
from imstats.errors import require


class EnergyModel(nn.Module):
    """ln p(x) = ln p⁰(x) + c, where c is learned like any parameter and estimates −ln Z (Eq. 5).

    `density` is any module that maps (batch, dim) to ln p⁰, of shape (batch,). The domain is Rⁿ,
    or with `sphere` the points with Σx = 0 and Σx² = n − 1, where p is a density by surface area.
    """

    def __init__(
        self,
        density: nn.Module,
        dim: int,
        *,
        sphere: bool = False,
        name: str = "model",
        preprocessing: Preprocessing | None = None,
    ) -> None:
        super().__init__()
        require(
            sphere or not getattr(density, "needs_sphere", False),
            f"{name} has no finite Z off the sphere: make patches without --no-sphere, or fit ica",
        )
        self.density = density
        self.c = nn.Parameter(torch.zeros(()))
        self.dim, self.sphere, self.name = dim, sphere, name
        self.preprocessing = preprocessing
        self.history: Tree = {}

    def forward(self, x: Tensor) -> Tensor:
        """ln p⁰(x)."""
        return self.density(x)

    def log_prob(self, x: Tensor) -> Tensor:
        """ln p⁰(x) + c."""
        return self(x) + self.c

    def require_preprocessing(self, preprocessing: Preprocessing) -> None:
        """Refuse patches whose coordinates mean something else than the model's."""
        require(
            self.preprocessing and self.preprocessing.fingerprint == preprocessing.fingerprint,
            f"the {self.name} model was fitted under another whitening than these patches have",
        )
