"""The fixed points that a precise fit sees."""

from typing import NamedTuple

import torch
from torch import Tensor


class Sample(NamedTuple):
    """For each problem, its data in a random order and then its noise.

    In memory each coordinate of `x` is one run, which in few dimensions is much the faster way.
    """

    x: Tensor  # (problems, count, dim)
    log_noise: Tensor  # ln p_n(x), (problems, count)
    data_count: int
    nu: float

    @property
    def noise_count(self) -> int:
        return self.x.shape[1] - self.data_count

    @property
    def data(self) -> Tensor:
        return self.x[:, : self.data_count]

    def split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """(problems, count, …) into the data's and the noise's."""
        data, noise = values.split([self.data_count, self.noise_count], dim=1)
        return data, noise

    def take(self, problems: Tensor | slice) -> "Sample":
        """`problems` are in rising order."""
        if isinstance(problems, slice) or problems[-1] - problems[0] < len(problems):
            ends = problems if isinstance(problems, slice) else slice(problems[0], problems[-1] + 1)
            return self._replace(x=self.x[ends], log_noise=self.log_noise[ends])
        x, log_noise = (values.index_select(0, problems) for values in (self.x.mT, self.log_noise))
        return self._replace(x=x.mT, log_noise=log_noise)

    def counts_within(self, count: int) -> tuple[int, int]:
        return min(count, self.data_count), min(count, self.noise_count)

    def first(self, count: int) -> "Sample":
        """A smaller problem of the same kind, with at most `count` of data and of noise."""
        data_count, noise_count = self.counts_within(count)
        x = torch.cat([part[:, :count].mT for part in self.split(self.x)], dim=2).mT
        log_noise = torch.cat([part[:, :count] for part in self.split(self.log_noise)], dim=1)
        return Sample(x, log_noise, data_count, noise_count / data_count)
