"""ln Z = ln ∫ p⁰, found without NCE, to check ĉ against: a right fit has ĉ + ln Z = 0."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from imstats.errors import require
from imstats.models.energy import EnergyModel
from imstats.models.parts import Laplace, Layered, Unpooled


def exact_log_z(model: EnergyModel) -> float | None:
    """(n/2) ln 2 − ln |det W| for ICA in Rⁿ with n filters; None for any other model."""
    match model.density:
        case Layered(pooling=Unpooled(), nonlinearity=Laplace(), filters=filters) if (
            not model.sphere and len(filters.weight) == model.dim
        ):
            weight = filters.weight.detach().cpu().double()
            return model.dim / 2 * math.log(2) - weight.slogdet().logabsdet.item()
    return None


@torch.no_grad()
def quadrature_log_z(
    model: EnergyModel,
    resolution: int = 150,
    scale: float = 1.0,
    centre: float | Sequence[float] = 0.0,
) -> float:
    """Integrate in float64 over R¹ to R³, the circle (n = 3) or the 2-sphere (n = 4).

    In Rⁿ the mass must lie around `centre`, with a spread of the order of `scale`.
    """
    points, log_weights = quadrature_rule(model.dim, model.sphere, resolution, scale)
    points = points + torch.as_tensor(centre, dtype=points.dtype, device="cpu")
    exact = copy.deepcopy(model).cpu().double()
    log_density = torch.cat([exact(chunk) for chunk in points.split(2**16)])
    return (log_density + log_weights).logsumexp(dim=0).item()


def quadrature_rule(
    dim: int, sphere: bool, resolution: int = 150, scale: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Points, (count, dim), and the logarithm of the volume or area that each stands for."""
    require(
        dim in ((3, 4) if sphere else (1, 2, 3)),
        f"quadrature needs n from 1 to 3, or n of 3 or 4 on the sphere, not {dim}",
    )
    points, weights = (
        _sphere_rule(dim, resolution) if sphere else _space_rule(dim, resolution, scale)
    )
    return points, weights.log()


def _midpoints(count: int) -> Tensor:
    return (torch.arange(count, dtype=torch.float64) + 0.5) / count


def _space_rule(dim: int, resolution: int, scale: float) -> tuple[Tensor, Tensor]:
    # x = scale sinh(t) is fine at the peak and reaches 27 scales out.
    count = resolution * (1 if dim == 3 else 8)
    t = 8 * _midpoints(count) - 4
    axis, widths = scale * t.sinh(), scale * t.cosh() * 8 / count
    points, sides = (torch.cartesian_prod(*[v] * dim).reshape(-1, dim) for v in (axis, widths))
    return points, sides.prod(dim=1)


def _sphere_rule(dim: int, resolution: int) -> tuple[Tensor, Tensor]:
    count = resolution * (2 if dim == 4 else 16)
    angles = 2 * math.pi * _midpoints(count)
    unit = torch.stack([angles.cos(), angles.sin()], dim=1)
    weights = torch.full_like(angles, 2 * math.pi / count)
    if dim == 4:  # circles at Gauss-Legendre heights, for area on a 2-sphere is even in height
        heights, bands = map(torch.from_numpy, np.polynomial.legendre.leggauss(resolution))
        circles = torch.kron((1 - heights**2).sqrt()[:, None], unit)
        unit = torch.column_stack([circles, heights.repeat_interleave(count)])
        weights = torch.kron(bands, weights)
    plane = torch.linalg.svd(torch.ones(1, dim, dtype=torch.float64)).Vh[1:]  # spans Σx = 0
    radius = math.sqrt(dim - 1)
    return radius * unit @ plane, weights * radius ** (dim - 2)
