"""Choose the settings of each method in the race, on problems that the race does not use.

python -m scripts.simulations.tuning    # about 10 minutes; copy what it prints into race.py
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

import imstats

from .race import BLOCK, SOURCES, TIMES, Chains, Entry, Tuned, divergence, run

PILOTS = range(1000, 1000 + BLOCK)
BUDGETS = {"quick": 0.08, "long": 0.25}  # seconds a problem
WORK_A_SECOND = 1e7  # more than a fit gets through
MIN_GAIN = 0.005  # in log10; less is chance


def best_value(sources: str, values: Iterable[float], entry: Callable[[float], Entry]) -> float:
    errors = {v: np.log10(run(PILOTS, sources, entry(v))["error"]).mean() for v in values}
    print(sources, entry(1).method, {value: f"{error:.3f}" for value, error in errors.items()})
    return min(errors, key=errors.__getitem__)


def best_chains(sources: str, name: str, seconds: float, best: Chains) -> Chains:
    """Double and halve each setting, for as long as that lowers the error after `seconds`."""

    @cache
    def error(chains: Chains) -> float:
        curves = run(PILOTS, sources, divergence(name, chains, WORK_A_SECOND * seconds))["curve"]
        score = np.log10(curves[:, np.searchsorted(TIMES, seconds)]).mean()
        print(sources, name, seconds, chains, f"{score:.3f}", flush=True)
        return score

    start = None
    while best != start:
        start = best
        for field in ("rate", "leapfrogs", "batch", "moves"):
            for factor in 2, 0.5:
                while value := type(getattr(best, field))(getattr(best, field) * factor):
                    trial = best._replace(**{field: value})
                    if error(trial) > error(best) - MIN_GAIN:
                        break
                    best = trial
    return best


def tune(sources: str) -> Tuned:
    def width(method: object) -> float:
        widths = 1, 1.1, 1.2, 1.3, 1.4
        return best_value(sources, widths, lambda w: Entry(method, 10, noise_width=w))

    def matching(sharpness: float) -> Entry:
        return Entry(imstats.ScoreMatching(), sharpness=sharpness, whitened=True)

    return Tuned(
        best_value(sources, (3.5, 5, 7, 10, 14) if sources == "Laplacian" else (10,), matching),
        best_value(sources, (0.35, 0.5, 0.7, 1), lambda e: Entry(imstats.ConditionalNCE(e), 5)),
        {"NCE": width(imstats.NCE()), "importance sampling": width(imstats.ImportanceSampling())},
        {
            name: {
                budget: best_chains(sources, name, seconds, Chains(1, 4, 1000, 0.5))
                for budget, seconds in BUDGETS.items()
            }
            for name in ("CD", "persistent CD")
        },
    )


if __name__ == "__main__":
    print("TUNED =", {sources: tune(sources) for sources in SOURCES})
