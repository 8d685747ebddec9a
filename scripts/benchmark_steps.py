"""Time a training step of each spline model beside its thresholding sibling.

python scripts/benchmark_steps.py runs/default/patches.h5 [DEVICE]
"""

import statistics
import sys
import time

import imstats

SIBLINGS = {
    "one-layer-spline": "one-layer",
    "two-layer-refined": "two-layer",
    "two-layer-spline": "two-layer",
}
STEPS, ROUNDS = 500, 3


def milliseconds(
    name: str, patches: imstats.Patches, init: imstats.EnergyModel, device: str
) -> float:
    """From the first check of a fit to its last, so that the start and the warm-up are left out."""
    marks = []
    imstats.train_model(
        name,
        patches,
        steps=250 + STEPS,
        init=init,
        device=device,
        progress=lambda check, end: marks.append(time.perf_counter()),
    )
    return 1000 * (marks[-1] - marks[1]) / STEPS


def main(patch_file: str, device: str = "cpu") -> None:
    patches = imstats.load_patches(patch_file)
    starts = {
        name: imstats.train_model(name, patches, steps=500, device=device).model
        for name in ("one-layer", "two-layer", *SIBLINGS)
    }
    rounds = [
        {name: milliseconds(name, patches, init, device) for name, init in starts.items()}
        for _ in range(ROUNDS)
    ]
    times = {name: statistics.median(each[name] for each in rounds) for name in starts}
    for name, sibling in SIBLINGS.items():
        ratio = times[name] / times[sibling]
        print(
            f"{name}: {times[name]:.2f} ms, {ratio:.2f} times {sibling}'s {times[sibling]:.2f} ms"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
