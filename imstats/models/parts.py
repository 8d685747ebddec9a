"""Filters, pooling and nonlinearities, which compose into the image models.

ica                 Layered(Filters(W), Unpooled(), Laplace())
one-layer           Layered(Filters(W), Squares(), Threshold(b))
one-layer-spline    Layered(Filters(W), Unpooled(), Spline(a, (-10, 10)))
two-layer           Layered(Filters(W), Pooling(Q), Threshold(b))
two-layer-spline    Layered(Filters(W), Pooling(Q), Spline(a, (0, 20)))
two-layer-flexible  Layered(Filters(W), Pooling(Q), Ramps(a, g, b))
three-layer         Layered(Filters(W), Pooling(Q), Ramps(a, g, b), Top(…))
mrf                 Layered(Convolution(W), Unpooled(), Rectifier(b))
"""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from imstats.devices import product


class Part(nn.Module):
    """A map from (batch, inputs) to (batch, outputs). Model files know it by `kind`."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        Part.kinds[cls.kind] = cls

    def arrays(self) -> dict[str, Tensor]:
        """The constructor's arguments, which a model file stores."""
        return self.state_dict()


def _square(x: Tensor) -> Tensor:
    return x * x  # on a CPU, several times faster than a general power


class Filters(Part):
    """s_i = w_iᵀx, with the w_i in the rows of `weight`."""

    kind = "filters"

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.clone())

    def forward(self, x: Tensor) -> Tensor:
        return product(x, self.weight)


class Convolution(Filters):
    """Each filter of `weight`, (filters, side, side), at every place inside a square image.

    Outputs run through the filters at the first place, then at the next, row by row.
    """

    kind = "convolution"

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
        return product(_square(s), self.weight)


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


def log_energy(y: Tensor) -> Tensor:
    """z = ln(1 + y)."""
    return (y + 1).log()  # on a CPU, faster than log1p


class Ramps(Part):
    """f_k(y) = a_k z + g_k r(2z + b_k), with z = ln(1 + y) and the ramp r(u) = u sigmoid(u).

    So each unit's exp f is a power of y, which bends into another power at a place of its own.
    """

    kind = "ramps"

    def __init__(self, slope: Tensor, gain: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.slope, self.gain, self.bias = (nn.Parameter(v.clone()) for v in (slope, gain, bias))

    def forward(self, y: Tensor) -> Tensor:
        z = log_energy(y)
        ramp = nn.functional.silu(torch.add(self.bias, z, alpha=2))
        return (self.slope * z).addcmul_(self.gain, ramp)


class Top(Part):
    """A third layer: g_j r(u_j), with u = V M (z − m) + b, and z and r as in `Ramps`.

    The `mean` m and the `whitening` M of z are not learned.
    """

    kind = "top"
    mean: Tensor
    whitening: Tensor

    def __init__(
        self, mean: Tensor, whitening: Tensor, weight: Tensor, bias: Tensor, gain: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("whitening", whitening.clone())
        self.weight, self.bias, self.gain = (nn.Parameter(v.clone()) for v in (weight, bias, gain))

    def drive(self, y: Tensor) -> Tensor:
        """u, of shape (batch, top units)."""
        white = product(log_energy(y) - self.mean, self.whitening)
        return product(white, self.weight) + self.bias

    def forward(self, y: Tensor) -> Tensor:
        return self.gain * nn.functional.silu(self.drive(y))


class Layered(nn.Module):
    """ln p⁰(x) = Σ_k f(y_k) + Σ_j top_j(y), with y = pooling(filters(x)), at any widths."""

    def __init__(
        self, filters: Filters, pooling: Part, nonlinearity: Part, top: Top | None = None
    ) -> None:
        super().__init__()
        self.filters, self.pooling, self.nonlinearity = filters, pooling, nonlinearity
        self.top = top

    @property
    def needs_sphere(self) -> bool:
        """In Rⁿ, Z is finite only if f falls towards −∞."""
        return not getattr(self.nonlinearity, "decays", False)

    def width(self, dim: int) -> int:
        """The number of first-layer outputs for one point."""
        count, side = self.filters.weight.shape[:2]
        sliding = isinstance(self.filters, Convolution)
        return count * (math.isqrt(dim) - side + 1) ** 2 if sliding else count

    def describe_widths(self) -> str:
        layers = {"filters": self.filters, "units": self.pooling, "top units": self.top}
        weights = {name: getattr(layer, "weight", ()) for name, layer in layers.items()}
        return ", ".join(f"{len(weight)} {name}" for name, weight in weights.items() if len(weight))

    def from_pooled(self, y: Tensor) -> Tensor:
        total = self.nonlinearity(y).sum(dim=-1)
        return total if self.top is None else total + self.top(y).sum(dim=-1)

    def forward(self, x: Tensor) -> Tensor:
        return self.from_pooled(self.pooling(self.filters(x)))
