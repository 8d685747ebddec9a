"""Adam, with extra steps that rotate a bank of filters."""

from collections.abc import Mapping

import torch
from torch import nn

BETAS = (0.9, 0.95)


class RotatingAdam:
    """Climbs the gradients left on a module's parameters.

    On whitened data the best filters W are nearly orthogonal. J_T is steep along changes that
    spoil that, and shallow along rotations W ← exp(A) W with A = −Aᵀ, which is where the filters
    are learned. No one rate suits both. So a matrix named in `rotation_rates` also has angles A,
    which Adam moves at a rate of their own and each step folds into W. W stays unconstrained.
    """

    def __init__(
        self, module: nn.Module, rates: Mapping[str, float], rotation_rates: Mapping[str, float]
    ) -> None:
        named = dict(module.named_parameters())
        banks = [named[name] for name in rotation_rates]
        self.rotations = [(bank, bank.new_zeros(len(bank), len(bank))) for bank in banks]
        tensors = [named[name] for name in rates] + [angles for _, angles in self.rotations]
        self.rates = [*rates.values(), *rotation_rates.values()]
        self.adam = torch.optim.Adam(
            [{"params": [tensor]} for tensor in tensors], betas=BETAS, maximize=True, fused=True
        )

    @torch.no_grad()
    def step(self, rate_factor: float) -> None:
        for bank, angles in self.rotations:
            assert bank.grad is not None
            relative = bank.grad @ bank.T
            angles.grad = relative - relative.T
        for group, rate in zip(self.adam.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_factor
        self.adam.step()
        self.adam.zero_grad()
        for bank, angles in self.rotations:
            turn = angles @ bank
            bank.add_(turn).addmm_(angles, turn, alpha=0.5)  # exp(A) W to second order
            angles.zero_()
