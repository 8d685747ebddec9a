"""Any `torch.distributions` object as noise."""

import math

import torch
from torch import Generator, Tensor
from torch.distributions import Distribution

from imstats.errors import ImstatsError, require
from imstats.sampling.noise import Noise, Points


class DistributionNoise(Noise):
    """Points of the given `shape`, as flat rows.

    A distribution that covers only the last axes, such as `Normal(0, 1)`, is repeated
    independently along the others, and the members of a batch are independent coordinates.
    """

    def __init__(self, distribution: Distribution, shape: tuple[int, ...]) -> None:
        own = tuple(distribution.batch_shape + distribution.event_shape)
        self.distribution, self.dim = distribution, math.prod(shape)
        repeats = () if math.prod(own) == self.dim else shape[: len(shape) - len(own)]
        require(
            not own or math.prod(own) == self.dim or repeats + own == shape,
            f"the noise draws points of shape {own}, and the data's have shape {shape}",
        )
        self.repeats, self.shape = repeats, repeats + own
        self.example = self._draw(1, seed=0)

    def _draw(self, count: int, seed: int) -> Tensor:
        # A distribution takes no generator, so the global ones are borrowed and put back.
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            torch.manual_seed(seed)
            return self.distribution.sample(torch.Size((count, *self.repeats)))

    @torch.no_grad()
    def log_prob(self, x: Tensor) -> Tensor:
        try:
            parts = self.distribution.log_prob(x.reshape(len(x), *self.shape).to(self.example))
        except ValueError as error:
            raise ImstatsError(
                f"the noise must cover the data, but some lie outside its support, "
                f"{self.distribution.support}"
            ) from error
        return parts.reshape(len(x), -1).sum(dim=1).to(x.device)

    def sample(self, count: int, generator: Generator) -> Points:
        seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
        return self.label(self._draw(count, seed).reshape(count, -1).to(generator.device))
