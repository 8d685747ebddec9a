"""Points that a model finds typical, and points that it finds most likely."""

import torch
from torch import Generator, Tensor

from imstats.adam import Adam
from imstats.data.limits import MAX_CHAINS
from imstats.errors import require, require_seed
from imstats.models.energy import EnergyModel
from imstats.sampling.annealing import anneal
from imstats.sampling.hmc import Chains
from imstats.sampling.noise import Noise, white_noise

ANNEALING = MIXING = 200  # transitions on the way to the model, and at it
ASCENT_STEPS = 300
ASCENT_RATE = 0.1


def draw_samples(
    model: EnergyModel, count: int = 49, *, seed: int = 0, noise: Noise | None = None
) -> Tensor:
    """The ends of independent chains of HMC, (count, dim), the most likely first (Fig. 22).

    The chains anneal from `noise`, which by default suits whitened data.
    """
    noise = noise or white_noise(model)
    generator = _generator(model, count, seed)
    betas = torch.cat([torch.linspace(0, 1, ANNEALING), torch.ones(MIXING)])[:, None]
    ends, heights = [], []
    for starts in noise.sample(count, generator).x.split(model.chunk_rows):
        chains = Chains(model, noise, starts, generator)
        anneal(chains, betas)
        ends.append(chains.x)
        heights.append(chains.log_ratio + noise.log_prob(chains.x))
    return torch.cat(ends)[torch.cat(heights).argsort(descending=True)]


def likely_points(model: EnergyModel, count: int = 49, *, seed: int = 0) -> Tensor:
    """Local maxima of ln p, climbed from noise that depends on `seed` alone (Fig. 17).

    Each point keeps its norm, in Rⁿ too, where the maximum would otherwise be a blank patch.
    """
    starts = white_noise(model).sample(count, _generator(model, count, seed)).x.contiguous()
    return torch.cat([_climb(model, chunk) for chunk in starts.split(model.chunk_rows)])


@torch.enable_grad()
def _climb(model: EnergyModel, starts: Tensor) -> Tensor:
    norms = starts.norm(dim=1, keepdim=True)

    def placed(free: Tensor) -> Tensor:
        centred = free - free.mean(dim=1, keepdim=True) if model.sphere else free
        return centred * (norms / centred.norm(dim=1, keepdim=True))

    free = starts.clone().requires_grad_()
    adam = Adam(free)
    for step in range(ASCENT_STEPS):
        (slope,) = torch.autograd.grad(model(placed(free)).sum(), free)
        adam.climb(slope, ASCENT_RATE * (1 - step / ASCENT_STEPS))
    return placed(free.detach())


def _generator(model: EnergyModel, count: int, seed: int) -> Generator:
    require(1 <= count <= MAX_CHAINS, f"count must be from 1 to {MAX_CHAINS:,}, not {count}")
    require_seed(seed)
    return torch.Generator(model.c.device).manual_seed(seed)
