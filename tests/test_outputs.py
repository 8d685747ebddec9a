"""Outputs are whole or absent, have one writer, and never cost the earlier file."""

import errno
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from images import SMALL

import imstats
from imstats import ImstatsError
from imstats.data.files import replacing, replacing_together

HOLD = """
import sys, pathlib
from imstats.data.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    print(flush=True)
    input()
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=["patches", "model"])
def write(request, image_folder, two_layer):
    if request.param == "model":
        return lambda path: imstats.save_model(two_layer, path)
    return lambda path: imstats.make_patches(image_folder, path, imstats.PatchSettings(**SMALL))


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out.h5").write_text("old")
    return tmp_path / "out.h5"


def test_a_second_writer_is_refused_until_the_first_is_killed(write, output):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", HOLD, output]
    with subprocess.Popen(command, cwd=imstats.__path__[0] + "/..", **pipes) as first:
        first.stdout.readline()
        with pytest.raises(ImstatsError, match="another run is writing"):
            write(output)
        assert contents(output.parent)[".out.h5.partial"] == b"half"
        first.kill()
    assert output.read_text() == "old"
    write(output)
    assert [*contents(output.parent)] == ["out.h5"]
    assert output.read_bytes().startswith(b"\x89HDF")


def test_a_disk_that_is_too_full_is_refused(write, output, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(ImstatsError, match=r"out\.h5 needs .* of disk space"):
        write(output)
    assert contents(output.parent) == {"out.h5": b"old"}


def test_a_disk_that_fills_at_the_end_costs_nothing(write, output, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ImstatsError, match=r"cannot write .*out\.h5: No space left"):
        write(output)
    assert contents(output.parent) == {"out.h5": b"old"}


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
@pytest.mark.parametrize("protected", ["file", "folder"])
def test_what_is_read_only_is_refused(write, output, protected):
    (output if protected == "file" else output.parent).chmod(0o555)
    with pytest.raises(ImstatsError, match="cannot write"):
        write(output)
    assert contents(output.parent) == {"out.h5": b"old"}


def test_an_output_that_is_a_link_stays_one_and_its_file_stays_private(output):
    output.chmod(0o600)
    (link := output.with_name("link.h5")).symlink_to(output)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), output.read_text()) == (True, "new")
    assert output.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_recognised_under_another_name(patches, tmp_path, link):
    link(patches.path, tmp_path / "alias.h5")
    with pytest.raises(ImstatsError, match="also an input"):
        imstats.train_model("ica", patches, output=tmp_path / "alias.h5")


def test_files_that_belong_together_change_together(output):
    index = output.with_name("index")
    with pytest.raises(KeyboardInterrupt), replacing_together(index) as folder:
        (folder / "out.h5").write_text("new")
        raise KeyboardInterrupt
    assert contents(output.parent) == {"out.h5": b"old"}
    with replacing_together(index) as folder:
        for name in ("out.h5", "index"):
            (folder / name).write_text("new")
    assert contents(output.parent) == {"out.h5": b"new", "index": b"new"}
