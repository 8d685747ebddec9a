"""Time 260,000 patches of van Hateren's images to HDF5, beside scikit-learn and h5py.

python scripts/benchmark_patches.py FOLDER

Each side is a new process, timed from its launch. They take turns, and medians count.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from measuring import IMSTATS, Cost, run

TRAIN, VALIDATION, SIZE, DIM = 240_000, 20_000, 25, 160
ROUNDS = 5


def peer(folder: str, output: str) -> None:
    """The same steps, in float32 and with the fastest PCA solver. It keeps no pixels apart."""
    import h5py
    import numpy as np
    from sklearn.decomposition import PCA
    from sklearn.feature_extraction.image import extract_patches_2d

    paths, rng = sorted(Path(folder).glob("*.im[lc]")), np.random.RandomState(0)
    drawn, each = [], -(-2 * (TRAIN + VALIDATION) // len(paths))
    for path in paths:
        raw = np.fromfile(path, ">u2").reshape(1024, 1536)[4:-4, 4:-4].astype(np.float32)
        image = np.log((raw[::2, ::2] + raw[1::2, ::2] + raw[::2, 1::2] + raw[1::2, 1::2]).clip(1))
        image = (image - image.mean()) / image.std()
        patches = extract_patches_2d(image, (SIZE, SIZE), max_patches=each, random_state=rng)
        patches = patches.reshape(each, -1)
        patches -= patches.mean(axis=1, keepdims=True)
        drawn.append(patches)
    patches = np.concatenate(drawn)
    del drawn
    variances = np.einsum("ij,ij->i", patches, patches)
    patches = patches[rng.permutation(np.argsort(variances)[-TRAIN - VALIDATION :])]
    pca = PCA(DIM, whiten=True, svd_solver="covariance_eigh", copy=False).fit(patches[:TRAIN])
    x = pca.transform(patches)
    x -= x.mean(axis=1, keepdims=True)
    x /= x.std(axis=1, ddof=1, keepdims=True)
    with h5py.File(output, "w") as file:
        file["train"], file["validation"], file["axes"] = x[:TRAIN], x[TRAIN:], pca.components_


def main(folder: str) -> None:
    sides = {
        "imstats": [*IMSTATS, "patches", folder, f"--count={TRAIN}", "-o"],
        "scikit-learn": [sys.executable, __file__, folder],
    }

    def cost(command: list[str]) -> Cost:
        with tempfile.TemporaryDirectory() as scratch:
            return run([*command, f"{scratch}/patches.h5"])

    rounds = [[*map(cost, sides.values())] for _ in range(ROUNDS)]
    costs = [
        [statistics.median(values) for values in zip(*side, strict=True)]
        for side in zip(*rounds, strict=True)
    ]
    for name, (seconds, megabytes) in zip(sides, costs, strict=True):
        print(f"{name:<14}{seconds:5.2f} s {megabytes:6.0f} MB")
    ours, theirs = costs
    print(f"{theirs[0] / ours[0]:.1f}× sooner, in 1/{theirs[1] / ours[1]:.0f} of the memory")


if __name__ == "__main__":
    (main if len(sys.argv) == 2 else peer)(*sys.argv[1:])
