import re
from pathlib import Path

import pytest

import imstats

LAYERS = ["data", "models", "sampling", "estimation", "analysis", "plots", "recipes"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    files = list(Path(imstats.__path__[0], layer).rglob("*.py"))
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    assert files
    assert set(re.findall(r"from imstats\.(\w+)", source)) <= {
        "adam",
        "devices",
        "errors",
        *LAYERS[: LAYERS.index(layer) + 1],
    }
