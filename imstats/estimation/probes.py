"""Try a user's module on a few points, and refuse it before the fit if it cannot be fitted."""

import copy
import warnings

import torch
from torch import Tensor, nn

from imstats.devices import for_float64
from imstats.errors import ImstatsError, require
from imstats.estimation.estimators import Estimator
from imstats.estimation.family import UNDEFINED, Family
from imstats.estimation.problems import Problems
from imstats.models.energy import EnergyModel

PROBE_ROWS = 101  # no likely width, so that a sum over the wrong axis shows


def device_of(module: nn.Module) -> torch.device:
    require(
        isinstance(module, nn.Module),
        f"the model must be an instance of torch.nn.Module, not {module!r}",
    )
    return for_float64(next(module.parameters(), torch.empty(0))).device


@torch.enable_grad()
def probe(
    module: nn.Module,
    data: Tensor,
    shape: tuple[int, ...],
    sphere: bool,
    dtypes: list[torch.dtype],
    estimator: Estimator,
) -> Family:
    """A copy of `module` with a c, in the first of `dtypes` that it can run in."""
    for dtype in dtypes:
        model = copy.deepcopy(_wrapped(module, data.shape[1], sphere))
        model.require_domain(data.shape[1], sphere)
        if sphere:
            model.checked(data, "given")
        model.shape, model.history = model.shape or shape, {}
        model.to(data.device).to(dtype).eval()
        x = data[:PROBE_ROWS].to(dtype if data.is_floating_point() else data.dtype)
        try:
            output = model.density(x.reshape(len(x), *model.shape))
            break
        except (RuntimeError, IndexError, ValueError) as error:
            # A module may make float32 tensors of its own, which refuse to meet float64 ones.
            if dtype == dtypes[-1]:
                given = (len(x), *model.shape)
                raise ImstatsError(f"the model fails on data of shape {given}: {error}") from error
    _check_output(model, x, output)
    family = Family(model)
    family.vectorised = _can_vectorise(family, x)
    family.columnwise = not family.vectorised and _can_differentiate_twice(family, x)
    estimator.check(family, x)
    return family


def _wrapped(module: nn.Module, dim: int, sphere: bool) -> EnergyModel:
    if isinstance(module, EnergyModel):
        return module
    return EnergyModel(module, dim, sphere=sphere, name=type(module).__name__)


def _check_output(model: EnergyModel, x: Tensor, output: object) -> None:
    found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
    if not isinstance(output, Tensor) or output.shape != (len(x),):
        raise ImstatsError(
            f"the model must return a tensor with one ln p⁰ for each point, of shape ({len(x)},), "
            f"but it returned {found}"
        )
    _require_values(output, "data")
    half = model(x[: len(x) // 2 + 1])
    tolerance = torch.finfo(model.c.dtype).eps ** 0.5 * output.abs().max().item()
    require(
        torch.allclose(half.to(output), output[: len(half)], rtol=0, atol=tolerance),
        "the model's ln p⁰ for a point is random, or depends on the other points of the batch",
    )
    learned = [value for value in model.density.parameters() if value.requires_grad]
    if not learned:
        return  # only c is fitted
    weights = torch.linspace(1, 2, len(x)).to(output)
    gradients = (
        torch.autograd.grad(output @ weights, learned, allow_unused=True)
        if output.requires_grad
        else []
    )
    connected = [gradient for gradient in gradients if gradient is not None]
    require(
        connected,
        "the model's output has no gradient in its parameters; look for detach(), item(), "
        "no_grad() or NumPy in its forward",
    )
    require(
        any(gradient.any() for gradient in connected),
        "the model's gradient is 0 in every parameter; try random initial values",
    )


def require_defined(problems: Problems, theta: Tensor) -> None:
    """Refuse a start at which the objective or its gradient is not finite, and say why."""
    for group, at in problems.groups(theta):
        try:
            data, noise = group.sample.split(group.terms(at))
        except UNDEFINED as error:
            raise ImstatsError(f"the model fails on some of the data or noise: {error}") from error
        _require_values(data, "data")
        _require_values(noise, "noise")
        _, gradient = group.evaluate(at, torch.arange(len(at), device=at.device))
        require(
            gradient.isfinite().all(),
            "the model's gradient is NaN or infinite at its start; look for a root, power or "
            "logarithm of 0 or less, even in a branch that torch.where drops",
        )


def _require_values(log_density: Tensor, kind: str) -> None:
    """Noise may fall where the model has no mass. Data may not."""
    share = f"of the {log_density.numel():,} {kind} points tried"
    wrong = (log_density.isnan() | log_density.isposinf()).sum()
    advice = "; return -inf outside its support, or give noise that stays inside it"
    require(
        not wrong,
        f"the model returns NaN or +inf for {wrong:,} {share}" + advice * (kind == "noise"),
    )
    empty = log_density.isneginf().sum()
    require(kind == "noise" or not empty, f"the model returns -inf for {empty:,} {share}")


def _can_vectorise(family: Family, x: Tensor) -> bool:
    with warnings.catch_warnings(action="error"):  # vmap warns where it would loop
        try:
            for rows in x[:3], x[:1]:
                twice = family.start().expand(2, -1), rows.T.repeat(2, 1, 1).mT
                family.mapped(EnergyModel.forward, *twice)
        except (RuntimeError, IndexError, ValueError, UserWarning):
            return False
    return True


def _can_differentiate_twice(family: Family, x: Tensor) -> bool:
    start, few = family.start()[None], x[None, :3]
    try:
        return torch.allclose(family.by_parameter(start, few), family.by_point(start, few), 1e-3)
    except RuntimeError:
        return False
