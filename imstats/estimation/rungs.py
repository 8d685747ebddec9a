"""One step of NCE against a frozen model, whose normaliser nobody knows."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from imstats.devices import products_in
from imstats.estimation.objective import logits, objective
from imstats.estimation.settings import TrainSettings
from imstats.estimation.stepper import Stepper
from imstats.models.energy import EnergyModel
from imstats.sampling.frozen import FrozenNoise
from imstats.sampling.noise import Points

NEWTON_STEPS = 3


class RungStepper(Stepper):
    """J_T on a batch, with the noise's unknown normaliser solved for on that batch.

    G varies by tens of nats among patches, so J_T is far steeper along a rescaling of ln p⁰ than
    along anything else, and a batch's chance surplus of high G would swamp its gradient. So a share
    `damping` of what G explains of ∂J_T / ∂logits is taken out. The optimum stays where it was.
    """

    def __init__(
        self,
        model: EnergyModel,
        data: Points,
        noise: FrozenNoise,
        settings: TrainSettings,
        generator: Generator,
        constrain: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(model, data, noise, settings, generator, constrain)
        self.noise, self.damping = noise, data.x.new_zeros(())
        self.shortfall = data.x.new_zeros(())  # Σ over steps of the Δβ that would match mean G
        sizes = torch.tensor([settings.batch, settings.noise_batch], device=self.device)
        self.labels = data.x.new_tensor([1, 0]).repeat_interleave(sizes)
        self.weights = (data.x.new_tensor([1, settings.nu]) / sizes).repeat_interleave(sizes)

    def estimate(self) -> Tensor:
        nu, batch = self.settings.nu, self.settings.batch
        data, noise = self.noise.label(self.draw_data().x), self.draw_noise()
        both = Points(*map(torch.cat, zip(data, noise, strict=True)))
        with products_in(self.bfloat16, self.device):
            scores = logits(self.model, both, nu)
        ratio = self.noise.log_ratio(both)
        self.shortfall += (ratio[:batch].mean() - ratio[batch:].mean()) / (ratio.var() + 1)
        shift, slopes = self._profile(scores.detach())
        scores, centred = scores + shift, ratio - ratio.mean()
        along_ratio = (slopes @ centred) / (centred @ centred + len(centred)) * (centred @ scores)
        return objective(scores[:batch], scores[batch:], nu) - self.damping * along_ratio

    def _profile(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The shift of the logits that maximises J_T, by Newton's method, and ∂J_T / ∂logits."""
        shift = -scores.mean() - math.log(self.settings.nu)
        for _ in range(NEWTON_STEPS):
            h = (scores + shift).sigmoid()
            curvature = self.weights @ (h * (1 - h)) + 1e-20
            shift = shift + (self.weights @ (self.labels - h) / curvature).clamp(-2, 2)
        return shift, self.weights * (self.labels - (scores + shift).sigmoid())
