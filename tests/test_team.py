"""One fit spread over two processes by torchrun, with gloo on loopback."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import teamwork
import torch
from planted import ica, misses
from scipy import stats
from teamwork import COUNT, NU, lopsided

import imstats


def torchrun(*arguments):
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    variables = {
        "PYTHONPATH": imstats.__path__[0] + "/..",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, *launcher.split(), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    torchrun(teamwork.__file__, folder)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def model_of(findings):
    model = imstats.EnergyModel(ica(torch.eye(3)), 3)
    model.load_state_dict(findings["state"])
    return model


@pytest.mark.parametrize("noise", ["uniform", "adaptive"])
def test_members_end_with_one_model_and_one_score(members, noise):
    first, second = (member[noise] for member in members)
    assert all(map(torch.equal, first["state"].values(), second["state"].values()))
    assert first["objective"] == second["objective"]


def test_halves_that_mislead_alone_give_the_planted_model_together(members):
    model, noise = model_of(members[0]["uniform"]), imstats.GaussianNoise.matching(lopsided())
    assert misses(model.density.filters.weight.detach(), noise, NU, COUNT).max() < 4


def test_a_shared_ladder_finds_the_planted_model_and_its_normaliser(members):
    findings, noise = members[0]["adaptive"], imstats.GaussianNoise.matching(lopsided())
    model = model_of(findings)
    assert abs(model.c.item() + imstats.exact_log_z(model)) < 4 * findings["se"] < 0.05
    # As in test_ladder.py, the chains' last points count as 3072 independent ones.
    assert misses(model.density.filters.weight.detach(), noise, 1, 3072).max() < 4


def test_each_member_resumes_from_its_own_state(members):
    for broken, unbroken, seen in (member["resumed"] for member in members):
        assert seen == [0, 30, 60, 30, 60, 90]
        torch.testing.assert_close(broken, unbroken, rtol=0, atol=0)


def test_members_with_other_settings_are_refused(members):
    assert all("must have the same model and settings" in m["refusal"] for m in members)


@pytest.mark.slow
def test_the_command_in_two_processes_fits_as_one_does(patch_file, patches, tmp_path):
    output = tmp_path / "model.h5"
    options = ["--steps", 300, "--device", "cpu", "--memory", 0.002, "-o", output]
    done = torchrun("-m", "imstats", "train", patch_file, *options)
    assert done.stdout.count("wrote") == done.stderr.count("two-layer 300/300") == 1
    assert "on cpu in 2 processes" in done.stdout

    noise = imstats.SphereNoise(32)
    sets = {"validation": noise.label(torch.from_numpy(patches.validation))}

    def score(model):
        fresh = noise.batches(200_000, torch.Generator().manual_seed(0))
        return imstats.objectives(model, sets, fresh, NU)["validation"]

    alone = [
        score(imstats.train_model("two-layer", patches, steps=300, seed=seed, device="cpu").model)
        for seed in range(7)
    ]
    limit = stats.t(6).isf(0.002) * np.std(alone, ddof=1) * math.sqrt(1 + 1 / 7)
    assert abs(score(imstats.load_model(output)) - np.mean(alone)) < limit < 0.1
