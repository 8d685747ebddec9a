"""What a user waits for: each command in a new process, with its peak memory.

python scripts/benchmark_commands.py [IMAGES] [--device cpu]
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import skimage
from measuring import IMSTATS, TABLE_1, run

LARGE = (3000, 4608)  # 14 megapixels


def large_photograph(path: Path) -> Path:
    tiles = np.tile(skimage.data.astronaut(), (6, 9, 1))
    cv2.imwrite(str(path), tiles[: LARGE[0], : LARGE[1], ::-1])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", nargs="*")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    def show(name: str, *words: object) -> None:
        print(f"{name:<34}{run([*IMSTATS, *words])}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder, device = Path(scratch), f"--device={args.device}"
        patches, models = folder / "patches.h5", {name: folder / f"{name}.h5" for name in TABLE_1}
        show("--help", "--help")
        show("patches", "patches", *args.images, "-o", patches)
        for name, earlier in TABLE_1.items():
            init = ["--init", models[earlier]] if earlier else []
            show(
                f"train {name}",
                "train",
                patches,
                "--model",
                name,
                *init,
                device,
                "-o",
                models[name],
            )
        show("evaluate all six", "evaluate", patches, *models.values(), device)
        show("figures for all six", "figures", patches, *models.values(), device, "-o", folder)
        photograph, output = large_photograph(folder / "large.jpg"), folder / "out.npy"
        show("patches of 14 megapixels", "patches", photograph, "-o", folder / "large.h5")
        show("score 14 megapixels", "score", models["two-layer"], photograph, device, "-o", output)
        show("sample", "sample", models["two-layer"], device, "-o", output)


if __name__ == "__main__":
    main()
