"""Where a step's data come from: points in memory, which a stream may keep renewing."""

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from imstats.sampling.noise import Noise, Points


class Source:
    kept = ("drawn",)

    def __init__(self, data: Tensor, noise: Noise, stream: Iterator[Tensor] | None = None) -> None:
        self.points, self.noise, self.stream = noise.label(data), noise, stream
        self.drawn = self.renewed = 0

    def draw(self, count: int, generator: Generator) -> Points:
        x = self.points.x
        rows = torch.randint(len(x), (count,), generator=generator, device=x.device)
        return self.points.take(rows)

    def renew(self, count: int) -> None:
        """Replace so many of the oldest points, in place, so that a recorded step sees them."""
        self.drawn += count
        while self.stream and self.renewed < self.drawn:
            held = self.points.x
            block = next(self.stream)[: len(held)]
            # From pinned memory the copy waits in the GPU's queue, and the host goes on.
            x = (block.pin_memory() if held.is_cuda else block).to(held, non_blocking=True)
            rows = (self.renewed + torch.arange(len(x), device=held.device)) % len(held)
            for values, new in zip(self.points, self.noise.label(x), strict=True):
                values.index_copy_(0, rows, new)
            self.renewed += len(x)
