"""Small models written as formulas, and noise whose draws a test can know."""

import torch
from torch import distributions, nn


class Formula(nn.Module):
    def __init__(self, formula, /, **starts):
        super().__init__()
        self.formula = formula
        for name, value in starts.items():
            setattr(self, name, nn.Parameter(torch.as_tensor(value, dtype=torch.float32).clone()))

    def forward(self, x):
        return self.formula(self, x)


def natural_gaussian(shift=0):
    return Formula(lambda p, x: p.a * x + p.b * x * x + shift, a=0, b=-0.5)


def laplace():
    return Formula(lambda p, x: -(x - p.mean).abs() * p.log_rate.exp(), mean=0, log_rate=0)


class KnownNormal(distributions.Normal):
    """Its sample is its quantiles, so the noise holds no chance."""

    def __init__(self, mean, spread):
        super().__init__(*torch.tensor([mean, spread], dtype=torch.float64))

    def sample(self, sample_shape):
        (count,) = sample_shape
        return self.icdf((torch.arange(count, dtype=torch.float64) + 0.5) / count)
