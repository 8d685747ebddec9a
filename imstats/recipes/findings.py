"""The paper's findings about filters, pooling and splines, each as a measurement."""

from collections.abc import Mapping

import numpy as np

from imstats.analysis.gabors import GOOD_FIT, Gabors
from imstats.analysis.pooling import (
    live_outputs,
    live_units,
    low_frequency_units,
    pooling_weights,
    summarise_pooling,
    unit_tuning,
    weights_needed,
)
from imstats.analysis.receptive_fields import filter_colours, pixel_filters
from imstats.analysis.responses import responses
from imstats.analysis.splines import spline_shape
from imstats.models.energy import EnergyModel
from imstats.models.model_file import has_part, layers_of
from imstats.models.parts import Pooling
from imstats.models.spline import Spline
from imstats.recipes.tables import Table


def findings(
    models: Mapping[str, EnergyModel], gabors: Mapping[str, Gabors], data: np.ndarray | None
) -> list[Table]:
    filters = [["model", f"R² > {GOOD_FIT}", "and localised", "median R²"]]
    pooling = [
        ["model", "live units", "weights for 90%", "spread", "shuffled", "F2/F0", "shuffled"]
    ]
    splines = [["model", "99% of inputs", "minima", "f at the two ends"]]
    for name, model in models.items():
        filters.append([name, *_filter_cells(gabors[name], pixel_filters(model).shape[1])])
        if has_part(model, Pooling):
            pooling.append([name, *_pooling_cells(model)])
        if isinstance(spline := layers_of(model).nonlinearity, Spline) and data is not None:
            splines.append(
                [
                    name,
                    *_spline_cells(spline, responses(model, data).second[:, live_outputs(model)]),
                ]
            )
    tables = [
        Table(
            "Gabor fits. A localised one has σ across its stripes under a quarter of the patch.",
            filters,
        ),
        Table(
            "The median live unit: its weights, their spread of orientations, and its modulation.",
            pooling,
        ),
        Table(
            "The splines where they have data. f at the ends is measured from its lowest.", splines
        ),
    ]
    return [table for table in tables if len(table.rows) > 1]


def _filter_cells(fits: Gabors, side: int) -> list[str]:
    shares = [(fits.r_squared > GOOD_FIT).mean(), fits.localised(side).mean()]
    return [*(f"{share:.0%}" for share in shares), f"{np.median(fits.r_squared):.2f}"]


def _pooling_cells(model: EnergyModel) -> list[str]:
    summary = summarise_pooling(model)
    modulations = [
        unit_tuning(model, shuffle).modulation[live_outputs(model)] for shuffle in (False, True)
    ]
    return [
        f"{summary.live}",
        f"{summary.weights_needed:g}",
        f"{summary.spread:.0f}°",
        f"{summary.shuffled_spread:.0f}°",
        *(f"{np.median(values):.2f}" for values in modulations),
    ]


def _spline_cells(spline: Spline, inputs: np.ndarray) -> list[str]:
    shape = spline_shape(spline, inputs)
    return [
        "{:.1f} to {:.1f}".format(*shape.interval),
        ", ".join(f"{y:.1f}" for y in shape.minima) or "none",
        "+{:.2f}, +{:.2f}".format(*shape.ends),
    ]


def filter_columns(fits: Gabors) -> dict[str, np.ndarray]:
    return {"filter": np.arange(len(fits.x))} | fits._asdict()


def colour_columns(model: EnergyModel) -> dict[str, np.ndarray]:
    colours = filter_colours(model)
    axes = dict(zip(("light_dark", "red_green", "blue_yellow"), colours.direction.T, strict=True))
    return {"filter": np.arange(len(colours.purity)), **axes, "purity": colours.purity}


def unit_columns(model: EnergyModel) -> dict[str, np.ndarray]:
    pooling = pooling_weights(model)
    units = np.arange(len(pooling))
    columns = {
        "unit": units,
        "live": np.isin(units, live_units(pooling)),
        "low_frequency": low_frequency_units(model),
        "weights_for_90": weights_needed(pooling),
    }
    for prefix, shuffle in [("", False), ("shuffled_", True)]:
        tuning = unit_tuning(model, shuffle)
        columns |= {
            f"{prefix}orientation": tuning.orientation,
            f"{prefix}frequency": tuning.frequency,
            f"{prefix}circular_variance": tuning.circular_variance,
            f"{prefix}f2_f0": tuning.modulation,
        }
    return columns
