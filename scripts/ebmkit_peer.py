"""Fit the two-layer model with ebmkit's NCE trainer. Run this file to tune its settings.

python scripts/ebmkit_peer.py PATCHES [--seconds 120] [--start random|ours] [--vary NAME ...]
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
    """AdamW with a rate for each kind of parameter, held and then lowered in a line to 0."""

    batch: int = 128
    filters: float = 0.0025
    pooling: float = 0.04
    bias: float = 0.005
    c: float = 0.2
    filter_decay: float = 0.08
    cooling: float = 0.5  # the share of the run over which the rates fall


TUNED = {"random": PeerSettings(), "ours": PeerSettings(batch=256, c=0.1)}


class Energy(torch.nn.Module):
    def __init__(self, model: imstats.EnergyModel) -> None:
        super().__init__()
        self.density = model.density

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return -self.density(x)


class Noise(torch.distributions.Distribution):
    """Our noise, in the form of a torch distribution."""

    def __init__(self, dim: int, seed: int) -> None:
        self.noise, self.generator = imstats.SphereNoise(dim), torch.Generator().manual_seed(seed)
        super().__init__(event_shape=torch.Size([dim]), validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        return self.noise.sample(sample_shape[0], self.generator).x

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return self.noise.log_prob(value)


def score(model: imstats.EnergyModel, rows: np.ndarray) -> float:
    """J_T in float32, against the same million fresh noise points for every model."""
    noise, generator = imstats.SphereNoise(model.dim), torch.Generator().manual_seed(2012)
    sets = {"rows": noise.label(torch.from_numpy(rows))}
    return imstats.objectives(model, sets, noise.batches(10**6, generator), NU)["rows"]


def fit_peer(
    patches: imstats.Patches, start: str, settings: PeerSettings, seconds: float, seed: int
) -> imstats.EnergyModel:
    """Train for `seconds`. The peer's start and its solve for c are not counted."""
    torch.manual_seed(seed)
    data = torch.from_numpy(patches.fit)
    model = imstats.start_model(
        "two-layer", data, patches.preprocessing, seed=seed, random_start=start == "random"
    )
    noise = Noise(model.dim, seed)

    def solve_c(rows: int) -> None:
        samples = noise.noise.batches(rows, noise.generator)
        imstats.solve_c(model, noise.noise.label(data[:rows]), samples, NU)

    solve_c(20_000)
    loss = ebm.NoiseContrastiveEstimation(noise, noise_ratio=NU)
    loss.log_z.data = -model.c.detach()
    filters, pooling, bias = model.density.parameters()
    groups = [
        {"params": [filters], "lr": settings.filters, "weight_decay": settings.filter_decay},
        {"params": [pooling], "lr": settings.pooling},
        {"params": [bias], "lr": settings.bias},
        {"params": [loss.log_z], "lr": settings.c},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=0, fused=True)
    rates = [group["lr"] for group in optimiser.param_groups]
    trainer = ebm.Trainer(Energy(model), loss, optimiser, device="cpu")
    started = time.perf_counter()
    while (done := (time.perf_counter() - started) / seconds) < 1:
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(1, done / WARM_UP, (1 - done) / settings.cooling)
        trainer.fit(data, steps=5, batch_size=settings.batch, verbose=False)
    solve_c(200_000)  # as our trainer does at its end
    return model


def tune(patches: imstats.Patches, start: str, seconds: float, names: list[str]) -> PeerSettings:
    """Double or halve each setting in turn for as long as J_T on the holdout rises."""

    def holdout_score(settings: PeerSettings) -> float:
        value = score(fit_peer(patches, start, settings, seconds, seed=100), patches.holdout)
        print(f"{value:.4f}  {settings}", flush=True)
        return value

    best = TUNED[start]
    best_score = holdout_score(best)
    for name in names:
        first = best
        for factor in (2, 0.5):
            while True:
                value = getattr(best, name)
                trial = replace(best, **{name: type(value)(value * factor)})
                if (trial_score := holdout_score(trial)) <= best_score:
                    break
                best, best_score = trial, trial_score
            if best != first:
                break
    return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Tune ebmkit's trainer on the holdout.")
    parser.add_argument("patches")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--start", choices=list(TUNED), default="random")
    parser.add_argument("--vary", nargs="+", default=list(asdict(PeerSettings())))
    args = parser.parse_args()
    print("best:", tune(imstats.load_patches(args.patches), args.start, args.seconds, args.vary))
