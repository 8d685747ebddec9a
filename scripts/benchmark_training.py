"""How much sooner than ebmkit does imstats reach the J_T that ebmkit has after 120 s?

    python scripts/benchmark_training.py PATCHES [--seconds 120] [--seeds 3]

Both fit the two-layer model to the same patches at ν = 10, on the same CPU threads, one after the
other. Each lowers its rates towards the end of its run, so each is judged at the end: imstats
makes ever longer runs from scratch, and its time is that of the first one that is good enough.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from functools import cache, partial

import torch
from ebmkit_peer import NU, TUNED, fit_peer, score

import imstats
from imstats.estimation.settings import PrecisionName
from imstats.estimation.trainer import Result

LADDER = [round(100 * 2 ** (rung / 2)) for rung in range(17)]

Run = Callable[[int], tuple[float, float]]  # steps → seconds, validation J_T


def fit_ours(patches: imstats.Patches, seed: int, precision: PrecisionName, steps: int) -> Result:
    return imstats.train_model(
        "two-layer", patches, nu=NU, steps=steps, seed=seed, device="cpu", precision=precision
    )


def run_ours(
    patches: imstats.Patches, seed: int, precision: PrecisionName, steps: int
) -> tuple[float, float]:
    """Time a whole fit, from FastICA to the last solve for c, less its measurements of J_T."""
    started = time.perf_counter()
    result = fit_ours(patches, seed, precision, steps)
    seconds = time.perf_counter() - started - result.evaluation_seconds
    return seconds, score(result.model, patches.validation)


def run_cold(path: str, seed: int, steps: int) -> float:
    """The same in a new process, from its launch: imports, reading and evaluation included."""
    process = multiprocessing.get_context("spawn").Process(target=_fit, args=(path, seed, steps))
    started = time.perf_counter()
    process.start()
    process.join()
    assert process.exitcode == 0
    return time.perf_counter() - started


def _fit(path: str, seed: int, steps: int) -> None:
    fit_ours(imstats.load_patches(path), seed, "auto", steps)


def first_to_reach(target: float, run: Run) -> tuple[int, float, float]:
    for steps in LADDER:
        seconds, reached = run(steps)
        if reached >= target:
            return steps, seconds, reached
    return steps, float("inf"), reached


def compare(path: str, seed: int, budget: float) -> dict[str, float]:
    patches = imstats.load_patches(path)
    targets = {
        start: score(fit_peer(patches, start, settings, budget, seed), patches.validation)
        for start, settings in TUNED.items()
    }
    usual = cache(partial(run_ours, patches, seed, "auto"))
    cases: dict[str, tuple[float, Run]] = {
        "warm": (targets["random"], usual),
        "cold": (targets["random"], usual),
        "float32 products": (targets["random"], partial(run_ours, patches, seed, "float32")),
        "peer given our start": (targets["ours"], usual),
    }
    ratios = {}
    for case, (target, run) in cases.items():
        steps, seconds, reached = first_to_reach(target, run)
        if case == "cold" and reached >= target:
            seconds = run_cold(path, seed, steps)
        ratios[case] = budget / seconds
        print(
            f"seed {seed}  {case:<21} ebmkit {target:.3f} in {budget:g} s, imstats {reached:.3f} "
            f"in {seconds:.1f} s ({steps} steps): {ratios[case]:.1f}×",
            flush=True,
        )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patches")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    results = [compare(args.patches, seed, args.seconds) for seed in range(args.seeds)]
    for case in results[0]:
        print(f"median  {case:<21} {statistics.median(r[case] for r in results):.1f}× sooner")


if __name__ == "__main__":
    main()
