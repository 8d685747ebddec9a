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

MAX_TILT = 0.1  # the most by which the noise's β is moved, or doubted


class RungStepper(Stepper):
    """Each batch supplies what is unknown about the noise: its normaliser, and in part its β.

    G varies by tens of nats among patches, so J_T is far steeper along a rescaling of ln p⁰ than
    along anything else, and a batch's chance surplus of high G would swamp its gradient. Fitting
    a share `doubt` of a change of β to each batch takes that out, and leaves the optimum alone.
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
        self.noise, self.doubt = noise, data.x.new_zeros(())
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
        scores = scores + self._correction(scores.detach(), ratio)
        return objective(scores[:batch], scores[batch:], nu)

    def _correction(self, scores: Tensor, ratio: Tensor) -> Tensor:
        """What Newton's method on J_T adds to the logits: a constant, then a multiple of G."""
        shift = self._shifted(scores, -scores.mean() - math.log(self.settings.nu))
        slopes, curvatures = self._derivatives(scores + shift)
        centred = ratio - curvatures @ ratio / curvatures.sum()
        tilt = slopes @ centred / (curvatures @ centred**2 + curvatures.sum())
        tilted = self.doubt * tilt.clamp(-MAX_TILT, MAX_TILT) * centred
        return self._shifted(scores, shift + tilted)

    def _shifted(self, scores: Tensor, correction: Tensor) -> Tensor:
        for _ in range(2):
            slopes, curvatures = self._derivatives(scores + correction)
            correction = correction + (slopes.sum() / curvatures.sum()).clamp(-2, 2)
        return correction

    def _derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        h = scores.sigmoid()
        return self.weights * (self.labels - h), self.weights * (h * (1 - h) + 1e-20)
