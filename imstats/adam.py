"""Adam for one tensor, on torch's fused kernel.

torch.optim's classes import its compiler when first used, which takes as long as a short fit.
"""

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    kept = ("mean", "power", "steps")  # in a checkpoint

    def __init__(
        self, value: Tensor, betas: tuple[float, float] = (0.9, 0.999), epsilon: float = 1e-8
    ) -> None:
        self.value, self.betas, self.epsilon = value, betas, epsilon
        self.mean, self.power = torch.zeros_like(value), torch.zeros_like(value)
        self.steps = value.new_zeros((), dtype=torch.float32)

    @torch.no_grad()
    def climb(self, gradient: Tensor, rate: Tensor | float) -> None:
        """The kernel pairs numbers by their place in memory, so the layouts must be the same."""
        if gradient.stride() != self.value.stride():
            gradient = torch.empty_like(self.value).copy_(gradient)
        adam(
            [self.value],
            [gradient],
            [self.mean],
            [self.power],
            [],
            [self.steps],
            fused=True,
            capturable=self.value.is_cuda,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=0,
            eps=self.epsilon,
            maximize=True,
        )
