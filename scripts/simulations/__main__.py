"""Run the simulations, or resume them, and draw Figs. 1 to 8.

python -m scripts.simulations RESULTS.h5 FIGURE_FOLDER [--size default]
"""

import argparse
import signal
import sys
from pathlib import Path

import imstats
from imstats.data.files import claiming, replacing_together
from imstats.plots.saving import save_figure

from . import accuracy_figures, experiments, race, race_figures, summary
from .sizes import SIZES, Size
from .store import Store, fingerprint


def numerical_code() -> list[Path]:
    package, here = Path(imstats.__path__[0]), Path(__file__).parent
    own = [here / f"{name}.py" for name in ("experiments", "planted", "race", "sizes", "theory")]
    return [*own, *package.glob("estimation/*.py"), *package.glob("sampling/*.py")]


def simulate(store: Store, size: Size, folder: Path) -> str:
    theory = experiments.predictions(store, size)
    gaussian, ica = experiments.gaussian(store, size), experiments.ica(store, size)
    dimension, coverage = experiments.dimension(store, size), experiments.coverage(store, size)
    results = race.race(store, size)
    figures = {
        "1-gaussian": accuracy_figures.consistency(1, "Gaussian", "precision matrix Λ", gaussian),
        "2-divergence": accuracy_figures.divergences(gaussian),
        "3-ica": accuracy_figures.consistency(3, "ICA", "unmixing matrix B", ica),
        "4-theory": accuracy_figures.asymptotics(ica, theory[4]),
        "5-dimension": accuracy_figures.dimension(dimension, theory, size.dimension_count),
        "6-convergence": race_figures.at_convergence(results),
        "7-one-problem": race_figures.one_problem(results),
        "8-trade-off": race_figures.trade_offs(results),
    }
    for name, figure in figures.items():
        for ending in "png", "pdf":
            save_figure(figure, folder / f"fig{name}.{ending}")
    tables = [
        summary.medians("Gaussian", gaussian),
        summary.medians("ICA", ica),
        summary.means(ica, theory[4]),
        summary.ratios(dimension, theory),
        summary.coverage(coverage),
        *(summary.standings(sources, results) for sources in results),
    ]
    return "\n\n".join(map(str, tables)) + "\n"


def main(results: Path, figures: Path, size: str) -> None:
    with claiming(results), replacing_together(figures / "tables.txt") as folder:
        store = Store(results, f"{size} {fingerprint(numerical_code())}")
        try:
            text = simulate(store, SIZES[size], folder)
        finally:
            store.save()
        (folder / "tables.txt").write_text(text, encoding="utf-8")
    print(f"{text}\nwrote {results} and {figures}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m scripts.simulations")
    parser.add_argument("results", type=Path)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--size", choices=SIZES, default="default")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(**vars(parser.parse_args()))
    except imstats.ImstatsError as error:
        sys.exit(f"simulations: error: {error}")
    except KeyboardInterrupt:
        sys.exit("simulations: stopped; the same command resumes")
