"""What is too large, or is no sound file of ours, is refused before anything is allocated."""

import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import psutil
import pytest

import imstats
from imstats import ImstatsError


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": 101}, "size must be from 2 to 100"),
        ({"size": 58, "colour": True}, "size must be from 2 to 57"),
        ({"count": 10**9 + 1}, "count must be at most"),
        ({"size": 100}, "needs 4.8 GB of memory, and 1.0 GB is free"),
        ({"size": 100, "dim": 9000, "count": 10**9}, "of disk space"),
    ],
)
def test_patches_are_refused_before_any_image_is_read(tmp_path, small_machine, settings, cause):
    (tmp_path / "damaged.png").write_text("this would be another error")
    with pytest.raises(ImstatsError, match=cause):
        imstats.make_patches(tmp_path, tmp_path / "p.h5", imstats.PatchSettings(**settings))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"filters": 16_385}, "filters must be at most"),
        ({"units": 10**12}, "units must be at most"),
        ({"steps": 10**10}, "steps must be at most"),
        ({"batch": 10**6}, "batch must be at most"),
        ({"filters": 16_000}, "of memory"),
        ({"filters": 1000, "batch": 60_000}, "of memory"),
    ],
)
def test_a_fit_is_refused(patches, small_machine, options, cause):
    with pytest.raises(ImstatsError, match=cause):
        imstats.train_model("two-layer", patches, device="cpu", **options)


def test_too_many_chains_are_refused(patches, two_layer, small_machine):
    for chains, cause in (10**6, "at most"), (10**4, "of memory"):
        with pytest.raises(ImstatsError, match=cause):
            imstats.evaluate([two_layer], patches, chains=chains, device="cpu")


def put(name, *arguments, **options):
    def spoil(file):
        del file[name]
        file.create_dataset(name, *arguments, **options)

    return spoil


def with_plug_in(file):
    file.create_dataset("extra", (4,), "u1", compression=32001, allow_unknown_filter=True)


@pytest.mark.parametrize(
    ("kind", "spoil", "cause"),
    [
        ("model", put("parts/filters/weight", (10**6, 10**6), "f4", chunks=True), "of memory"),
        ("model", put("parts/filters/weight", (7, 32), "f4"), "damaged"),
        ("model", put("parts/nonlinearity/bias", data=np.full(32, np.nan, "f4")), "NaN"),
        ("model", put("preprocessing/steps/whiten/mean", (100,), "f4"), "fingerprint"),
        ("model", lambda file: file["parts/pooling"].attrs.modify("kind", "os"), "unknown kind"),
        ("model", lambda file: file.attrs.create("dim", "many"), "damaged"),
        ("model", with_plug_in, "plug-in"),
        ("patches", put("validation", (10**11, 32), "f4", chunks=True), "damaged"),
        ("patches", put("train", (3000, 31), "f4"), "rows of length 32"),
        ("patches", lambda file: file.attrs.modify("holdout_rows", 10**6), "holdout_rows"),
        ("patches", lambda file: file.attrs.modify("format_version", 99), "upgrade imstats"),
    ],
)
def test_a_spoilt_file_is_named(model_file, other_patch_file, tmp_path, kind, spoil, cause):
    path = shutil.copy(model_file if kind == "model" else other_patch_file, tmp_path / "spoilt.h5")
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(ImstatsError, match=cause) as error:
        getattr(imstats, f"load_{kind}")(path)
    assert "spoilt.h5" in str(error.value)
