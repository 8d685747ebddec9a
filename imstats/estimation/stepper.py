"""One step of training."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from imstats.devices import compiled, products_in, replayed, uses_bfloat16
from imstats.estimation.objective import chance_objective, resampled_objective
from imstats.estimation.optimiser import GuidedAdam
from imstats.estimation.settings import TrainSettings
from imstats.estimation.source import Source
from imstats.estimation.team import ALONE, SharedGradients, Team
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import Noise


class Stepper:
    """A step has fixed shapes and reads no value back from the device, so a GPU never waits."""

    kept = ("generator", "source", "optimiser", "steps")

    def __init__(
        self,
        model: EnergyModel,
        source: Source,
        noise: Noise,
        settings: TrainSettings,
        generator: Generator,
        constrain: Callable[[], None] | None = None,
        team: Team = ALONE,
    ) -> None:
        self.model, self.source, self.settings, self.generator = model, source, settings, generator
        self.device = generator.device
        self.draw_noise = noise.stream(settings.noise_batch, generator)
        self.bfloat16 = uses_bfloat16(settings.precision, self.device, model.dim)
        learned = [name for name, value in model.named_parameters() if value.requires_grad]
        rates = dict.fromkeys(learned, settings.rate) | dict(settings.rates)
        moves = settings.rotation_rates, settings.bend_rates, settings.bend_epsilon
        self.optimiser = GuidedAdam(model, rates, *moves, self.bfloat16)
        self.objective = compiled(resampled_objective, settings.compile)
        self.constrain, self.steps = constrain, 0
        self.phases = self._phases(team)

    def estimate(self) -> Tensor:
        """J_T on a random batch."""
        settings, generator = self.settings, self.generator
        data, noise = self.source.draw(settings.batch, generator), self.draw_noise()
        offset = torch.rand((), generator=generator, device=self.device)
        with products_in(self.bfloat16, self.device):
            return self.objective(
                self.model, data, noise, settings.nu, settings.noise_kept, offset, settings.track_c
            )

    def step(self, matrices: float, others: float) -> None:
        """At these factors on the rates."""
        self.optimiser.scale_rates(matrices, others)
        for phase in self.phases:
            phase()
        self.source.renew(self.settings.batch)
        self.steps += 1

    def _phases(self, team: Team) -> list[Callable[[], None]]:
        def recorded(*parts: Callable[[], None]) -> Callable[[], None]:
            def work() -> None:
                for part in parts:
                    part()

            return replayed(work, self.generator) if self.model.replayable else work

        if team.size == 1:
            return [recorded(self._differentiate, self._update)]
        shared = SharedGradients(self.model, team)  # whose exchange stays out of the recordings
        before, after = (self._differentiate, shared.pack), (shared.unpack, self._update)
        return [recorded(*before), shared.exchange, recorded(*after)]

    def _differentiate(self) -> None:
        # On the scale of chance, or a tiny ν would leave gradients below Adam's epsilon.
        (self.estimate() / -chance_objective(self.settings.nu)).backward()

    def _update(self) -> None:
        self.optimiser.step()
        if self.constrain:
            self.constrain()
