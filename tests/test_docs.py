import re
from pathlib import Path

import pytest


def examples(page):
    text = (Path(__file__).parents[1] / page).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


PIPELINE, USING, OWN_MODEL = examples("docs/python.md")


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


def test_the_tutorial_shows_what_it_says():
    page = {}
    exec("\n".join(examples("docs/tutorial.md")), page)
    result, count = page["result"], len(page["data"])
    for name, planted in ("a", 2), ("b", 1):
        estimate, error = result.parameters[name], result.standard_errors[name]
        assert abs(estimate - planted) < 4 * error
        assert abs(estimate - getattr(page["by_hand"], name)) < 4 * error
    assert abs(result.c - page["c"]) < 4 * result.standard_errors["c"]
    # Noise pins Z down to about 1/√T_n.
    assert abs(page["miss"]) < 4 / (10 * count) ** 0.5
    for nu, miss in zip((1, 10, 100), page["wrong_misses"], strict=True):
        assert miss > 4 / (nu * count) ** 0.5
    assert page["wrong_misses"] == sorted(page["wrong_misses"], reverse=True)


def test_the_fitting_examples_converge():
    page = {}
    exec("\n".join(examples("docs/fitting.md")), page)
    assert all(fit.converged for fit in [page["result"], page["rival"], *page["fits"]])


def test_links_lead_to_files_and_headings():
    root = Path(__file__).parents[1]
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name}: {link}"
