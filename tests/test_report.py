import base64
import csv
import json
from html.parser import HTMLParser

import numpy as np
import pytest

import imstats

NAME = r"<b>$\no$ & co"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def folder(patches, two_layer, device, tmp_path_factory):
    options = {"steps": 50, "init": two_layer, "device": str(device)}
    model = imstats.train_model("two-layer-refined", patches, **options).model
    model.name = NAME
    rows, folder = imstats.evaluate([model], patches), tmp_path_factory.mktemp("report")
    assert sorted(imstats.save_figures({NAME: model}, folder, patches, rows)) == sorted(
        folder.iterdir()
    )
    return folder


def test_the_report_holds_every_picture_and_needs_nothing_else(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    held = {base64.b64decode(a.partition(",")[2]) for a in page.addresses if "image/png" in a}
    assert held == {path.read_bytes() for path in folder.glob("*.png")}
    assert len(held) == len(list(folder.glob("*.pdf"))) == 10
    assert page.tags.count("figcaption") == page.tags.count("img") + page.tags.count("table")


def test_the_report_has_the_table_and_keeps_names_as_text(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    (row,) = json.loads((folder / "table.json").read_text())
    assert f"{row['log_likelihood']:.2f} ± {row['log_likelihood_se']:.2f}" in page.texts
    assert NAME in page.texts
    assert "b" not in page.tags


def test_the_csv_files_hold_the_measurements(folder, two_layer):
    def column(kind, name):
        with (folder / f"{NAME}-{kind}.csv").open() as file:
            return [float(row[name]) for row in csv.DictReader(file)]

    fits = imstats.fit_gabors(imstats.pixel_filters(two_layer))
    np.testing.assert_allclose(column("gabors", "r_squared"), fits.r_squared, atol=1e-4)
    modulation = imstats.unit_tuning(two_layer).modulation
    np.testing.assert_allclose(column("tuning", "f2_f0"), modulation, atol=1e-4)
