"""One step of training."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from imstats.devices import replayed, uses_bfloat16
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
        self.optimiser = GuidedAdam(
            model, rates, settings.rotation_rates, settings.bend_rates, settings.bend_epsilon
        )
        self.constrain = constrain
        self.advance = replayed(self._advance, generator) if model.replayable else self._advance

    def estimate(self) -> Tensor:
        """J_T on a random batch."""
        settings, generator = self.settings, self.generator
        rows = torch.randint(
            len(self.data.x), (settings.batch,), generator=generator, device=self.device
        )
        data, noise = self.data.take(rows), self.draw_noise()
        # Autocast's cache would reuse, for the gradient, weights that were cast without one.
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            return resampled_objective(
                self.model, data, noise, settings.nu, settings.noise_kept, generator
            )

    def step(self, rate_factor: float) -> None:
        self.optimiser.scale_rates(rate_factor)
        self.advance()

    def _advance(self) -> None:
        # On the scale of chance, or a tiny ν would leave gradients below Adam's epsilon.
        (self.estimate() / -chance_objective(self.settings.nu)).backward()
        self.optimiser.step()
        if self.constrain:
            self.constrain()
