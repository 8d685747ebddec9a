"""What each process of test_team.py does. It saves its findings in the folder that it is given."""

import contextlib
import sys
from pathlib import Path

import torch
from planted import ica, planted

import imstats
from imstats.estimation import checkpoint
from imstats.recipes.catalogue import FILTERS

COUNT, NU = 20_000, 10


def lopsided():
    """Planted data whose two halves are far apart, so that neither alone gives the model."""
    _, data = planted("ica", 3, False, COUNT, torch.Generator().manual_seed(0))
    return data[data.norm(dim=1).argsort()]


def fit(team, saved=None, progress=lambda check, end: None, **settings):
    data, start = lopsided(), torch.randn(3, 3, generator=torch.Generator().manual_seed(team.rank))
    model = imstats.EnergyModel(ica(start), 3)
    settings = imstats.TrainSettings(rotation_rates={FILTERS: 0.01}, **settings)
    noise, kept = imstats.GaussianNoise.matching(data), checkpoint.Checkpoint(saved, team)
    result = imstats.train(
        model, data, noise, settings, team=team, progress=progress, checkpoint=kept
    )
    return {
        "state": model.state_dict(),
        "objective": result.objective["train"],
        "se": result.bridge and result.bridge.se,
    }


def resumed(team, saved):
    """The states of a fit that is broken at step 60 and of one that is not, and the steps seen."""
    checkpoint.MIN_SECONDS, checkpoint.MAX_SHARE, seen = 0, torch.inf, []

    def watch(check, end):
        seen.append(check.step)
        if seen == [0, 30, 60]:
            raise KeyboardInterrupt

    for _ in range(2):
        with contextlib.suppress(KeyboardInterrupt):
            broken = fit(team, saved, watch, steps=90, check_every=30)
    return broken["state"], fit(team, steps=90, check_every=30)["state"], seen


if __name__ == "__main__":
    with imstats.join_team("cpu") as team:
        findings = {
            "uniform": fit(team, nu=NU, steps=1500, check_points=COUNT),
            "adaptive": fit(
                team, adaptive=True, nu=1, steps=600, batch=256, noise_batch=256, check_every=600
            ),
        }
        findings["resumed"] = resumed(team, Path(sys.argv[1], "checkpoint"))
        try:
            fit(team, steps=1 + team.rank)
        except imstats.ImstatsError as error:
            findings["refusal"] = str(error)
    torch.save(findings, f"{sys.argv[1]}/{team.rank}.pt")
