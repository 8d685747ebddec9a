"""What make redoes. A stand-in for the interpreter logs each command and writes its outputs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EVERYTHING = ["patches", *["train"] * 6, "figures"]

STAND_IN = """\
import os, runpy, sys, time
from pathlib import Path
arguments = sys.argv = sys.argv[1:]
if arguments[0] != "-m":
    runpy.run_path(arguments[0])
    sys.exit()
print("RAN", arguments[2], arguments[-1])
with open("commands", "a") as log:
    print(*arguments[2:], file=log)
if arguments[2] == "train":
    with open("threads", "a") as log:
        print(os.environ.get("OMP_NUM_THREADS"), file=log)
if "-o" not in arguments:
    sys.exit()
for before, name in zip(arguments, arguments[1:]):
    assert before == "-o" or not name.endswith(".h5") or Path(name).exists(), name
output = Path(arguments[arguments.index("-o") + 1])
figures = [output / "ica-filters.png", output / "report.html"]
time.sleep(0.02)  # so that a step that is begun too soon misses its input
for path in figures if arguments[2] == "figures" else [output]:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("made")
"""


@pytest.fixture
def make(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" stand_in.py "$@"\n')
    (tmp_path / "python").chmod(0o755)

    def make(*arguments, column=1):
        lines = subprocess.check_output(
            ["make", "PYTHON=./python", *arguments],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"]},  # without the variables of a make that runs the tests
            text=True,
        ).splitlines()
        return [line.split(" ", 2)[column] for line in lines if line.startswith("RAN")]

    return make


def test_simulations_are_passed_their_size(make):
    assert make("simulations", column=2) == ["figures/simulations-default"]
    assert make("simulations", "SIZE=full", column=2) == ["figures/simulations-full"]


def test_fits_that_run_side_by_side_share_the_cores(make, tmp_path):
    make("train", "JOBS=3", "cores=12")
    make("train", "RUN=alone", "MODELS=ica", "cores=12")
    assert (tmp_path / "threads").read_text().split() == ["2"] * 6 + ["None"]


def test_with_any_number_of_jobs_each_step_runs_once_and_after_its_inputs(make):
    assert make("-j", "figures", "train", "patches", "JOBS=9") == EVERYTHING
    assert make("-j", "best", "figures", "evaluate") == ["patches", "train", "figures", "evaluate"]
    assert make("-j") == []


def test_only_what_changed_is_redone(make, tmp_path):
    goals = ["patches", "train", "figures"]
    assert make(*goals) == EVERYTHING
    assert make(*goals) == []
    assert make(*goals, "TRAIN_OPTIONS=--nu 2") == EVERYTHING[1:]
    assert make(*goals) == EVERYTHING[1:]
    assert make(*goals, "PATCH_OPTIONS=--dim 9") == EVERYTHING
    assert make(*goals, "RUN=other") == EVERYTHING
    assert make(*goals, "RUN=other", "MODELS=ica") == ["figures"]
    assert make(*goals, "PATCH_OPTIONS=--dim 9") == []
    (tmp_path / "figures/default/ica-filters.png").unlink()
    assert make(*goals, "PATCH_OPTIONS=--dim 9") == ["figures"]


def test_a_folder_is_watched_whatever_its_name(make, tmp_path):
    name = "Zoë's $HOME  `pwd`; #1, (a)"
    (tmp_path / name).mkdir()
    assert make("patches", f"IMAGES={name}", column=2) == [name]
    assert make("patches", f"IMAGES={name}") == []
    (tmp_path / name / "a b:c.png").touch()
    assert make("patches", f"IMAGES={name}") == ["patches"]
    (tmp_path / name / "a b:c.png").write_text("edited")
    assert make("patches", f"IMAGES={name}") == ["patches"]


def test_later_goals_keep_the_earlier_steps_as_they_were_made(make):
    assert make("patches", "IMAGES=scripts") == ["patches"]
    assert make("train", "DEVICE=cpu") == ["train"] * 6
    assert make("figures") == ["figures"]


def test_a_later_stage_starts_from_the_earlier_ones_file(make, tmp_path):
    assert make("evaluate", "MODELS=two-layer-spline") == ["patches", "train", "train", "evaluate"]
    _, first, second, _ = (tmp_path / "commands").read_text().splitlines()
    assert "--model one-layer-spline" in first
    assert "--init" not in first
    assert "--init runs/default/one-layer-spline.h5" in second


def test_best_takes_the_same_images_and_is_shown_while_it_fits_them(make, tmp_path):
    name = "Zoë's $HOME  `pwd`"
    (tmp_path / name).mkdir()
    assert make(f"IMAGES={name}") == EVERYTHING
    assert make("best", "figures", column=2) == [name, "runs/default/best.h5", "figures/default"]
    more, _, figures = (tmp_path / "commands").read_text().splitlines()[-3:]
    assert "--like runs/default/patches.h5" in more
    assert "best.h5" in figures
    assert make("best", "figures") == []
    assert make("best", "BEST_OPTIONS=--length 1") == ["train"]
    assert make() == EVERYTHING
    assert "best.h5" not in (tmp_path / "commands").read_text().splitlines()[-1]
    assert make("best", column=2) == ["runs/default/more-patches.h5", "runs/default/best.h5"]


@pytest.mark.parametrize(
    ("goal", "option"),
    [("mrf", "--whitening filter"), ("aistats", "--dim 225"), ("control", "--scramble")],
)
def test_each_other_experiment_is_a_run_of_its_own(make, tmp_path, goal, option):
    (tmp_path / "my $x").mkdir()
    arguments = [goal, "IMAGES=my $x", "PATCH_OPTIONS=--seed 3", "TRAIN_OPTIONS=--steps 9"]
    assert make(*arguments) == ["patches", "train", "figures"]
    patches, train, _ = (tmp_path / "commands").read_text().splitlines()
    assert option in patches
    assert patches.endswith(f"--seed 3 -o runs/default-{goal}/patches.h5 -- my $x")
    assert "--steps 9" in train
    assert make(*arguments) == []


@pytest.mark.parametrize("name", ["", "a b", "../up"])
def test_a_run_needs_a_plain_name(make, capfd, name):
    with pytest.raises(subprocess.CalledProcessError):
        make(f"RUN={name}")
    assert "RUN must be" in capfd.readouterr().err
