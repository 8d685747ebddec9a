"""The learned nonlinearity: a cubic B-spline."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from imstats.models.parts import Part

# Between two knots a cubic B-spline is (1, u, u², u³) B (a_j, …, a_j+3)ᵀ / 6, with u from 0 to 1.
B_SPLINE = [[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]


class Spline(Part):
    """f(y) = Σ_j a_j B_j(y), one cubic B-spline for all units, constant outside `interval`.

    The knots are evenly spaced, and m coefficients give m − 3 pieces (Appendix C.3).
    """

    kind = "spline"
    basis: Tensor

    def __init__(self, coefficients: Tensor, interval: Tensor | tuple[float, float]) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(coefficients.clone())
        self.low, self.high = map(float, interval)
        self.register_buffer("basis", coefficients.new_tensor(B_SPLINE), persistent=False)

    def arrays(self) -> dict[str, Tensor]:
        return self.state_dict() | {"interval": torch.tensor([self.low, self.high])}

    def forward(self, y: Tensor) -> Tensor:
        pieces = len(self.coefficients) - 3
        knots = (y - self.low).mul_(pieces / (self.high - self.low))
        knots = nn.functional.hardtanh(knots, 0, pieces)  # a clamp with a faster gradient
        piece = knots.detach().long().clamp_(0, pieces)
        u = knots.frac()
        windows = nn.functional.pad(self.coefficients, (0, 1)).unfold(0, 4, 1)  # + the right end
        table = (self.basis[:, None] * windows).sum(dim=-1) / 6
        a, b, c, d = _look_up(table, piece)
        return (((d * u).add_(c) * u).add_(b) * u).add_(a)


def _look_up(table: Tensor, index: Tensor) -> Sequence[Tensor]:
    """table[:, index], by the fastest way whose gradient is the same on every run."""
    # Several copies of the table let threads share out the gradient's sums.
    shares = index.reshape(math.gcd(index.numel(), 32), -1)
    if index.is_cuda and table.requires_grad:
        # There gather adds its gradient in no fixed order, and so does an embedding of few rows.
        offsets = table.shape[1] * torch.arange(len(shares), device=index.device)[:, None]
        rows = (shares + offsets).view(index.shape)
        return nn.functional.embedding(rows, table.T.repeat(len(shares), 1)).unbind(dim=-1)
    return [row.expand(len(shares), -1).gather(1, shares).view(index.shape) for row in table]
