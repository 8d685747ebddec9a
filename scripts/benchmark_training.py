"""How much sooner than ebmkit does imstats reach the J_T that ebmkit has after 120 s?

    python scripts/benchmark_training.py PATCHES [--model two-layer] [--seeds 3] [--device cpu]

Both fit the model to the same patches at ν = 10, on the same device and threads, one after the
other. Each lowers its rates towards the end of its run, so each is judged at the end: imstats
makes ever longer runs from scratch, and its time is that of the first one that is good enough.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from ebmkit_peer import NU, TUNED, PeerSettings, fit_peer, score
from measuring import IMSTATS, run

import imstats
from imstats.estimation.settings import PrecisionName

LADDER = [round(100 * 2 ** (rung / 2)) for rung in range(17)]

Run = Callable[[int], tuple[float, float]]  # steps → seconds, validation J_T


@dataclass
class Race:
    path: str
    model: str = "two-layer"
    seconds: float = 120
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.patches = imstats.load_patches(self.path)

    def warm(self, seed: int, precision: PrecisionName, steps: int) -> tuple[float, float]:
        """A whole fit, from FastICA to the last solve for c, less its last stage's scoring."""
        started = time.perf_counter()
        result = imstats.train_model(
            self.model,
            self.patches,
            nu=NU,
            steps=steps,
            seed=seed,
            device=self.device,
            precision=precision,
        )
        seconds = time.perf_counter() - started - result.evaluation_seconds
        return seconds, score(result.model, self.patches.validation)

    def cold(self, seed: int, steps: int) -> float:
        """The same by the command, from its launch: imports, reading, scoring and saving too."""
        options = {"model": self.model, "steps": steps, "seed": seed, "device": self.device}
        with tempfile.TemporaryDirectory() as scratch:
            words = [f"--{name}={value}" for name, value in options.items()]
            return run([*IMSTATS, "train", self.path, *words, "-o", f"{scratch}/m.h5"]).seconds

    def peer(self, start: str, settings: PeerSettings, seed: int) -> float:
        model = fit_peer(self.model, self.patches, start, settings, self.seconds, seed, self.device)
        return score(model, self.patches.validation)

    def ratios(self, seed: int) -> dict[str, float]:
        """Against the better of the peer's starts, where it is tuned for two."""
        case = self.model, self.patches.validation.shape[1]
        tuned = {key[2]: settings for key, settings in TUNED.items() if key[:2] == case}
        starts = tuned or {"ours": PeerSettings()}
        target = max(self.peer(start, settings, seed) for start, settings in starts.items())
        steps, seconds, reached = first_to_reach(target, partial(self.warm, seed, "auto"))
        results = {
            "warm": (steps, seconds, reached),
            "cold": (steps, self.cold(seed, steps) if reached >= target else seconds, reached),
            "float32": first_to_reach(target, partial(self.warm, seed, "float32"), steps / 1.5),
        }
        for name, (steps, seconds, reached) in results.items():
            print(
                f"seed {seed}  {name:<8} ebmkit{'' if tuned else ' (not tuned)'} {target:.3f} in "
                f"{self.seconds:g} s, imstats {reached:.3f} in {seconds:.1f} s ({steps} steps): "
                f"{self.seconds / seconds:.1f}×",
                flush=True,
            )
        return {name: self.seconds / seconds for name, (_, seconds, _) in results.items()}


def first_to_reach(target: float, fit: Run, fewest: float = 0) -> tuple[int, float, float]:
    for steps in (steps for steps in LADDER if steps >= fewest):
        seconds, reached = fit(steps)
        if reached >= target:
            return steps, seconds, reached
    return steps, float("inf"), reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patches")
    parser.add_argument("--model", default="two-layer")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    print(f"{args.model}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    race = Race(args.patches, args.model, args.seconds, args.device)
    results = [race.ratios(seed) for seed in range(args.seeds)]
    for case in results[0]:
        print(f"median  {case:<8} {statistics.median(r[case] for r in results):.1f}× sooner")


if __name__ == "__main__":
    main()
