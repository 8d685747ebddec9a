"""Learn the statistics of natural images by noise-contrastive estimation.

Names load on first use, so that the commands that need no torch do not wait for it.
"""

from importlib import import_module
from typing import Any

__version__ = "0.6.0"

_EXPORTS = {
    "errors": ["DivergenceError", "ImstatsError"],
    "data.extraction": ["make_patches"],
    "data.importing": ["import_patches"],
    "data.patch_file": ["Patches", "load_patches"],
    "data.settings": ["PatchSettings"],
    "models.energy": ["EnergyModel"],
    "models.model_file": ["load_model", "save_model"],
    "sampling.noise": ["GaussianNoise", "SphereNoise"],
    "sampling.synthesis": ["draw_samples", "likely_points"],
    "estimation.divergence": ["ContrastiveDivergence"],
    "estimation.estimators": ["NCE"],
    "estimation.fitting": ["fit", "fit_many"],
    "estimation.rivals": [
        "ConditionalNCE",
        "ImportanceSampling",
        "MaximumLikelihood",
        "ScoreMatching",
    ],
    "estimation.results": ["Fit"],
    "estimation.objective": ["objectives", "solve_c"],
    "estimation.settings": ["TrainSettings"],
    "estimation.team": ["join_team"],
    "estimation.trainer": ["train"],
    "analysis.ais": ["ais_log_z"],
    "analysis.evaluation": ["Evaluation", "evaluate"],
    "analysis.gabors": ["fit_gabors"],
    "analysis.normalisers": ["exact_log_z", "quadrature_log_z"],
    "analysis.pooling": ["pooling_weights", "unit_tuning"],
    "analysis.receptive_fields": ["filter_colours", "optimal_stimuli", "pixel_filters"],
    "analysis.responses": ["decode", "encode", "responses"],
    "analysis.scanning": ["scan_image"],
    "analysis.top_units": ["top_responses"],
    "plots.colour": ["plot_colour"],
    "plots.filters": ["plot_filters"],
    "plots.learning": ["plot_learning"],
    "plots.nonlinearities": ["plot_nonlinearity", "plot_thresholding"],
    "plots.physiology": ["plot_gabors", "plot_tuning"],
    "plots.pooling": ["plot_icons", "plot_pooling"],
    "plots.scans": ["plot_scan"],
    "plots.tiles": ["plot_patches"],
    "plots.top_units": ["plot_top_units"],
    "recipes.figures": ["save_figures"],
    "recipes.fitting": ["train_model"],
    "recipes.starting": ["start_model"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'imstats' has no attribute {name!r}")
    return getattr(import_module(f"imstats.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
