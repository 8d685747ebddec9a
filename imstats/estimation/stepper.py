"""One step of training."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from imstats.devices import products_in, replayed, uses_bfloat16
from imstats.estimation.objective import chance_objective, resampled_objective
from imstats.estimation.optimiser import GuidedAdam
from imstats.estimation.settings import TrainSettings
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import Noise, Points


class Stepper:
    """A step has fixed shapes and reads no value back from the device, so a GPU never waits."""

    def __init__(
        self,
        model: EnergyModel,
        data: Points,
        noise: Noise,
        settings: TrainSettings,
        generator: Generator,
        constrain: Callable[[], None] | None = None,
    ) -> None:
        self.model, self.data, self.settings, self.generator = model, data, settings, generator
        self.device = data.x.device
        self.draw_noise = noise.stream(settings.noise_batch, generator)
        self.bfloat16 = uses_bfloat16(settings.precision, self.device, model.dim)
        learned = [name for name, value in model.named_parameters() if value.requires_grad]
        rates = dict.fromkeys(learned, settings.rate) | dict(settings.rates)
        moves = settings.rotation_rates, settings.bend_rates, settings.bend_epsilon
        # Only the ladder's banks of filters are wide enough for rotations to gain by bfloat16.
        self.optimiser = GuidedAdam(model, rates, *moves, self.bfloat16 and settings.adaptive)
        self.constrain = constrain
        self.advance = replayed(self._advance, generator) if model.replayable else self._advance

    def draw_data(self) -> Points:
        count, batch = len(self.data.x), (self.settings.batch,)
        rows = torch.randint(count, batch, generator=self.generator, device=self.device)
        return self.data.take(rows)

    def estimate(self) -> Tensor:
        """J_T on a random batch."""
        settings, generator = self.settings, self.generator
        data, noise = self.draw_data(), self.draw_noise()
        with products_in(self.bfloat16, self.device):
            return resampled_objective(
                self.model, data, noise, settings.nu, settings.noise_kept, generator
            )

    def step(self, rate_factor: float) -> None:
        self.optimiser.scale_rates(rate_factor, rate_factor)
        self.advance()

    def _advance(self) -> None:
        # On the scale of chance, or a tiny ν would leave gradients below Adam's epsilon.
        (self.estimate() / -chance_objective(self.settings.nu)).backward()
        self.optimiser.step()
        if self.constrain:
            self.constrain()
