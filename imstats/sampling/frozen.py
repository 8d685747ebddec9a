"""A frozen copy of a model, as the noise against which that model goes on learning."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Generator, Tensor

from imstats.devices import CompileName
from imstats.models.energy import EnergyModel
from imstats.sampling.annealing import BURN_IN, adapted, anneal
from imstats.sampling.hmc import CarefulChains
from imstats.sampling.noise import Noise, Points

LEAPFROGS = 3


class FrozenNoise(Noise):
    """ln p_n = ln p_base + βG, up to a constant, with G = ln p⁰ − ln p_base for the frozen copy.

    Its samples are the points of persistent chains, one from each of `starts`.
    """

    kept = ("copy", "chains", "turn")

    def __init__(
        self,
        model: EnergyModel,
        base: Noise,
        starts: Tensor,
        generator: Generator,
        bfloat16: bool,
        compile: CompileName = "never",
    ) -> None:
        self.dim, self.sphere, self.base = base.dim, base.sphere, base
        self.copy = deepcopy(model).requires_grad_(False)
        self.chains = CarefulChains(
            self.copy, base, starts, generator, LEAPFROGS, bfloat16, compile
        )
        anneal(self.chains, starts.new_ones(BURN_IN, 1))
        self.turn = torch.zeros((), dtype=torch.long, device=starts.device)

    @property
    def beta(self) -> Tensor:
        return self.chains.beta[0]

    def freeze(self, model: EnergyModel) -> Tensor:
        """Copy `model`, and return its KL divergence from the last copy, to second order."""
        before = self.chains.log_ratio.clone()
        self.copy.load_state_dict(model.state_dict())
        self.chains.refresh()
        return (self.chains.log_ratio - before).var() / 2

    def move(self) -> Tensor:
        """Make one transition. Returns the mean change of G over its root mean square.

        That drift is 0, give or take 1 / √count, if the chains had caught up before.
        """
        chains, before = self.chains, self.chains.log_ratio.clone()
        chains.move()
        chains.step.copy_(adapted(chains.step, chains.acceptance.mean(), chains))
        change = chains.log_ratio - before
        return change.mean() / change.square().mean().sqrt().clamp(min=1e-20)

    def log_prob(self, x: Tensor) -> Tensor:
        return self.base.log_prob(x) + self.beta * self.chains.log_ratio_at(x)

    def log_ratio(self, points: Points) -> Tensor:
        """G, of points that this noise labelled."""
        return (points.log_noise - self.base.log_prob(points.x)) / self.beta

    def sample(self, count: int, generator: Generator) -> Points:
        total = len(self.chains.x)
        return self._at(
            torch.randint(total, (count,), generator=generator, device=generator.device)
        )

    def stream(self, count: int, generator: Generator) -> Callable[[], Points]:
        """Batches that take the chains in turn."""
        rows = torch.arange(count, device=generator.device)
        return lambda: self._at((rows + self.turn.add_(count)) % len(self.chains.x))

    def _at(self, rows: Tensor) -> Points:
        x = self.chains.x[rows]
        return Points(x, self.base.log_prob(x) + self.beta * self.chains.log_ratio[rows])
