"""The one loop that carries chains through a sequence of temperatures (Neal 2001)."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from imstats.devices import for_float64
from imstats.sampling.hmc import Chains

TARGET_ACCEPTANCE = 0.7
BURN_IN = 50


class Journey(NamedTuple):
    betas: Tensor  # (temperatures, groups)
    steps: Tensor  # the step size at each
    log_ratios: Tensor  # G after each transition, (temperatures, groups, chains)

    def log_weights(self) -> Tensor:
        """Σ Δβ G up to each temperature, in float64, shaped like `log_ratios`."""
        ratios = for_float64(self.log_ratios).double()
        rises = for_float64(self.betas).double().diff(dim=0)[..., None]
        return torch.cat([torch.zeros_like(ratios[:1]), (rises * ratios[:-1]).cumsum(dim=0)])


@dataclass(frozen=True)
class Estimate:
    log_z: float
    se: float
    ess: float  # the effective number of chains, (Σw)² / Σw²

    @classmethod
    def from_weights(cls, log_weights: Tensor, power: int) -> Self:
        """From weights whose mean is Z to this `power`."""
        count = len(log_weights)
        ess = 1 / log_weights.softmax(dim=0).square().sum().item()
        log_mean = log_weights.logsumexp(dim=0).item() - math.log(count)
        return cls(power * log_mean, math.sqrt(max(0, count / ess - 1) / (count - 1)), ess)


def anneal(chains: Chains, betas: Tensor, steps: Tensor | None = None) -> Journey:
    """Make one transition at each row of `betas`, (temperatures, groups).

    The chains are split evenly among the groups. Without `steps`, shaped like `betas`, step sizes
    adapt on the way. That biases the weights, so it serves only pilots, burn-in and pictures.
    """
    groups = betas.shape[1]
    beta, step, log_ratio, acceptance = (
        values.view(groups, -1)
        for values in (chains.beta, chains.step, chains.log_ratio, chains.acceptance)
    )
    betas = betas.to(beta)
    used = torch.full_like(betas, chains.max_step / 2) if steps is None else steps.to(beta)
    log_ratios = log_ratio.new_zeros(len(betas), *log_ratio.shape)
    for index in range(len(betas)):
        beta.copy_(betas[index, :, None])
        step.copy_(used[index, :, None])
        chains.move()
        log_ratios[index] = log_ratio
        if steps is None:
            used[index + 1 : index + 2] = adapted(used[index], acceptance.mean(dim=1), chains)
    return Journey(betas, used, log_ratios)


def adapted(step: Tensor, acceptance: Tensor, chains: Chains) -> Tensor:
    return (step * torch.exp(0.5 * (acceptance - TARGET_ACCEPTANCE))).clamp(max=chains.max_step)


def dense_at_ends(count: int) -> np.ndarray:
    """Temperatures from 0 to 1 for a model of which nothing is known."""
    return np.sin(np.linspace(0, np.pi / 2, count)) ** 2


def both_ways(betas: np.ndarray) -> np.ndarray:
    """Columns for the forward and the reverse chains. Each first waits at its own end."""
    return np.pad(np.column_stack([betas, betas[::-1]]), [(BURN_IN, 0), (0, 0)], mode="edge")
