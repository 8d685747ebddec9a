"""How much sooner than ebmkit's AIS does imstats find ln Z, to the same error?

    python scripts/benchmark_normaliser.py PATCHES [--tune]    # patches made with --no-sphere

The model is `ica` in Rⁿ, whose ln Z is known. imstats runs with its defaults: a pilot, then both
directions until they agree. ebmkit runs forward only, with √2 times the temperatures each time,
and only its last run counts. Errors are root mean squares over seeds.
"""

import argparse
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import ebm
import numpy as np
import torch
from ebmkit_peer import Energy

import imstats

SEEDS = 6


@dataclass(frozen=True)
class PeerSettings:
    leapfrogs: int = 5
    base_scale: float = 1.0
    chains: int = 128
    power: float = 1.0  # β rises as this power of the share of the run


class Outcome(NamedTuple):
    seconds: float
    error: float
    stated: float  # the run's own standard error, which a few seeds pin down far better

    def __str__(self) -> str:
        return f"{self.seconds:5.1f} s, error {self.error:.3f}, stated {self.stated:.3f}"


def peer(
    model: imstats.EnergyModel, settings: PeerSettings, temperatures: int, seed: int
) -> tuple[float, float]:
    torch.manual_seed(seed)
    found = ebm.ais_log_z(
        Energy(model),
        (model.dim,),
        base_scale=settings.base_scale,
        n_chains=settings.chains,
        sampler=ebm.HMC(step_size=0.2, leapfrog_steps=settings.leapfrogs),
        schedule=torch.linspace(0, 1, temperatures + 1, dtype=torch.float64) ** settings.power,
    )
    return found.log_z, found.stderr


def ours(model: imstats.EnergyModel, patches: imstats.Patches, seed: int) -> tuple[float, float]:
    noise = imstats.GaussianNoise.matching(torch.from_numpy(patches.fit))
    found = imstats.ais_log_z(model, torch.from_numpy(patches.holdout), noise, seed=seed).cautious
    return found.log_z, found.se


def measure(run: Callable[[int], tuple[float, float]], exact: float, seeds: int) -> Outcome:
    started = time.perf_counter()
    found = np.array([run(seed) for seed in range(seeds)])
    error, stated = np.sqrt(np.mean((found - [exact, 0]) ** 2, axis=0))
    return Outcome((time.perf_counter() - started) / seeds, error, stated)


def tune(model: imstats.EnergyModel, exact: float) -> None:
    """The squared error falls as 1 / time, so the best settings have the least product of them."""
    usual = PeerSettings()
    changes = {
        "leapfrogs": (2, 10),
        "base_scale": (0.8, 1.25),
        "chains": (64, 256),
        "power": (0.7, 1.4),
    }
    trials = [replace(usual, **{k: v}) for k, values in changes.items() for v in values]  # type: ignore[arg-type]
    for settings in [usual, *trials]:
        outcome = measure(partial(peer, model, settings, 500), exact, seeds=1)
        print(f"{outcome.seconds * outcome.stated**2:.4f}  {outcome}  {settings}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patches")
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    patches = imstats.load_patches(args.patches)
    model = imstats.train_model("ica", patches, steps=1000, device="cpu").model
    if (exact := imstats.exact_log_z(model)) is None:
        parser.error("make the patches with --no-sphere")
    if args.tune:
        return tune(model, exact)
    own = measure(partial(ours, model, patches), exact, SEEDS)
    print(f"imstats                     {own}", flush=True)
    for rung in itertools.count():
        run = partial(
            peer, model, PeerSettings(), temperatures := round(250 * math.sqrt(2) ** rung)
        )
        if measure(run, exact, seeds=1).stated <= 1.1 * own.stated:
            break
    theirs = measure(run, exact, SEEDS)
    print(f"ebmkit, {temperatures:6,} temperatures {theirs}")
    ratio = theirs.seconds / own.seconds * (theirs.stated / own.stated) ** 2
    print(f"{ratio:.1f}× sooner, at equal standard error")


if __name__ == "__main__":
    main()
