"""Copy small versions of the figures that the docs show into figures/.

python scripts/update_gallery.py RUN    # a run on van Hateren's images, with best, mrf and control

The runs RUN-wide (docs/adaptive.md), colour (docs/images.md) and default, and `make simulations`,
must be there too.
"""

import sys
from pathlib import Path

from PIL import Image

GALLERY = Path("figures")
LEARNED = [
    "thresholding",
    "likely-points",
    "samples",
    *(f"two-layer-{kind}" for kind in ("filters", "pooling", "icons", "gabors", "tuning")),
    *(f"two-layer-spline-{kind}" for kind in ("pooling", "icons")),
    *(f"two-layer{kind}-nonlinearity" for kind in ("", "-refined", "-spline")),
    "one-layer-spline-nonlinearity",
]


def main(run: str) -> None:
    sources = {name: f"{run}/{name}" for name in LEARNED} | {
        "mrf-filters": f"{run}-mrf/mrf-filters",
        "control-filters": f"{run}-control/two-layer-filters",
        "wide-filters": f"{run}-wide/two-layer-filters",
        "comparison": f"{run}/comparison",
        "colour": "colour/ica-colour",
        "patches": "default/patches",  # van Hateren's terms keep his pixels out of the repository
    }
    simulations = sorted(GALLERY.glob("simulations-default/*.png"))
    sources |= {file.stem: f"{file.parent.name}/{file.stem}" for file in simulations}
    for name, source in sources.items():
        shrink(GALLERY / f"{source}.png", name)


def shrink(source: Path, name: str) -> None:
    with Image.open(source) as figure:
        small = figure.convert("RGB").resize((figure.width * 2 // 3, figure.height * 2 // 3))
    if name == "comparison":  # its last panel is real patches
        small = small.crop((0, 0, small.width * 2 // 3, small.height))
    small.quantize(128, Image.Quantize.MAXCOVERAGE, 2).save(GALLERY / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
