"""Compare models' likelihoods with that of a mixture of angular Gaussians on the same patches.

python scripts/benchmark_likelihood.py runs/default/patches.h5 [MODEL.h5 ...]

The mixture doubles in size for as long as that raises its likelihood on the holdout.
"""

import math
import sys
import time

import torch
from angular_mixture import directions, growing_mixtures

import imstats
from imstats.devices import uses_bfloat16

HOLDOUT_ROWS = 10_000


def mixture_gain(patches: imstats.Patches) -> float:
    """On the validation patches, of the mixture that is best on the holdout."""
    fit, holdout, validation = (
        directions(torch.from_numpy(rows))
        for rows in (patches.fit, patches.holdout[:HOLDOUT_ROWS], patches.validation)
    )
    fast = uses_bfloat16("auto", fit.device, fit.shape[1])
    best, reported, started = -math.inf, math.nan, time.perf_counter()
    for mixture in growing_mixtures(fit, holdout, torch.bfloat16 if fast else torch.float32):
        held, gain = (mixture.gains(u).mean().item() for u in (holdout, validation))
        print(
            f"{len(mixture.counts)} components (ridge {mixture.ridge}, power {mixture.power}): "
            f"holdout {held:.2f}, validation {gain:.2f}, {time.perf_counter() - started:.0f} s",
            flush=True,
        )
        if held <= best:
            break
        best, reported = held, gain
    return reported


def main(patch_file: str, *model_files: str) -> None:
    patches = imstats.load_patches(patch_file)
    if not patches.preprocessing.sphere:
        sys.exit("the mixture needs patches on the sphere")
    models = [imstats.load_model(path) for path in model_files]
    peer = mixture_gain(patches)
    print(f"mixture: gain {peer:.2f}")
    for path, row in zip(model_files, models and imstats.evaluate(models, patches), strict=True):
        doubt = "" if row.agreed else " (!) the directions of AIS disagree"
        print(f"{path}: gain {row.gain:.2f}, {row.gain / peer:.2f} times the mixture's{doubt}")


if __name__ == "__main__":
    main(*sys.argv[1:])
