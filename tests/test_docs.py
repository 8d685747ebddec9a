import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")
PIPELINE, USING, OWN_MODEL = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_pipeline_examples_write_their_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(PIPELINE, {})
    exec(USING, {})
    assert {path.name for path in tmp_path.iterdir()} == {
        "patches.h5",
        "two-layer.h5",
        "filters.png",
        "map.png",
        "patches.png",
    }


def test_the_own_model_example_is_normalised(capsys):
    exec(OWN_MODEL, {})
    # Noise that is wider than the data pins Z down to about 1/√T_n.
    assert float(capsys.readouterr().out) == pytest.approx(0, abs=4 / (5 * 20_000) ** 0.5)
