"""Filters, pooling and nonlinearities, which compose into the paper's image models.

ica                 Layered(Filters(W), Unpooled(), Laplace())
one-layer           Layered(Filters(W), Squares(), Threshold(b))
one-layer-spline    Layered(Filters(W), Unpooled(), Spline(a, (-10, 10)))
two-layer           Layered(Filters(W), Pooling(Q), Threshold(b))
two-layer-spline    Layered(Filters(W), Pooling(Q), Spline(a, (0, 20)))
mrf                 Layered(Convolution(W), Unpooled(), Rectifier(b))
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

# Between two knots a cubic B-spline is (1, u, u², u³) B (a_j, …, a_j+3)ᵀ / 6, with u from 0 to 1.
B_SPLINE = [[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]


class Part(nn.Module):
    """A map from (batch, inputs) to (batch, outputs). Model files know it by `kind`."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        Part.kinds[cls.kind] = cls

    def arrays(self) -> dict[str, Tensor]:
        """The constructor's arguments, which a model file stores."""
        return self.state_dict()


def _product(x: Tensor, weight: Tensor) -> Tensor:
    # Under autocast the product is in bfloat16, and whatever follows it must not be.
    return nn.functional.linear(x, weight).to(weight.dtype)


def _square(x: Tensor) -> Tensor:
    return x * x  # on a CPU, several times faster than a general power


class Filters(Part):
    """s_i = w_iᵀx, with the w_i in the rows of `weight`."""

    kind = "filters"

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.clone())

    def forward(self, x: Tensor) -> Tensor:
        return _product(x, self.weight)


class Convolution(Part):
    """Each filter of `weight`, (filters, side, side), at every place inside a square image.

    Outputs run through the filters at the first place, then at the next, row by row.
    """

    kind = "convolution"

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.clone())

    def forward(self, x: Tensor) -> Tensor:
        side = math.isqrt(x.shape[1])
        images = x.reshape(-1, side, side, 1).permute(0, 3, 1, 2)  # channels last is the fastest
        maps = nn.functional.conv2d(images, self.weight[..., None].permute(0, 3, 1, 2))
        return maps.permute(0, 2, 3, 1).flatten(1).to(self.weight.dtype)


class Unpooled(Part):
    """y_k = s_k."""

    kind = "unpooled"

    def forward(self, s: Tensor) -> Tensor:
        return s


class Squares(Part):
    """y_k = s_k², which is pooling with Q = I."""

    kind = "squares"

    def forward(self, s: Tensor) -> Tensor:
        return _square(s)


class Pooling(Part):
    """y_k = Σ_i Q_ki s_i² (Eq. 24). The parameter is √Q, which keeps Q ≥ 0."""

    kind = "pooling"

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.root = nn.Parameter(weight.sqrt())

    @property
    def weight(self) -> Tensor:
        """Q, of shape (units, filters)."""
        return _square(self.root)

    def arrays(self) -> dict[str, Tensor]:
        return {"weight": self.weight.detach()}

    def forward(self, s: Tensor) -> Tensor:
        return _product(_square(s), self.weight)


class Laplace(Part):
    """f(y) = −√2 |y|, the log-density of a Laplacian of variance 1, less its constant."""

    kind = "laplace"
    decays = True

    def forward(self, y: Tensor) -> Tensor:
        return -math.sqrt(2) * y.abs()


class Threshold(Part):
    """f(y) = f_th(ln(1 + y) + b), with f_th(u) = ln(1 + exp(4u)) / 4 (Fig. 10).

    The paper's f_th is 0.003 lower, a constant that c absorbs.
    """

    kind = "threshold"

    def __init__(self, bias: Tensor) -> None:
        super().__init__()
        self.bias = nn.Parameter(bias.clone())

    def forward(self, y: Tensor) -> Tensor:
        gain = self.bias.exp()
        exp_u = torch.addcmul(gain, gain, y)  # = exp(ln(1 + y) + b), which saves a logarithm
        return 0.25 * _square(_square(exp_u)).log1p()


class Rectifier(Part):
    """f(y) = f_th(y + b), with one b for each filter of a convolution."""

    kind = "rectifier"

    def __init__(self, bias: Tensor) -> None:
        super().__init__()
        self.bias = nn.Parameter(bias.clone())

    def forward(self, y: Tensor) -> Tensor:
        places = y.shape[1] // len(self.bias)
        minus_4u = torch.add(-4 * self.bias.repeat(places), y, alpha=-4)
        return -0.25 * nn.functional.logsigmoid(minus_4u)  # on a CPU, twice as fast as softplus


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


class Layered(nn.Module):
    """ln p⁰(x) = Σ_k f(y_k), with y = pooling(filters(x)). The layers may have any widths."""

    def __init__(self, filters: Filters | Convolution, pooling: Part, nonlinearity: Part) -> None:
        super().__init__()
        self.filters, self.pooling, self.nonlinearity = filters, pooling, nonlinearity

    @property
    def needs_sphere(self) -> bool:
        """In Rⁿ, Z is finite only if f falls towards −∞."""
        return not getattr(self.nonlinearity, "decays", False)

    def width(self, dim: int) -> int:
        """The number of first-layer outputs for one point."""
        count, side = self.filters.weight.shape[:2]
        sliding = isinstance(self.filters, Convolution)
        return count * (math.isqrt(dim) - side + 1) ** 2 if sliding else count

    def forward(self, x: Tensor) -> Tensor:
        return self.nonlinearity(self.pooling(self.filters(x))).sum(dim=-1)
