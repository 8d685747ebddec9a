"""How long do imstats and ebmkit's AIS take to find ln Z, for the same error?

    python scripts/benchmark_normaliser.py PATCHES    # made with --no-sphere

The model is `ica` in Rⁿ, whose ln Z is known. The squared error falls as 1 / time, so the last
column scales each run to a standard error of 0.02. Errors are root mean squares over seeds.
"""

import sys
import time
from functools import partial
from typing import Any

import ebm
import numpy as np
import torch
from ebmkit_peer import Energy

import imstats

SEEDS, WANTED = 6, 0.02


def peer(model: imstats.EnergyModel, seed: int, **options: Any) -> tuple[float, float]:
    """Forward only, so without the check that the reverse chains give."""
    torch.manual_seed(seed)
    found = ebm.ais_log_z(Energy(model), (model.dim,), **options)
    return found.log_z, found.stderr


def ours(
    model: imstats.EnergyModel, patches: imstats.Patches, seed: int, chains: int | None = None
) -> tuple[float, float]:
    noise = imstats.GaussianNoise(torch.zeros(model.dim), torch.eye(model.dim))
    data = torch.from_numpy(patches.holdout)
    found = imstats.ais_log_z(model, data, noise, chains=chains, seed=seed).pooled
    return found.log_z, found.se


def main(path: str) -> None:
    patches = imstats.load_patches(path)
    model = imstats.train_model("ica", patches, steps=1000, device="cpu").model
    if (exact := imstats.exact_log_z(model)) is None:
        sys.exit("make the patches with --no-sphere")
    # The best of 2 to 20 leapfrogs, bases from 0.8 to 1.3, 64 to 1024 chains and three schedules.
    hmc = ebm.HMC(0.2, leapfrog_steps=4)
    tuned = partial(peer, model, sampler=hmc, base_scale=1.15, n_chains=1024, n_temps=500)
    sides = {
        "imstats, its defaults": partial(ours, model, patches),
        "imstats, 512 chains each way": partial(ours, model, patches, chains=512),
        "ebmkit, its defaults": partial(peer, model),
        "ebmkit, tuned on this model": tuned,
    }
    print(f"{'':<30}{'a run':>8}{'error':>8}{'stated':>8}{f'to {WANTED}':>10}")
    for name, side in sides.items():
        started = time.perf_counter()
        found = np.array([side(seed) for seed in range(SEEDS)])
        seconds = (time.perf_counter() - started) / SEEDS
        error, stated = np.sqrt(np.mean((found - [exact, 0]) ** 2, axis=0))
        scaled = seconds * (stated / WANTED) ** 2
        print(f"{name:<30}{seconds:6.1f} s{error:8.3f}{stated:8.3f}{scaled:8.1f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
