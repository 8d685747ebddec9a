"""How time and memory grow with patches and images, and what streaming and torchrun cost or gain.

    python scripts/benchmark_scale.py FOLDER SCRATCH [--images 4000] [--gigabytes 30]

FOLDER holds van Hateren's images. SCRATCH needs room for 3 MB an image, or for the gigabytes, which
should exceed the machine's memory. More images are made by shifting those given.
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from measuring import IMSTATS, run

STEPS = 6000


def more_patches(folder: Path, scratch: Path) -> Path:
    path = scratch / "patches.h5"
    for count in (1_600_000, 160_000):
        print(
            f"{count:>9,} patches", run([*IMSTATS, "patches", folder, "--count", count, "-o", path])
        )
    return path


def more_images(folder: Path, scratch: Path, most: int) -> None:
    originals = [np.fromfile(path, ">u2") for path in sorted(folder.glob("*.im[lc]"))]
    with tempfile.TemporaryDirectory(dir=scratch) as images:
        for first, count in itertools.pairwise([0, most // 10, most]):
            for index in range(first, count):
                shifted = np.roll(
                    originals[index % len(originals)], 1536 * (index // len(originals))
                )
                shifted.tofile(f"{images}/{index}.iml")
            print(
                f"{count:>9,} images ", run([*IMSTATS, "patches", images, "-o", scratch / "p.h5"])
            )


def enlarged(path: Path, gigabytes: float) -> Path:
    """A copy whose fitting rows repeat, and which the system has not cached."""
    large = Path(shutil.copy(path, path.with_name("large.h5")))
    with h5py.File(large, "r+") as file:
        fit, holdout = np.split(file.pop("train")[()], [-file.attrs["holdout_rows"]])
        end = len(fit) * int(np.ceil(1e9 * gigabytes / fit.nbytes))
        rows = file.create_dataset("train", (end + len(holdout), fit.shape[1]), fit.dtype)
        for start in range(0, end, len(fit)):
            rows[start : start + len(fit)] = fit
        rows[end:] = holdout
    with large.open("rb") as written:
        os.fsync(written.fileno())
        os.posix_fadvise(written.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return large


def fits(path: Path, gigabytes: float) -> None:
    large, train = (
        enlarged(path, gigabytes),
        ["train", "--device=cpu", "-o", path.with_name("m.h5")],
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    for model in ("two-layer", "ica"):
        for name, command in {
            "in memory": [*IMSTATS, *train, path],
            f"streamed from {large.stat().st_size / 1e9:.0f} GB": [*IMSTATS, *train, large],
            "in two processes": [*torchrun, *IMSTATS[1:], *train, path],
        }.items():
            print(f"{model:<10}{name:<22}", run([*command, f"--model={model}", f"--steps={STEPS}"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--gigabytes", type=float, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        path = more_patches(args.folder, Path(scratch))
        more_images(args.folder, Path(scratch), args.images)
        fits(path, args.gigabytes)


if __name__ == "__main__":
    main()
