"""One step of NCE against a frozen model, whose normaliser nobody knows."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from imstats.devices import compiled, products_in
from imstats.estimation.objective import logits, near_shift, objective
from imstats.estimation.settings import TrainSettings
from imstats.estimation.source import Source
from imstats.estimation.stepper import Stepper
from imstats.estimation.team import ALONE, Team
from imstats.models.energy import EnergyModel
from imstats.sampling.frozen import FrozenNoise
from imstats.sampling.noise import Points


class RungStepper(Stepper):
    """J_T on a batch, with the noise's unknown normaliser solved for on that batch.

    G varies by tens of nats among patches, so J_T is far steeper along a rescaling of ln p⁰ than
    along anything else, and a batch's chance surplus of high G would swamp its gradient. So a share
    `damping` of what G explains of ∂J_T / ∂logits is taken out. The optimum stays where it was.
    """

    def __init__(
        self,
        model: EnergyModel,
        source: Source,
        noise: FrozenNoise,
        settings: TrainSettings,
        generator: Generator,
        constrain: Callable[[], None] | None = None,
        team: Team = ALONE,
    ) -> None:
        super().__init__(model, source, noise, settings, generator, constrain, team)
        self.logits, x = compiled(logits, settings.compile), source.points.x
        self.noise, self.damping = noise, x.new_zeros(())
        self.shortfall = x.new_zeros(())  # Σ over steps of the Δβ that would match mean G
        sizes = torch.tensor([settings.batch, settings.noise_batch], device=self.device)
        self.labels = x.new_tensor([1, 0]).repeat_interleave(sizes)
        self.weights = (x.new_tensor([1, settings.nu]) / sizes).repeat_interleave(sizes)

    def estimate(self) -> Tensor:
        nu, batch = self.settings.nu, self.settings.batch
        data, noise = self.noise.label(self.source.draw(batch, self.generator).x), self.draw_noise()
        both = Points(*map(torch.cat, zip(data, noise, strict=True)))
        with products_in(self.bfloat16, self.device):
            scores = self.logits(self.model, both, nu)
        ratio = self.noise.log_ratio(both)
        self.shortfall += (ratio[:batch].mean() - ratio[batch:].mean()) / (ratio.var() + 1)
        scores = scores - scores.detach().mean() - math.log(nu)
        scores = scores + near_shift(scores.detach()[:batch], scores.detach()[batch:], nu)
        slopes = self.weights * (self.labels - scores.detach().sigmoid())  # ∂J_T / ∂logits
        centred = ratio - ratio.mean()
        along_ratio = (slopes @ centred) / (centred @ centred + len(centred)) * (centred @ scores)
        return objective(scores[:batch], scores[batch:], nu) - self.damping * along_ratio
