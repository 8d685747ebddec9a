"""What each process of test_team.py does. It saves its findings in the folder that it is given."""

import sys

import torch
from planted import ica, planted

import imstats
from imstats.recipes.catalogue import FILTERS

COUNT, NU = 20_000, 10


def lopsided():
    """Planted data whose two halves are far apart, so that neither alone gives the model."""
    _, data = planted("ica", 3, False, COUNT, torch.Generator().manual_seed(0))
    return data[data.norm(dim=1).argsort()]


def fit(team, **settings):
    data, start = lopsided(), torch.randn(3, 3, generator=torch.Generator().manual_seed(team.rank))
    model = imstats.EnergyModel(ica(start), 3)
    settings = imstats.TrainSettings(rotation_rates={FILTERS: 0.01}, **settings)
    result = imstats.train(model, data, imstats.GaussianNoise.matching(data), settings, team=team)
    return {
        "state": model.state_dict(),
        "objective": result.objective["train"],
        "se": result.bridge and result.bridge.se,
    }


if __name__ == "__main__":
    with imstats.join_team("cpu") as team:
        findings = {
            "uniform": fit(team, nu=NU, steps=1500, check_points=COUNT),
            "adaptive": fit(
                team, adaptive=True, nu=1, steps=600, batch=256, noise_batch=256, check_every=600
            ),
        }
        try:
            fit(team, steps=1 + team.rank)
        except imstats.ImstatsError as error:
            findings["refusal"] = str(error)
    torch.save(findings, f"{sys.argv[1]}/{team.rank}.pt")
