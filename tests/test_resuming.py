"""A fit that is interrupted ends as one that is not."""

import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import imstats
from imstats.estimation import checkpoint

FITS = {
    "uniform": ("two-layer", {"steps": 40}),
    "stages": ("two-layer-spline", {"steps": 30}),
    "adaptive": ("three-layer", {"steps": 40, "filters": 16, "top_units": 4, "batch": 64}),
    "plumbed": ("ica", {"steps": 60, "noise": "adaptive", "batch": 64}),
    "streamed": ("one-layer", {"steps": 40}),
}


@pytest.fixture
def stop_after(monkeypatch):
    """Save at every chance, and press Ctrl-C after so many saves."""
    monkeypatch.setattr(checkpoint, "MIN_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "MAX_SHARE", np.inf)
    monkeypatch.setattr("imstats.estimation.ladder.FINAL_TEMPERATURES", (20,))
    monkeypatch.setattr("imstats.estimation.ladder.CHECK_TEMPERATURES", 20)
    save, left = checkpoint.Checkpoint.save, [np.inf]

    def counted(self):
        save(self)
        left[0] -= 1
        if left[0] == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "save", counted)
    return lambda saves: left.__setitem__(0, saves)


def assert_same(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)
    np.testing.assert_equal(found.history, expected.history)


@pytest.mark.parametrize("kind", FITS)
def test_a_fit_broken_again_and_again_ends_as_an_unbroken_one(
    kind, patch_file, stop_after, tmp_path, device
):
    name, options = FITS[kind]
    patches = imstats.load_patches(patch_file, 0.001 if kind == "streamed" else 1)
    options, notes = options | {"device": str(device)}, []
    unbroken = imstats.train_model(name, patches, **options).model
    for _ in range(20):  # too few, if any attempt began again from the start
        stop_after(7)
        try:
            result = imstats.train_model(
                name, patches, output=tmp_path / "m.h5", note=notes.append, **options
            )
            break
        except KeyboardInterrupt:
            assert [path.suffix for path in tmp_path.iterdir()] == [".checkpoint"]
    assert len(notes) >= 2
    assert_same(result.model, unbroken)
    assert [path.name for path in tmp_path.iterdir()] == ["m.h5"]


@pytest.fixture
def broken(patches, stop_after, tmp_path):
    """Fit to an output that an interrupted fit has left a checkpoint for; also give the notes."""

    def fit(name="two-layer", data=patches, **changes):
        notes, options = [], {"steps": 20, "device": "cpu", "output": tmp_path / "m.h5"} | changes
        return imstats.train_model(name, data, note=notes.append, **options).model, notes

    stop_after(5)
    with pytest.raises(KeyboardInterrupt):
        fit()
    return fit


@pytest.mark.parametrize(
    "change",
    [
        *({"name": "ica"}, {"seed": 1}, {"nu": 3}, {"steps": 21}, {"rate_scale": 0.5}),
        *({"filters": 20}, {"units": 9}, {"batch": 100}, {"random_start": True}),
    ],
    ids=str,
)
def test_other_settings_do_not_resume(broken, change):
    model, notes = broken(**change)
    assert not notes
    assert_same(model, broken(output=None, **change)[0])


def test_another_start_does_not_resume(broken, two_layer):
    assert not broken(init=two_layer)[1]


def test_other_rows_under_the_same_whitening_do_not_resume(broken, patch_file):
    changed = imstats.load_patches(patch_file)
    changed.rows[0] *= -1
    assert not broken(data=changed)[1]


def test_a_copy_of_the_patches_resumes(broken, patch_file, tmp_path):
    assert "resuming" in broken(data=imstats.load_patches(shutil.copy(patch_file, tmp_path)))[1][0]


def test_an_interrupted_fit_with_other_settings_keeps_the_first_checkpoint(broken, stop_after):
    stop_after(2)
    with pytest.raises(KeyboardInterrupt):
        broken(seed=1)
    assert "resuming" in broken()[1][0]


@pytest.mark.parametrize("spoil", [lambda b: b[:-99], lambda b: b[:9000] + b"spoilt" + b[9006:]])
def test_a_damaged_checkpoint_is_not_used(broken, tmp_path, spoil):
    (path,) = tmp_path.iterdir()
    path.write_bytes(spoil(path.read_bytes()))
    model, (note,) = broken()
    assert "damaged" in note
    assert_same(model, broken(output=None)[0])


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_the_command_resumes_after_a_signal(patch_file, tmp_path, how):
    eager = "import imstats.estimation.checkpoint as c; c.MIN_SECONDS = 0; import imstats.__main__"
    command = [
        sys.executable,
        "-c",
        eager,
        "train",
        patch_file,
        "--steps=400",
        "--device=cpu",
        "-o",
    ]
    output, place = tmp_path / "m.h5", {"cwd": imstats.__path__[0] + "/.."}
    output.write_text("old")
    with subprocess.Popen([*command, output], **place) as first:
        while not list(tmp_path.glob("*.checkpoint")) and first.poll() is None:
            time.sleep(0.005)
        first.send_signal(how)
    assert output.read_text() == "old"
    second = subprocess.run([*command, output], capture_output=True, check=True, **place)
    assert b"resuming" in second.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.h5"]
    patches, unbroken = imstats.load_patches(patch_file), tmp_path / "unbroken.h5"
    imstats.train_model("two-layer", patches, steps=400, device="cpu", output=unbroken)
    assert output.read_bytes() == unbroken.read_bytes()
