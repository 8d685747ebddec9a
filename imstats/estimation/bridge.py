"""c by NCE along a bridge of overlapping distributions, from the known noise to the model.

Between two neighbours π_β ∝ p_n exp(βG), the logit is Δβ G + Δc, and NCE with one as the data and
the other as the noise gives Δc (this is Bennett's acceptance ratio). The sum of the Δc is c.
One group of chains crosses each way. They lag behind β, so each chain carries an importance weight.
"""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from imstats.devices import for_float64
from imstats.estimation.objective import best_shift
from imstats.models.energy import EnergyModel
from imstats.sampling.annealing import BURN_IN, Estimate, anneal, both_ways, dense_at_ends
from imstats.sampling.frozen import LEAPFROGS
from imstats.sampling.hmc import CarefulChains
from imstats.sampling.noise import Noise

SOUND_GAP, SOUND_SE = 0.5, 0.06  # nats


@dataclass(frozen=True)
class Bridge:
    c: float
    se: float
    gap: float  # between the c that the chains going up and those going down would give alone
    bulk_c: float  # by the chains going down alone, which is blind to mass that they are not in
    temperatures: int

    @property
    def sound(self) -> bool:
        return abs(self.gap) <= SOUND_GAP and self.se <= SOUND_SE

    def __str__(self) -> str:
        doubt = "" if self.sound else "; (!) do not trust it unless evaluate agrees"
        return (
            f"{self.c:.3f} ± {self.se:.3f}, over {self.temperatures:,} distributions; "
            f"the two directions differ by {abs(self.gap):.2f}{doubt}"
        )


def cross_bridge(
    model: EnergyModel,
    samples: Tensor,
    noise: Noise,
    temperatures: int,
    generator: Generator,
    bfloat16: bool = False,
) -> Bridge:
    """Estimate −ln Z, with one chain from each of the model's `samples` and as many from noise."""
    starts = torch.cat([noise.sample(len(samples), generator).x, samples])
    chains = CarefulChains(model, noise, starts, generator, LEAPFROGS, bfloat16)
    journey = anneal(chains, torch.from_numpy(both_ways(dense_at_ends(temperatures))))
    work = journey.log_weights()[BURN_IN:]  # (temperatures, 2, chains)
    ratios, betas = (
        for_float64(values[BURN_IN:]).double() for values in (journey.log_ratios, journey.betas)
    )
    rises = betas.diff(dim=0)[..., None]

    def by_beta(values: Tensor) -> Tensor:
        return torch.cat([values[:, 0], values[:, 1].flip(0)], dim=1)

    pooled, weights = by_beta(ratios), by_beta(work.softmax(dim=2) * len(samples))
    upper, lower = rises[:, 0] * pooled[1:], rises[:, 0] * pooled[:-1]
    c = best_shift(upper, lower, 1, (weights[1:], weights[:-1])).sum().item()

    up, down = Estimate.from_weights(work[-1, 0], 1), Estimate.from_weights(work[-1, 1], -1)
    se = math.hypot(up.se, down.se) / 2
    return Bridge(c, se, down.log_z - up.log_z, -down.log_z, temperatures)
