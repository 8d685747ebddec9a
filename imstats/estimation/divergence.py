"""Contrastive divergence (Hinton 2002) and its persistent form (Tieleman 2008)."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor, nn

from imstats.errors import DivergenceError, require_positive
from imstats.estimation.estimators import Estimator
from imstats.estimation.family import Family
from imstats.estimation.metric import measure
from imstats.estimation.probes import require_defined
from imstats.estimation.problems import Problems
from imstats.estimation.rescaling import suited_start
from imstats.estimation.samples import Sample
from imstats.estimation.solver import Solution, Stop, Watch
from imstats.models.energy import EnergyModel
from imstats.sampling.hmc import MAX_PATH, Chains
from imstats.sampling.noise import GaussianNoise, moments

ACCEPTANCE = 0.9
DECAY_STEPS = 50


@dataclass(frozen=True)
class ContrastiveDivergence(Estimator):
    """Follow mean_x ∇ ln p⁰(x) − mean_y ∇ ln p⁰(y), the likelihood's gradient if y ~ p (Eq. 20).

    Each y is a few `moves` of Hamiltonian Monte Carlo from its x or, if `persistent`, from the last
    y. Steps are taken in the precise solver's metric, so `rate` has no units; it falls as 1/√step,
    and the estimate is an average of the later steps.
    """

    persistent: bool = False
    steps: int = 500
    batch: int = 500
    moves: int = 1
    leapfrogs: int = 4
    rate: float = 0.25
    uses_noise, needs_open_space = False, True

    def __post_init__(self) -> None:
        require_positive(
            **{name: value for name, value in vars(self).items() if name != "persistent"}
        )

    def objective(self, family: Family, theta: Tensor, terms: Tensor, sample: Sample) -> Tensor:
        return terms.mean(dim=1)  # the data's half of the likelihood

    def run(
        self, problems: Problems, theta: Tensor, generator: Generator, watch: Watch
    ) -> Solution:
        require_defined(problems, theta)
        sample = problems.sample
        average = theta = suited_start(problems, theta, sample.data_count, lambda _, start: start)
        sampler = _Sampler(problems, self, generator)
        signs = torch.tensor([1, -1]).repeat_interleave(self.batch).to(theta) / self.batch
        refresh = 1
        for step in range(1, self.steps + 1):
            if step == refresh:
                metric, refresh = measure(problems, theta), 4 * step
            # The data are in a random order, and going round them uses each equally often.
            rows = torch.arange(self.batch, device=theta.device) + step * self.batch
            x = sample.x.index_select(1, rows % sample.data_count)
            y = sampler.draw(theta, x)
            both = problems.at(torch.cat([x, y], dim=1))
            white = metric.gradient(both.pull(theta, signs.expand(len(theta), -1)))
            white *= self.rate / math.sqrt(1 + step / DECAY_STEPS)
            theta = theta + metric.step(white / white.norm(dim=1, keepdim=True).clamp(min=1))
            average = average.lerp(theta, 4 / (step + 3))
            watch(average)
        if not average.isfinite().all():
            raise DivergenceError("contrastive divergence diverged; lower its rate")
        nan = torch.full_like(theta[:, 0], math.nan)  # its steps climb no objective
        passes = torch.full_like(nan, self.steps * self.batch // sample.data_count).long()
        return Solution(average, nan, torch.full_like(passes, Stop.SCHEDULED), passes, nan, nan)


class _Sampler(nn.Module):
    """The chains of all problems side by side, each problem's in the whitened space of its data."""

    def __init__(
        self, problems: Problems, settings: ContrastiveDivergence, generator: Generator
    ) -> None:
        super().__init__()
        self.family, self.settings, self.generator = problems.family, settings, generator
        data = problems.sample.data
        mean, covariance = moments(data)
        self.mean, self.factor = mean[:, None].to(data), torch.linalg.cholesky(covariance).to(data)
        dim = data.shape[2]
        self.white = GaussianNoise(data.new_zeros(dim), torch.eye(dim).to(data), data.dtype)
        self.longest = MAX_PATH / settings.leapfrogs
        self.step = data.new_full((len(data), 1), self.longest / 2)
        self.z: Tensor | None = None

    def _points(self, z: Tensor) -> Tensor:
        return self.mean + z.view(len(self.mean), -1, z.shape[1]) @ self.factor.mT

    def forward(self, z: Tensor) -> Tensor:
        return self.family.log_density(self.alpha, self._points(z)).flatten()

    def draw(self, theta: Tensor, x: Tensor) -> Tensor:
        if self.z is None or not self.settings.persistent:
            white = torch.linalg.solve_triangular(self.factor, (x - self.mean).mT, upper=False)
            self.z = white.mT.flatten(0, 1)
        self.alpha = theta[:, :-1]
        model = EnergyModel(self, x.shape[2]).to(x)
        chains = Chains(model, self.white, self.z, self.generator, self.settings.leapfrogs)
        chains.beta.fill_(1)
        for _ in range(self.settings.moves):
            chains.step.view(len(x), -1).copy_(self.step)
            chains.move()
            acceptance = chains.acceptance.view(len(x), -1).mean(dim=1, keepdim=True)
            self.step = (self.step * (2 * (acceptance - ACCEPTANCE)).exp()).clamp(max=self.longest)
        self.z = chains.x
        return self._points(self.z)
