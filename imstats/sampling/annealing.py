"""The one loop that carries chains through a sequence of temperatures (Neal 2001)."""

from typing import NamedTuple

import torch
from torch import Tensor

from imstats.sampling.hmc import MAX_STEP, Chains

TARGET_ACCEPTANCE = 0.7


class Journey(NamedTuple):
    log_weights: Tensor  # Σ Δβ G for each chain, in float64, (groups, chains)
    steps: Tensor  # the step size at each temperature, (temperatures, groups)
    spreads: Tensor  # the standard deviation of G there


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
    rises = betas.diff(dim=0, prepend=betas[:1]).double()
    log_weights = torch.zeros_like(log_ratio, dtype=torch.float64)
    used = torch.full_like(betas, MAX_STEP / 2) if steps is None else steps.to(beta)
    spreads = torch.zeros_like(betas)
    for index in range(len(betas)):
        log_weights.addcmul_(log_ratio, rises[index, :, None])
        beta.copy_(betas[index, :, None])
        step.copy_(used[index, :, None])
        chains.move()
        if steps is None:
            spreads[index] = log_ratio.std(dim=1, correction=0)
            change = torch.exp(0.5 * (acceptance.mean(dim=1) - TARGET_ACCEPTANCE))
            used[index + 1 : index + 2] = (used[index] * change).clamp(max=MAX_STEP)
    return Journey(log_weights, used, spreads)
