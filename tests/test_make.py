"""What make redoes. A stand-in for the interpreter logs each command and writes its outputs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EVERYTHING = ["patches", "train", "train", "train", "figures"]

STAND_IN = """\
import runpy, sys
from pathlib import Path
arguments = sys.argv = sys.argv[1:]
if arguments[0] != "-m":
    runpy.run_path(arguments[0])
    sys.exit()
print("RAN", arguments[2], arguments[-1])
output = Path(arguments[arguments.index("-o") + 1])
names = ["learning", "two-layer-pooling", "ica-filters", "one-layer-filters", "two-layer-filters"]
figures = [output / f"{name}.{kind}" for name in names for kind in ("png", "pdf")]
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
    assert make("train", "DEVICE=cpu") == ["train"] * 3
    assert make("figures") == ["figures"]


@pytest.mark.parametrize("name", ["", "a b", "../up"])
def test_a_run_needs_a_plain_name(make, capfd, name):
    with pytest.raises(subprocess.CalledProcessError):
        make(f"RUN={name}")
    assert "RUN must be" in capfd.readouterr().err
