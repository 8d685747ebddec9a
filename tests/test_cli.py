import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from images import texture
from PIL import Image

import imstats
from imstats import cli

SMALL = ["--size", 8, "--dim", 12, "--count", 3000]


@pytest.fixture
def run(monkeypatch, capfd):
    """Run the command in this process; return its exit message or status, and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["imstats", *map(str, arguments)])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def refused(run, tmp_path):
    def refused(cause, *arguments):
        message, out, err = run(*arguments, "-o", tmp_path / "out" / "result.h5")
        assert cause in message
        assert "\n" not in message
        assert (out, err) == ("", "")
        assert not (tmp_path / "out").exists()

    return refused


def test_from_photographs_to_figures(run, tmp_path):
    patches, model = tmp_path / "p.h5", tmp_path / "my model.h5"
    status, out, _ = run("patches", *SMALL, "-o", patches)
    assert status == 0
    for words in ["not the paper's data", "intensity", "gamma", "downsample", "variance cut"]:
        assert words in out
    status, out, err = run("train", patches, "--steps", 30, "--nu", 2.5, "-o", model)
    assert status == 0
    assert "finished its schedule of 30 steps" in out
    assert "30/30  validation J_T" in err
    assert imstats.load_model(model).history["settings"]["nu"] == 2.5
    assert run("figures", patches, model, "-o", tmp_path / "f")[0] == 0
    names = ["learning", "patches", "thresholding", "likely-points", "samples"]
    names += [
        f"my model-{n}" for n in ("filters", "gabors", "pooling", "icons", "tuning", "nonlinearity")
    ]
    expected = {f"{n}.{k}" for n in names for k in ("pdf", "png")}
    expected |= {"report.html", "table.json", "my model-gabors.csv", "my model-tuning.csv"}
    assert {path.name for path in (tmp_path / "f").iterdir()} == expected


def test_evaluate_prints_a_table_or_json_and_says_when_ais_fails(
    run, patch_file, model_file, monkeypatch
):
    status, out, err = run("evaluate", patch_file, model_file, "--json")
    (row,) = json.loads(out)
    assert (status, row["model"], row["agreed"]) == (0, "two-layer", True)
    for key in ("objective", "log_likelihood_nce", "log_likelihood", "log_z"):
        assert row[f"{key}_se"] > 0
    assert "temperatures" in err
    assert f"{row['log_likelihood']:.2f}" in run("evaluate", patch_file, model_file)[1]
    monkeypatch.setattr("imstats.analysis.ais.AGREEMENT", 0)
    hurried = ["evaluate", patch_file, model_file, "--max-temperatures", 2]
    assert "never agreed" in run(*hurried)[1]
    assert "never agreed" in run(*hurried, "--json")[2]


def test_a_model_is_applied_to_images_and_stimuli(
    run, model_file, image_folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    image = image_folder / "0.png"
    for arguments in [
        ["score", model_file, image, "-o", "map.npy", "-o", "map.png", "--responses", "map.npz"],
        ["sample", model_file, "--count", 5, "-o", "samples.npy", "-o", "samples.pdf"],
        ["sample", model_file, "--count", 5, "--likely", "-o", "likely.npy"],
        ["encode", model_file, "samples.npy", "-o", "x.npy", "--responses", "samples.npz"],
        ["encode", model_file, "likely.npy", "-o", "top.npy", "--responses", "likely.npz"],
        ["decode", model_file, "x.npy", "-o", "back.npy"],
    ]:
        assert run(*arguments)[0] == 0
    scan = imstats.scan_image(imstats.load_model(model_file), texture(0), responses=True)
    np.testing.assert_allclose(np.load("map.npy"), scan.log_density, atol=1e-3)
    np.testing.assert_allclose(np.load("back.npy"), np.load("samples.npy"), atol=1e-3)
    with np.load("map.npz") as layers, np.load("samples.npz") as a, np.load("likely.npz") as b:
        np.testing.assert_allclose(layers["first"], scan.first, atol=1e-3)
        assert b["log_density"].mean() > a["log_density"].mean()
    assert Image.open("map.png").load()
    assert "also an input" in run("score", model_file, image, "-o", image)[0]
    assert "must end in" in run("score", model_file, image, "-o", "map.txt")[0]
    assert "not a .npy array" in run("encode", model_file, "map.npz", "-o", "x.npy")[0]


def test_off_the_sphere_only_ica_is_fitted(run, refused, tmp_path):
    patches = tmp_path / "p.h5"
    run("patches", *SMALL, "--no-sphere", "-o", patches)
    _, out, _ = run("train", patches, "--model", "ica", "--steps", 30, "-o", tmp_path / "m.h5")
    assert "ĉ + ln Z" in out
    for name in ("one-layer", "two-layer"):
        refused("no finite Z off the sphere", "train", patches, "--model", name)


def test_mistakes_with_images(refused, tmp_path, image_folder):
    folder = tmp_path / "images"
    refused("no image or folder at", "patches", folder)
    folder.mkdir()
    refused("no images in", "patches", folder)
    Image.fromarray(texture(0, (20, 20))).save(folder / "a.png")
    refused("too small for 25×25 patches", "patches", folder)
    (folder / "b.png").write_text("not a picture")
    refused("b.png: it is damaged or not an image", "patches", folder)
    refused("rank 63", "patches", image_folder, "--size", 8)


def test_mistakes_with_models(refused, patch_file, other_patch_file, model_file, image_folder):
    refused("no GPU", "train", patch_file, "--device", "cuda:99")
    refused("no model 'deep'", "train", patch_file, "--model", "deep")
    refused("nu must be above 0", "train", patch_file, "--nu", 0)
    refused("not a patch file", "train", model_file)
    refused("not an imstats patch file", "train", image_folder / "0.png")
    refused("another whitening", "figures", other_patch_file, model_file)


@pytest.mark.parametrize(
    "arguments", [["trian"], ["train"], ["patches", "--size", "big", "-o", "p"], ["score", "--no"]]
)
def test_a_mistake_in_the_command_line_is_one_line(run, arguments):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("imstats: error: ")


def test_running_out_of_memory_is_one_line(refused, patch_file, monkeypatch):
    monkeypatch.setattr("imstats.recipes.running.train", lambda *_, **__: torch.empty(2**60))
    refused("out of memory", "train", patch_file, "--steps", 1, "--device", "cpu")


def test_patches_are_imported_and_fitted(run, tmp_path):
    np.save(tmp_path / "cut.npy", texture(0, (8 * 900, 8)).reshape(-1, 8, 8))
    status, out, _ = run("import", tmp_path / "cut.npy", "--dim", 9, "-o", tmp_path / "p.h5")
    assert (status, out.split()[:2]) == (0, ["patches", "900"])
    assert run("train", tmp_path / "p.h5", "--steps", 9, "-o", tmp_path / "m.h5")[0] == 0
    assert run("evaluate", tmp_path / "p.h5", tmp_path / "m.h5", "--max-temperatures", 9)[0] == 0


def test_a_failure_in_one_output_leaves_the_others_as_they_were(
    run, model_file, tmp_path, monkeypatch
):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("imstats.plots.saving.save_figure", full)
    (array := tmp_path / "a.npy").write_text("old")
    message = run("sample", model_file, "--likely", "-o", array, "-o", tmp_path / "a.png")[0]
    assert message.endswith("a.png: No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_diverged_run_saves_nothing(run, patch_file, tmp_path):
    arguments = ["--steps", 20, "--rate-scale", 1e20, "-o", tmp_path / "m.h5"]
    assert "diverged" in run("train", patch_file, *arguments)[0]
    assert not list(tmp_path.iterdir())


def test_an_output_is_checked_before_the_work(run, patch_file, model_file):
    assert "also an input" in run("train", patch_file, "--init", model_file, "-o", model_file)[0]
    assert "also an input" in run("train", patch_file, "-o", patch_file)[0]
    assert "cannot write" in run("train", patch_file, "-o", patch_file / "m.h5")[0]


def run_process(folder, *arguments, **variables):
    return subprocess.run(
        [sys.executable, "-m", "imstats", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": imstats.__path__[0] + "/.."} | variables,
        capture_output=True,
        errors="replace",
    )


@pytest.mark.parametrize("arguments", [["--help"], ["patches", *SMALL, "-o", "p.h5"]])
def test_light_commands_run_without_torch_and_in_any_encoding(tmp_path, arguments):
    done = run_process(tmp_path, *arguments, PYTHONPROFILEIMPORTTIME="1", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0
    assert "typer" in done.stderr
    assert "torch" not in done.stderr


def test_a_decoders_own_complaints_stay_out_of_the_error(tmp_path):
    path = tmp_path / "a.tif"
    Image.fromarray(texture(0)).save(path, compression="tiff_lzw")
    path.write_bytes(path.read_bytes()[:1000])
    done = run_process(tmp_path, "patches", "a.tif", "-o", "p.h5")
    assert done.returncode == 1
    assert done.stderr == "imstats: error: cannot read a.tif: it is damaged or not an image\n"


def test_every_public_name_exists():
    assert all(getattr(imstats, name).__name__ == name for name in imstats.__all__)
