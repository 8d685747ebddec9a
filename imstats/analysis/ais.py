"""ln Z by annealed importance sampling, from both ends (Neal 2001; Burda et al. 2015).

Forward chains go from the noise to the model, and the mean of their weights estimates Z. They miss
mass that is hard to find, so ln Z tends to come out low. Reverse chains start at data, which lie in
that mass, and go back to the noise. The mean of their weights estimates 1 / Z, so ln Z tends to
come out high. Neither is a bound, and mass that no datum lies in can hide from both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from imstats.data import limits
from imstats.data.memory import keep_freed_memory
from imstats.devices import uses_bfloat16
from imstats.errors import require, require_seed
from imstats.models.energy import EnergyModel
from imstats.sampling.annealing import BURN_IN, Estimate, anneal, both_ways, dense_at_ends
from imstats.sampling.hmc import LEAPFROGS, Chains
from imstats.sampling.noise import GaussianNoise, Noise

AGREEMENT = 0.1  # nats
PILOT_CHAINS, PILOT_TEMPERATURES = 32, 100
OPEN_LEAPFROGS = 7  # in Rⁿ, where the heavy tails of a model call for short steps
MAX_WIDENING = 2
FIRST_TEMPERATURES = 250
CHAINS, MAX_TEMPERATURES = 128, 8000
WIDE = 5000  # first-layer outputs from which a model gets fewer of both, as a convolution does
WIDE_CHAINS, WIDE_MAX_TEMPERATURES = 16, 1000


@dataclass(frozen=True)
class AisResult:
    forward: Estimate
    reverse: Estimate
    temperatures: int
    chains: int  # in each direction

    @property
    def cautious(self) -> Estimate:
        """The estimate that gives the lower likelihood."""
        return max(self.forward, self.reverse, key=lambda estimate: estimate.log_z)

    @property
    def pooled(self) -> Estimate:
        """The mean of the two, which is the most accurate if they agree."""
        a, b = self.forward, self.reverse
        return Estimate((a.log_z + b.log_z) / 2, math.hypot(a.se, b.se) / 2, a.ess + b.ess)

    @property
    def agreed(self) -> bool:
        """Whether the two directions are close, and precise enough for that not to be luck."""
        gap = abs(self.forward.log_z - self.reverse.log_z)
        return max(gap, math.hypot(self.forward.se, self.reverse.se)) <= AGREEMENT


def ais_log_z(
    model: EnergyModel,
    data: Tensor,
    noise: Noise,
    *,
    chains: int | None = None,
    max_temperatures: int | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda work: None,
) -> AisResult:
    """Estimate ln ∫ p⁰, doubling the temperatures until the directions agree or reach the cap.

    `data` are held-out points, (count, dim), on the model's device.
    """
    if chains is None:
        chains = WIDE_CHAINS if model.width >= WIDE else CHAINS
    if max_temperatures is None:
        max_temperatures = WIDE_MAX_TEMPERATURES if model.width >= WIDE else MAX_TEMPERATURES
    require(chains >= 2, f"chains must be at least 2, not {chains}")
    require(max_temperatures >= 2, f"max_temperatures must be at least 2, not {max_temperatures}")
    limits.require_at_most(limits.MAX_CHAINS, chains=chains)
    limits.require_at_most(limits.MAX_TEMPERATURES, max_temperatures=max_temperatures)
    # A step's layers, and G in float32 and float64 for each chain at each temperature.
    limits.require_memory(2 * chains * (32 * model.width + 28 * max_temperatures), "AIS")
    require_seed(seed)
    keep_freed_memory()
    data = model.checked(data, "held-out")
    generator = torch.Generator(data.device).manual_seed(seed)
    pilots = min(chains, PILOT_CHAINS)
    if isinstance(noise, GaussianNoise):
        noise = _as_wide_as_the_model(noise, _start(model, data, noise, pilots, generator))
    plan = Plan(_start(model, data, noise, pilots, generator))
    temperatures = min(FIRST_TEMPERATURES, max_temperatures)
    while True:
        progress(f"AIS with {temperatures:,} temperatures")
        journey = anneal(_start(model, data, noise, chains, generator), *plan.route(temperatures))
        forward, reverse = log_weights = journey.log_weights()[-1]
        require(log_weights.isfinite().all(), f"ln p of {model.name} is not finite")
        estimates = Estimate.from_weights(forward, 1), Estimate.from_weights(reverse, -1)
        result = AisResult(*estimates, temperatures, chains)
        if result.agreed or temperatures == max_temperatures:
            return result
        temperatures = min(2 * temperatures, max_temperatures)


def _start(model: EnergyModel, data: Tensor, noise: Noise, count: int, rng: Generator) -> Chains:
    rows = torch.randint(len(data), (count,), generator=rng, device=data.device)
    starts = torch.cat([noise.sample(count, rng).x, data[rows]])
    rough = model.replayable and uses_bfloat16("auto", data.device, model.dim)
    leapfrogs = LEAPFROGS if noise.sphere else OPEN_LEAPFROGS
    return Chains(model, noise, starts, rng, leapfrogs, rough=rough)


def _as_wide_as_the_model(noise: GaussianNoise, pilot: Chains) -> GaussianNoise:
    """The nearer the two ends are, the less the weights vary."""
    anneal(pilot, pilot.x.new_ones(BURN_IN, 1))
    power = 2 * (noise.log_peak - noise.log_prob(pilot.x)).median() / noise.dim
    return noise.widened(power.clamp(1, MAX_WIDENING**2).sqrt().item())


class Plan:
    """Temperatures and step sizes, found by a pilot run and then frozen."""

    def __init__(self, pilot: Chains) -> None:
        self.betas = dense_at_ends(PILOT_TEMPERATURES)
        journey = anneal(pilot, torch.from_numpy(both_ways(self.betas)))
        deviations = journey.log_ratios.std(dim=2, correction=0)
        self.steps, spreads = (  # for each direction, in the order of `betas`
            [table[BURN_IN:, 0], table[BURN_IN:, 1][::-1]]
            for table in (journey.steps.numpy(force=True), deviations.numpy(force=True))
        )
        # The weights vary least if each Δβ is inversely proportional to the spread of G.
        spread = np.nan_to_num(np.mean(spreads, axis=0)) + 1e-3
        self.distance = np.cumsum([0, *np.diff(self.betas) * (spread[1:] + spread[:-1])])

    def route(self, temperatures: int) -> tuple[Tensor, Tensor]:
        marks = np.linspace(0, self.distance[-1], temperatures)
        betas = both_ways(np.interp(marks, self.distance, self.betas))
        steps = [np.interp(b, self.betas, s) for b, s in zip(betas.T, self.steps, strict=True)]
        return torch.from_numpy(betas), torch.from_numpy(np.column_stack(steps))
