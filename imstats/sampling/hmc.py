"""Hamiltonian Monte Carlo for the densities between noise and a model,

    π_β ∝ p_n exp(β G),    G = ln p⁰ − ln p_n,    β from 0 (the noise) to 1 (the model).

Motion under the noise alone is known exactly: along great circles on the sphere (Byrne & Girolami
2013), and along ellipses under a Gaussian. A leapfrog step alternates that with kicks from β ∇G.
"""

import math

import torch
from torch import Generator, Tensor

from imstats.devices import replayed
from imstats.errors import ImstatsError
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import GaussianNoise, Noise, SphereNoise

LEAPFROGS = 5
MAX_PATH = math.pi / 2  # a quarter of an orbit already forgets its start
MAX_STEP = MAX_PATH / LEAPFROGS


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=1, keepdim=True)


class SphereMotion:
    def __init__(self, noise: SphereNoise) -> None:
        self.radius = noise.radius

    def acceleration(self, x: Tensor, force: Tensor) -> Tensor:
        """The part of `force` along the sphere."""
        centred = force - force.mean(dim=1, keepdim=True)
        return centred.addcmul_(_dot(centred, x), x, value=-1 / self.radius**2)

    velocity = acceleration  # from standard normal numbers

    def energy(self, x: Tensor, v: Tensor) -> Tensor:
        return 0.5 * _dot(v, v)[:, 0]

    def glide(self, x: Tensor, v: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        rate = _dot(v, v).sqrt() / self.radius
        cos, sin = (rate * time).cos(), (rate * time).sin()
        return (x * cos).addcmul_(v, sin / rate), (v * cos).addcmul_(x, -sin * rate)

    def tidy(self, x: Tensor) -> Tensor:
        """Undo the rounding errors that would carry a long chain off the sphere."""
        centred = x - x.mean(dim=1, keepdim=True)
        return centred * (self.radius * _dot(centred, centred).rsqrt())


class GaussianMotion:
    """Velocities have the noise's covariance, so the data's scale and correlations cost nothing."""

    def __init__(self, noise: GaussianNoise) -> None:
        self.noise, self.covariance = noise, noise.factor @ noise.factor.T

    def acceleration(self, x: Tensor, force: Tensor) -> Tensor:
        return force @ self.covariance

    def velocity(self, x: Tensor, normal: Tensor) -> Tensor:
        return normal @ self.noise.factor.T

    def energy(self, x: Tensor, v: Tensor) -> Tensor:
        return -self.noise.log_prob(x) - self.noise.log_prob(self.noise.mean + v)

    def glide(self, x: Tensor, v: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        offset, cos, sin = x - self.noise.mean, time.cos(), time.sin()
        return self.noise.mean + offset * cos + v * sin, v * cos - offset * sin

    def tidy(self, x: Tensor) -> Tensor:
        return x


def _motion(noise: Noise) -> SphereMotion | GaussianMotion:
    if isinstance(noise, SphereNoise):
        return SphereMotion(noise)
    if isinstance(noise, GaussianNoise):
        return GaussianMotion(noise)
    raise ImstatsError("Hamiltonian Monte Carlo needs SphereNoise or GaussianNoise")


class Chains:
    """Independent chains, one a row of `x`, each with its own `beta` and `step` size.

    `move` makes one transition of every chain. All state changes in place.
    """

    def __init__(
        self,
        model: EnergyModel,
        noise: Noise,
        x: Tensor,
        generator: Generator,
        leapfrogs: int = LEAPFROGS,
    ) -> None:
        model.require_domain(noise.dim, noise.sphere)
        self.model, self.noise, self.generator = model, noise, generator
        self.motion, self.leapfrogs = _motion(noise), leapfrogs
        self.x = x.clone(memory_format=torch.contiguous_format)
        self.log_ratio, self.acceleration = self._evaluate(self.x)  # G, and the pull of ∇G
        self.beta, self.step, self.acceptance = x.new_zeros(3, len(x))
        self.move = replayed(self._move, generator) if model.replayable else self._move

    def _evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            point = x.detach().requires_grad_()
            log_ratio = self.model(point) - self.noise.log_prob(point)
            (force,) = torch.autograd.grad(log_ratio.sum(), point)
        return log_ratio.detach(), self.motion.acceleration(x, force)

    def _move(self) -> None:
        motion, generator, x = self.motion, self.generator, self.x
        jitter, chance = torch.rand(2, len(x), generator=generator, device=x.device)
        time = (self.step * (0.5 + jitter))[:, None]  # one fixed length could resonate
        half_kick = 0.5 * time * self.beta[:, None]
        v = motion.velocity(x, torch.randn(x.shape, generator=generator, device=x.device).to(x))
        before = motion.energy(x, v)
        acceleration = self.acceleration
        for leap in range(self.leapfrogs):
            v.addcmul_(acceleration, half_kick, value=2 if leap else 1)
            x, v = motion.glide(x, v, time)
            x = motion.tidy(x) if leap == self.leapfrogs - 1 else x
            log_ratio, acceleration = self._evaluate(x)
        v.addcmul_(acceleration, half_kick)

        gain = before - motion.energy(x, v) + self.beta * (log_ratio - self.log_ratio)
        self.acceptance.copy_(gain.clamp(max=0).exp().nan_to_num(0))
        accepted = chance < self.acceptance
        torch.where(accepted, log_ratio, self.log_ratio, out=self.log_ratio)
        torch.where(accepted[:, None], x, self.x, out=self.x)
        torch.where(accepted[:, None], acceleration, self.acceleration, out=self.acceleration)
