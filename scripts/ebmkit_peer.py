"""Fit an image model with ebmkit's NCE trainer. Run this file to tune its settings.

python scripts/ebmkit_peer.py PATCHES [--model two-layer] [--start ours] [--vary NAME ...]
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import ebm
import numpy as np
import torch

import imstats

NU = 10
WARM_UP = 0.01  # of the run


@dataclass(frozen=True)
class PeerSettings:
    """AdamW with a rate for each part of the model, held and then lowered in a line to 0."""

    filters: float = 0.0025
    batch: int = 256
    pooling: float = 0.04
    nonlinearity: float = 0.005
    filter_decay: float = 0.08
    c: float = 0.1
    cooling: float = 0.5  # the share of the run over which the rates fall


TUNED = {  # by model, dimensions and start
    ("two-layer", 160, "random"): PeerSettings(batch=128, c=0.2),
    ("two-layer", 160, "ours"): PeerSettings(),
    ("ica", 160, "ours"): PeerSettings(0.001, 512, filter_decay=0.02, c=0.0125),
    ("two-layer-spline", 160, "ours"): PeerSettings(0.00125, 128, 0.014, 0.00125),
    ("two-layer", 64, "ours"): PeerSettings(0.005, 256, 0.16, 0.0025, filter_decay=0.02),
    ("two-layer", 600, "ours"): PeerSettings(4e-5, 128, nonlinearity=0.0012, c=0.4),
}


class Energy(torch.nn.Module):
    def __init__(self, model: imstats.EnergyModel) -> None:
        super().__init__()
        self.density = model.density

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return -self.density(x)


class Noise(torch.distributions.Distribution):
    """Our noise, in the form of a torch distribution."""

    def __init__(self, dim: int, generator: torch.Generator) -> None:
        self.noise, self.generator = imstats.SphereNoise(dim), generator
        super().__init__(event_shape=torch.Size([dim]), validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        return self.noise.sample(sample_shape[0], self.generator).x

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return self.noise.log_prob(value)


def score(model: imstats.EnergyModel, rows: np.ndarray, noise_points: int = 10**6) -> float:
    """J_T in float32, against the same fresh noise for every model."""
    device = model.c.device
    noise, generator = imstats.SphereNoise(model.dim), torch.Generator(device).manual_seed(2012)
    sets = {"rows": noise.label(torch.from_numpy(rows).to(device))}
    return imstats.objectives(model, sets, noise.batches(noise_points, generator), NU)["rows"]


def fit_peer(
    name: str,
    patches: imstats.Patches,
    start: str,
    settings: PeerSettings,
    seconds: float,
    seed: int,
    device: str = "cpu",
) -> imstats.EnergyModel:
    """Train for `seconds`. The peer's start and its solves for c are not counted."""
    torch.manual_seed(seed)
    data = torch.from_numpy(patches.fit).to(device)
    model = imstats.start_model(
        name,
        data,
        patches.preprocessing,
        seed=seed,
        random_start=start == "random",
        filters=data.shape[1],
        adaptive=True,  # the start of two-layer-spline that needs no earlier stage
    )
    noise = Noise(model.dim, torch.Generator(device).manual_seed(seed))

    def solve_c(rows: int) -> None:
        samples = noise.noise.batches(rows, noise.generator)
        imstats.solve_c(model, noise.noise.label(data[:rows]), samples, NU)

    solve_c(20_000)
    loss = ebm.NoiseContrastiveEstimation(noise, noise_ratio=NU).to(device)
    loss.log_z.data = -model.c.detach()
    groups = [{"params": [loss.log_z], "lr": settings.c}]
    for path, parameter in model.density.named_parameters():
        part = path.partition(".")[0]
        decay = settings.filter_decay if part == "filters" else 0
        groups.append({"params": [parameter], "lr": getattr(settings, part), "weight_decay": decay})
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=0, fused=True)
    rates = [group["lr"] for group in optimiser.param_groups]
    trainer = ebm.Trainer(Energy(model), loss, optimiser, device=device)
    started = time.perf_counter()
    while (done := (time.perf_counter() - started) / seconds) < 1:
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(1, done / WARM_UP, (1 - done) / settings.cooling)
        trainer.fit(data, steps=5, batch_size=settings.batch, verbose=False)
    solve_c(200_000)  # as our trainer does at its end
    return model


def tune(
    name: str, patches: imstats.Patches, start: str, seconds: float, vary: list[str], device: str
) -> PeerSettings:
    """Double or halve each setting in turn for as long as J_T on the holdout rises."""

    def holdout_score(settings: PeerSettings) -> float:
        model = fit_peer(name, patches, start, settings, seconds, 100, device)
        value = score(model, patches.holdout, 200_000)
        print(f"{value:.4f}  {settings}", flush=True)
        return value

    best = TUNED.get((name, patches.validation.shape[1], start), PeerSettings())
    best_score = holdout_score(best)
    for setting in vary:
        first = best
        for factor in (2, 0.5):
            while True:
                value = getattr(best, setting)
                trial = replace(best, **{setting: type(value)(value * factor)})
                if (trial_score := holdout_score(trial)) <= best_score:
                    break
                best, best_score = trial, trial_score
            if best != first:
                break
    return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Tune ebmkit's trainer on the holdout.")
    parser.add_argument("patches")
    parser.add_argument("--model", default="two-layer")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--start", choices=["random", "ours"], default="random")
    parser.add_argument("--vary", nargs="+", default=list(asdict(PeerSettings())))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    patches = imstats.load_patches(args.patches)
    print("best:", tune(args.model, patches, args.start, args.seconds, args.vary, args.device))
