"""The nonlinearities, and the inputs that they get (Figs. 10, 14, 16 and 21 of the paper)."""

from copy import deepcopy

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from imstats.analysis.pooling import live_outputs, low_frequency_units
from imstats.analysis.responses import responses
from imstats.analysis.splines import spline_shape, spline_values
from imstats.errors import require
from imstats.models.energy import EnergyModel
from imstats.models.model_file import has_part, layers_of
from imstats.models.parts import Convolution, Pooling, Rectifier, Threshold, Unpooled
from imstats.models.spline import Spline
from imstats.plots.pooling import LOW_COLOUR
from imstats.sampling.noise import white_noise

GAINS = [1, 50, 100, 200, 300, 400, 500]
ENERGY_RANGE, SIGNED_RANGE = (0.0, 8.0), (-6.0, 6.0)
BINS = 40


@torch.no_grad()
def plot_thresholding() -> Figure:
    """The family f(y) = f_th(ln(ay + 1) + b), and the two functions that it is made of."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    compression, rectification, both = figure.subplots(1, 3)
    y = torch.linspace(0, 2, 400)[:, None] ** 2
    u, scaled = 2 * y, y * torch.tensor(GAINS)
    compression.plot(y, scaled.log1p(), color="black", linewidth=1)
    for gain, height in zip(GAINS, scaled[-1].log1p().tolist(), strict=True):
        if gain in (1, 50, 500):
            compression.annotate(f"a = {gain}", (4, height + 0.12), ha="right")
    for bias, style in [(-3.0, "C0-"), (-5.0, "C3--")]:
        rectification.plot(u, Rectifier(torch.tensor([bias]))(u), style, label=f"b = {bias:g}")
        values = Threshold(torch.tensor([bias]))(scaled)
        both.plot(y, values, style, linewidth=1)
        steepest = (values.diff(dim=0) / y.diff(dim=0)).argmax(dim=0)[1:]  # a = 1 bends later
        both.plot(y[steepest, 0], values[steepest, range(1, len(GAINS))], style[:2] + "s", ms=3)
    compression.set(title="Compression", xlabel="$y$", ylabel=r"$\ln(ay + 1)$", ylim=(0, 8.4))
    rectification.set(title="Rectification", xlabel="$u$", ylabel="$f_{th}(u + b)$")
    both.set(title="Both; squares end the convex part", xlabel="$y$", ylabel="$f(y; a, b)$")
    rectification.legend()
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure


@torch.no_grad()
def plot_nonlinearity(model: EnergyModel, data: np.ndarray) -> Figure:
    """The learned f, beside the distribution of its input for `data`, (count, dim), and noise."""
    require(not has_part(model, Convolution), f"{model.name} has a fixed nonlinearity")
    model = deepcopy(model).cpu()
    nonlinearity, signed = layers_of(model).nonlinearity, has_part(model, Unpooled)
    noise = white_noise(model).sample(len(data), torch.Generator().manual_seed(0)).x
    inputs = {"images": responses(model, data).second, "noise": responses(model, noise).second}
    pooled, units = has_part(model, Pooling), inputs["images"].shape[1]
    live = live_outputs(model)
    scales = np.ones(units) if signed else inputs["images"].mean(axis=0)

    figure = Figure(figsize=(12, 4.4), layout="constrained")
    grid = figure.subplots(1, 3 if isinstance(nonlinearity, Spline) else 2)
    if isinstance(nonlinearity, Spline):
        start = model.history.get("start_coefficients")
        interval = spline_shape(nonlinearity, inputs["images"][:, live]).interval
        grid[0].axvspan(*interval, color="0.9", label="99% of inputs")
        _draw_spline(grid[0], nonlinearity, start, (nonlinearity.low, nonlinearity.high))
    if signed and isinstance(nonlinearity, Spline):
        _draw_spline(grid[1], nonlinearity, start, interval)
        grid[1].set_title("Where 99% of its inputs lie")
    else:
        low = low_frequency_units(model) if pooled else np.zeros(units, bool)
        y = np.linspace(*(SIGNED_RANGE if signed else ENERGY_RANGE), 321)
        values = nonlinearity(torch.from_numpy(np.outer(y, scales)).float()) + model.c / units
        _draw_units(grid[-2], y, values.numpy().T[live], low[live])
    edges = np.linspace(*(SIGNED_RANGE if signed else ENERGY_RANGE), BINS + 1)
    for (name, y), style in zip(inputs.items(), ["C0-", "C3--"], strict=True):
        _draw_density(grid[-1], y[:, live] / scales[live], edges, name, style)
    for axes in grid[-2:]:
        axes.set_xlabel("$y$" if signed else "$y$ over its mean for images")
    for axes in grid:
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
        axes.locator_params(axis="x", nbins=5)
    figure.suptitle(f"The nonlinearity of {model.name}", parse_math=False)
    return figure


def _draw_spline(
    axes: Axes, spline: Spline, start: np.ndarray | None, span: tuple[float, float]
) -> None:
    y = np.linspace(*span, 1001)
    if start is not None:
        first = Spline(torch.from_numpy(start), (spline.low, spline.high))
        axes.plot(y, spline_values(first, y), "C0--", label="start")
    axes.plot(y, spline_values(spline, y), color="black", label="learned")
    axes.set(title="The spline", xlabel="$y$", ylabel="$f(y)$", xlim=(y[0], y[-1]))


def _draw_units(axes: Axes, y: np.ndarray, values: np.ndarray, low: np.ndarray) -> None:
    curves = np.stack(np.broadcast_arrays(y, values), axis=-1)
    others = "other units" if low.any() else "units"
    axes.add_collection(
        LineCollection(list(curves[~low]), colors="black", alpha=0.3, lw=0.7, label=others)
    )
    if low.any():
        label = "units of low frequency"
        axes.add_collection(
            LineCollection(list(curves[low]), colors=LOW_COLOUR, ls="--", label=label)
        )
    axes.autoscale_view()
    axes.set(title="For each unit", ylabel="$f(y) + c/n$", xlim=(y[0], y[-1]))


def _draw_density(axes: Axes, y: np.ndarray, edges: np.ndarray, name: str, style: str) -> None:
    counts = np.array([np.histogram(unit, edges)[0] for unit in y.T])
    quantiles = np.quantile(counts, [0.05, 0.5, 0.95], axis=0)
    floor = -np.log(len(y) * np.diff(edges)[0])  # one point in a bin
    low, median, high = np.log(quantiles.clip(min=0.1)) + floor
    centres = (edges[1:] + edges[:-1]) / 2
    axes.plot(centres, median, style, label=f"{name}: median unit, and 5% to 95%")
    axes.fill_between(centres, low, high, color=style[:2], alpha=0.2, linewidth=0)
    axes.set(title="Its input", ylabel="log-density", xlim=edges[[0, -1]], ylim=(floor, 1.5))
