"""Write every figure that a set of models has."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from imstats.data.files import check_output, replacing
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.models.parts import Pooling
from imstats.plots.filters import plot_filters
from imstats.plots.learning import plot_learning
from imstats.plots.pooling import plot_pooling


def save_figures(models: Mapping[str, EnergyModel], folder: str | Path) -> list[Path]:
    """Write PNG and PDF files whose names begin with the keys of `models`, and list them."""
    written = []
    for name, figure in _figures(models):
        for kind in ("png", "pdf"):
            path = Path(folder, f"{name}.{kind}")
            check_output(path)
            with replacing(path) as temporary:
                figure.savefig(temporary, format=kind, dpi=150)
            written.append(path)
    return written


def _figures(models: Mapping[str, EnergyModel]) -> Iterator[tuple[str, Figure]]:
    for name, model in models.items():
        yield f"{name}-filters", plot_filters(model)
        if isinstance(layers_of(model).pooling, Pooling):
            yield f"{name}-pooling", plot_pooling(model)
    if trained := [model for model in models.values() if model.history]:
        yield "learning", plot_learning(*trained)
