"""Time a training step of each model, and give its share of the device's rate of matrix products.

python scripts/benchmark_steps.py runs/default/patches.h5 [DEVICE]
"""

import statistics
import sys
import time

import torch
from measuring import TABLE_1
from torch.utils.flop_counter import FlopCounterMode

import imstats

STEPS, ROUNDS = 500, 3
SIDE = 2048  # of the matrices whose product gives the device's rate


def milliseconds(init: imstats.EnergyModel, patches: imstats.Patches, **options: object) -> float:
    """From the first check of a fit to its last, so that the start and the warm-up are left out."""
    marks = []
    imstats.train_model(
        init.name,
        patches,
        steps=250 + STEPS,
        init=init,
        progress=lambda check, end: marks.append(time.perf_counter()),
        **options,
    )
    return 1000 * (marks[-1] - marks[1]) / STEPS


def operations(init: imstats.EnergyModel, patches: imstats.Patches) -> int:
    """In the products of one step: what a fit of two steps does beyond a fit of one."""
    counts, batch = [], init.history["settings"]["batch"]
    for steps in (1, 2):
        with FlopCounterMode(display=False) as counter:
            imstats.train_model(
                init.name, patches, steps=steps, init=init, batch=batch, device="cpu"
            )
        counts.append(counter.get_total_flops())
    return counts[1] - counts[0]


def product_rate(like: torch.Tensor) -> float:
    """Operations a second, at best."""
    matrix, times = torch.randn(SIDE, SIDE).to(like), []
    for _ in range(5):
        started = time.perf_counter()
        [matrix @ matrix for _ in range(10)][-1][0, 0].item()
        times.append((time.perf_counter() - started) / 10)
    return 2 * SIDE**3 / min(times)


def main(patch_file: str, device: str = "cpu") -> None:
    patches, starts = imstats.load_patches(patch_file), dict[str, imstats.EnergyModel]()
    for name, earlier in TABLE_1.items():
        fit = imstats.train_model(name, patches, steps=250, init=starts.get(earlier), device=device)
        starts[name] = fit.model
    precision = fit.model.history["settings"]["precision"]
    rate = product_rate(fit.model.c.to(getattr(torch, precision)))
    print(f"large products in {precision}: {rate / 1e9:,.0f} GFLOP/s")
    for name, init in starts.items():
        plain = statistics.median(milliseconds(init, patches, device=device) for _ in range(ROUNDS))
        fused = milliseconds(init, patches, device=device, compile=True)
        share = operations(init, patches) / (plain / 1000) / rate
        print(f"{name:<18}{plain:5.2f} ms, {share:3.0%} of that rate; compiled {fused:5.2f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
