"""Adam, with extra steps along the directions in which filters and splines are really learned."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from imstats.adam import Adam

BETAS = (0.9, 0.95)
EPSILON = 1e-8
BUMP_WIDTHS = (3, 12)  # in knots


class Rotation:
    """W ← exp(A) W with A = −Aᵀ.

    On whitened data the best filters W are nearly orthogonal. J_T is steep along changes that
    spoil that and shallow along rotations, so no one rate suits both.
    """

    def __init__(self, bank: Tensor, products: torch.dtype) -> None:
        self.products = products
        self.bank, self.amount = bank, bank.new_zeros(len(bank), len(bank))

    def gradient(self) -> Tensor:
        assert self.bank.grad is not None
        relative = (self.bank.grad.to(self.products) @ self.bank.T.to(self.products)).to(self.bank)
        return relative - relative.T

    def apply(self) -> None:
        amount = self.amount.to(self.products)
        turn = amount @ self.bank.to(self.products)
        self.bank.add_(turn).add_(amount @ turn, alpha=0.5)  # exp(A) W to second order


class Bend:
    """a ← a + Σ_j A_j bump_j, for a spline's coefficients a.

    Large steps on single coefficients make a spline rough, and its slope then misleads the filters.
    """

    def __init__(self, coefficients: Tensor) -> None:
        knots = torch.arange(len(coefficients), device=coefficients.device)
        distances = [(knots - knots[::width, None]) / width for width in BUMP_WIDTHS]
        self.bumps = torch.exp(-(torch.cat(distances) ** 2)).to(coefficients.dtype)
        self.coefficients, self.amount = coefficients, coefficients.new_zeros(len(self.bumps))

    def gradient(self) -> Tensor:
        assert self.coefficients.grad is not None
        return self.bumps @ self.coefficients.grad

    def apply(self) -> None:
        self.coefficients.addmv_(self.bumps.T, self.amount)


class GuidedAdam:
    """Climbs the gradients left on a module's parameters.

    A parameter named in `rotation_rates` or `bend_rates` also has an amount A of that move, which
    Adam sets at a rate of its own and each step folds into the parameter. Nothing is constrained.
    """

    kept = ("adams",)

    def __init__(
        self,
        module: nn.Module,
        rates: Mapping[str, float],
        rotation_rates: Mapping[str, float],
        bend_rates: Mapping[str, float],
        bend_epsilon: float = EPSILON,
        bfloat16: bool = False,
    ) -> None:
        named = dict(module.named_parameters())
        self.moves: list[Rotation | Bend] = [
            *(
                Rotation(named[name], torch.bfloat16 if bfloat16 else named[name].dtype)
                for name in rotation_rates
            ),
            *(Bend(named[name]) for name in bend_rates),
        ]
        tensors = [named[name] for name in rates] + [move.amount for move in self.moves]
        # Rates live on the device, so that a recorded step sees them change.
        all_rates = [*rates.values(), *rotation_rates.values(), *bend_rates.values()]
        self.full_rates = torch.tensor([*map(float, all_rates)], device=tensors[0].device)
        self.rates = self.full_rates.clone()
        self.of_matrix = torch.tensor([t.ndim > 1 for t in tensors], device=self.rates.device)
        self.adams = [
            Adam(tensor, BETAS, bend_epsilon if name in bend_rates else EPSILON)
            for tensor, name in zip(tensors, [*rates, *rotation_rates, *bend_rates], strict=True)
        ]

    def scale_rates(self, matrices: float, others: float) -> None:
        torch.mul(self.full_rates, torch.where(self.of_matrix, matrices, others), out=self.rates)

    @torch.no_grad()
    def step(self) -> None:
        for move in self.moves:
            move.amount.grad = move.gradient()
        for adam, rate in zip(self.adams, self.rates, strict=True):
            if adam.value.grad is not None:
                adam.climb(adam.value.grad, rate)
            adam.value.grad = None
        for move in self.moves:
            move.apply()
            move.amount.zero_()
