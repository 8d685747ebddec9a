"""Section 4: accuracy against time, for ICA with n = 10 and T_d = 8000.

Every method starts from the whitening matrix and runs in float32, on blocks of problems at once.
A problem's time is its share of its block's, and includes drawing the noise.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

import imstats

from . import planted
from .experiments import QUICK
from .sizes import Size
from .store import Cell, Store

DIM, COUNT, BLOCK = 10, 8000, 20
SOURCES = {"Laplacian": planted.Laplacian, "logistic": planted.Logistic}
TIMES = np.logspace(-3.5, 1.5, 201)  # seconds

PAPERS = "as in the paper"  # with ν = 1, where there is noise
TOLERANCE = 1  # in 100 parameters, one standard error adds 1% to the squared error


class Chains(NamedTuple):
    moves: int
    leapfrogs: int
    batch: int
    rate: float

    def __str__(self) -> str:
        return f"{self.moves} × {self.leapfrogs} leapfrogs, batch {self.batch}, rate {self.rate:g}"


class Tuned(NamedTuple):
    """What tuning.py chose, on other problems than those of the race."""

    sharpness: float
    epsilon: float
    noise_width: dict[str, float]
    chains: dict[str, dict[str, Chains]]  # the best for a quick fit, and for a long one


TUNED = {
    "Laplacian": Tuned(
        sharpness=7,
        epsilon=0.7,
        noise_width={"NCE": 1.2, "importance sampling": 1.2},
        chains={
            "CD": {
                "quick": Chains(moves=1, leapfrogs=8, batch=1000, rate=1.0),
                "long": Chains(moves=1, leapfrogs=8, batch=1000, rate=0.5),
            },
            "persistent CD": {
                "quick": Chains(moves=1, leapfrogs=4, batch=1000, rate=0.5),
                "long": Chains(moves=1, leapfrogs=8, batch=1000, rate=0.5),
            },
        },
    ),
    "logistic": Tuned(
        sharpness=10,
        epsilon=0.7,
        noise_width={"NCE": 1.3, "importance sampling": 1.3},
        chains={
            "CD": {
                "quick": Chains(moves=1, leapfrogs=2, batch=1000, rate=0.25),
                "long": Chains(moves=1, leapfrogs=2, batch=500, rate=0.25),
            },
            "persistent CD": {
                "quick": Chains(moves=1, leapfrogs=1, batch=1000, rate=0.25),
                "long": Chains(moves=1, leapfrogs=1, batch=1000, rate=0.25),
            },
        },
    ),
}


class Entry(NamedTuple):
    method: Any
    nu: float = 1
    sharpness: float = 10
    noise_width: float = 1
    whitened: bool = False  # of these methods, only score matching feels the data's coordinates


def divergence(name: str, chains: Chains, work: float) -> Entry:
    steps = max(1, int(work) // (chains.batch * (chains.moves * chains.leapfrogs + 3)))
    return Entry(imstats.ContrastiveDivergence(name != "CD", steps, **chains._asdict()))


def entries(sources: str, size: Size) -> dict[str, dict[str, Entry]]:
    """Each method's settings."""
    tuned = TUNED[sources]

    def by_nu(method: Any, width: float = 1, most: float = np.inf) -> dict[str, Entry]:
        nus = [nu for nu in size.race_nus if nu <= most]
        return {f"ν = {nu:g}": Entry(method, nu, noise_width=width) for nu in nus}

    def with_noise(name: str, method: Any) -> dict[str, Entry]:
        return {PAPERS: Entry(method), **by_nu(method, tuned.noise_width[name])}

    def with_chains(name: str, leapfrogs: int) -> dict[str, Entry]:
        own = tuned.chains[name]
        choices = *own.values(), own["long"]._replace(moves=1, leapfrogs=leapfrogs)
        return {str(chains): divergence(name, chains, size.race_work) for chains in choices}

    matching = imstats.ScoreMatching()
    return {
        "MLE": {PAPERS: Entry(imstats.MaximumLikelihood())},
        "NCE": with_noise("NCE", imstats.NCE()),
        "importance sampling": with_noise("importance sampling", imstats.ImportanceSampling()),
        "conditional NCE": by_nu(
            imstats.ConditionalNCE(tuned.epsilon), most=max(size.race_nus) / 2
        ),
        "score matching": {
            PAPERS: Entry(matching),
            "tuned": Entry(matching, sharpness=tuned.sharpness, whitened=True),
        },
        "CD": with_chains("CD", 20),  # the paper's choices
        "persistent CD": with_chains("persistent CD", 40),
    }


@cache
def _problems(problems: range, sources: str) -> planted.Planted:
    return planted.ica_problems(problems, COUNT, DIM, SOURCES[sources])


def run(problems: range, sources: str, entry: Entry) -> Cell:
    """The final error and time, and the error at each of TIMES."""
    truth = _problems(problems, sources)
    start = planted.whitening_start(truth.data)
    identity = torch.eye(DIM).expand_as(start)
    data, own, back = (truth.data, start, identity)
    if entry.whitened or entry.noise_width != 1:
        data, own, back = truth.data @ start.mT, identity, start
    wide = imstats.GaussianNoise(torch.zeros(DIM), entry.noise_width**2 * torch.eye(DIM))
    fits = imstats.fit_many(
        SOURCES[sources](DIM, entry.sharpness),
        data,
        entry.nu,
        method=entry.method,
        starts={"weight": own},
        seed=problems.start,
        trace=True,
        noise=None if entry.noise_width == 1 else wide,
        **QUICK | {"tolerance": TOLERANCE},
    )
    curves, finals = [], []
    for fit, first, undo, matrix in zip(fits, start, back, truth.matrices, strict=True):
        path = torch.cat([first[None], fit.trace.parameters["weight"] @ undo]).numpy()
        errors = np.array([planted.unmixing_error(weight, matrix) for weight in path])
        curves.append(errors[np.searchsorted(fit.trace.seconds.numpy(), TIMES, side="right")])
        finals.append(errors[-1])
    seconds = [fit.trace.seconds[-1].item() for fit in fits]
    return {"error": np.array(finals), "seconds": np.array(seconds), "curve": np.array(curves)}


Race = dict[str, dict[str, dict[str, Cell]]]  # by sources, method and setting


def race(store: Store, size: Size) -> Race:
    return {
        sources: {
            method: {
                setting: store.cell(
                    f"race, {sources}, {method}, {setting}",
                    size.race_problems,
                    partial(run, sources=sources, entry=entry),
                    BLOCK,
                )
                for setting, entry in settings.items()
            }
            for method, settings in entries(sources, size).items()
        }
        for sources in SOURCES
    }


def trade_off(settings: dict[str, Cell]) -> np.ndarray:
    """The quartiles of the log10 error at each of TIMES, for the setting that leads then."""
    quartiles = np.array(
        [
            np.quantile(np.log10(cell["curve"]), [0.25, 0.5, 0.75], axis=0)
            for cell in settings.values()
        ]
    )
    return quartiles[quartiles[:, 1].argmin(axis=0), :, range(len(TIMES))].T
