"""Hamiltonian Monte Carlo for the densities between noise and a model,

    π_β ∝ p_n exp(β G),    G = ln p⁰ − ln p_n,    β from 0 (the noise) to 1 (the model).

Motion under the noise alone is known exactly: along great circles on the sphere (Byrne & Girolami
2013), and along ellipses under a Gaussian. A leapfrog step alternates that with kicks from β ∇G.
"""

import math
from functools import cached_property

import torch
from torch import Generator, Tensor

from imstats.devices import CompileName, compiled, for_float64, products_in, replayed
from imstats.errors import ImstatsError
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import GaussianNoise, Noise, SphereNoise

LEAPFROGS = 5
MAX_PATH = math.pi / 2  # a quarter of an orbit already forgets its start
TIME_SPREAD = 0.35  # of the logarithm of a step that suits the slope


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=1, keepdim=True)


class SphereMotion:
    def __init__(self, noise: SphereNoise) -> None:
        self.radius, self.log_noise = noise.radius, noise.log_prob

    def acceleration(self, x: Tensor, force: Tensor) -> Tensor:
        """The part of `force` along the sphere."""
        centred = force - force.mean(dim=1, keepdim=True)
        return centred.addcmul_(_dot(centred, x), x, value=-1 / self.radius**2)

    velocity = acceleration  # from standard normal numbers

    def speed(self, v: Tensor) -> Tensor:
        return v.norm(dim=1)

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
        # A product with the inverse is several times faster than a triangular solve.
        inverse = torch.linalg.inv(for_float64(noise.factor).double())
        self.whitening = inverse.T.to(noise.factor)

    def log_noise(self, x: Tensor) -> Tensor:
        return self.noise.log_peak - 0.5 * self.speed(x - self.noise.mean) ** 2

    def acceleration(self, x: Tensor, force: Tensor) -> Tensor:
        """Σ ∇G, from the `force` ∇ ln p⁰."""
        return (x - self.noise.mean).add_(force @ self.covariance)

    def velocity(self, x: Tensor, normal: Tensor) -> Tensor:
        return normal @ self.noise.factor.T

    def speed(self, v: Tensor) -> Tensor:
        return (v @ self.whitening).norm(dim=1)

    def glide(self, x: Tensor, v: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        offset, cos, sin = x - self.noise.mean, time.cos(), time.sin()
        moved = torch.addcmul(self.noise.mean, offset, cos).addcmul_(v, sin)
        return moved, (v * cos).addcmul_(offset, -sin)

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

    `move` makes one transition of every chain. All state changes in place. With `rough`, only the
    kicks inside a path are in bfloat16: the path still reverses, and its ends are judged exactly.
    """

    def __init__(
        self,
        model: EnergyModel,
        noise: Noise,
        x: Tensor,
        generator: Generator,
        leapfrogs: int = LEAPFROGS,
        bfloat16: bool = False,
        compile: CompileName = "never",
        rough: bool = False,
    ) -> None:
        model.require_domain(noise.dim, noise.sphere)
        self.model, self.noise, self.generator = model, noise, generator
        self.motion, self.leapfrogs, self.bfloat16 = _motion(noise), leapfrogs, bfloat16
        self.rough, self.fused_model = rough, compiled(model, compile)
        self.x = x.clone(memory_format=torch.contiguous_format)
        self.beta, self.step, self.acceptance, self.log_ratio = x.new_zeros(4, len(x))
        self.acceleration = torch.zeros_like(self.x)  # the pull of ∇G, as log_ratio is G
        self.refresh()
        self.move = replayed(self._move, generator) if model.replayable else self._move

    @property
    def max_step(self) -> float:
        return MAX_PATH / max(self.leapfrogs, LEAPFROGS)

    def refresh(self) -> None:
        """Take up a change to the model or to `x`."""
        log_density, acceleration = self._evaluate(self.x)
        self.log_ratio.copy_(log_density - self.motion.log_noise(self.x))
        self.acceleration.copy_(acceleration)

    def log_ratio_at(self, x: Tensor) -> Tensor:
        with products_in(self.bfloat16, x.device):
            log_density = self.model(x)
        return log_density - self.motion.log_noise(x)

    def _evaluate(self, x: Tensor, rough: bool = False) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            point = x.detach().requires_grad_()
            with products_in(self.bfloat16 or rough, x.device):
                log_density = self.fused_model(point)
            (force,) = torch.autograd.grad(log_density.sum(), point)
        with products_in(rough, x.device):
            return log_density.detach(), self.motion.acceleration(x, force)

    def _time(self, jitter: Tensor) -> Tensor:
        """The length of each chain's leapfrog steps, from numbers uniform on [0, 1)."""
        return self.step * (0.5 + jitter)  # one fixed length could resonate

    def _return_odds(self, time: Tensor, acceleration: Tensor) -> Tensor | float:
        """ln of how much likelier `time` is at the end of the path than at its start."""
        return 0.0

    def _move(self) -> None:
        motion, generator, x = self.motion, self.generator, self.x
        jitter, chance = torch.rand(2, len(x), generator=generator, device=x.device)
        time = self._time(jitter)[:, None]
        half_kick = 0.5 * time * self.beta[:, None]
        v = motion.velocity(x, torch.randn(x.shape, generator=generator, device=x.device).to(x))
        before = 0.5 * motion.speed(v) ** 2 - motion.log_noise(x)
        acceleration = self.acceleration
        for leap in range(self.leapfrogs):
            v.addcmul_(acceleration, half_kick, value=2 if leap else 1)
            x, v = motion.glide(x, v, time)
            inside = leap < self.leapfrogs - 1
            x = x if inside else motion.tidy(x)
            log_density, acceleration = self._evaluate(x, self.rough and inside)
        v.addcmul_(acceleration, half_kick)
        log_noise = motion.log_noise(x)
        log_ratio, after = log_density - log_noise, 0.5 * motion.speed(v) ** 2 - log_noise

        gain = before - after + self.beta * (log_ratio - self.log_ratio)
        gain += self._return_odds(time[:, 0], acceleration)
        self.acceptance.copy_(gain.clamp(max=0).exp().nan_to_num(0))
        accepted = chance < self.acceptance
        torch.where(accepted, log_ratio, self.log_ratio, out=self.log_ratio)
        torch.where(accepted[:, None], x, self.x, out=self.x)
        torch.where(accepted[:, None], acceleration, self.acceleration, out=self.acceleration)


class CarefulChains(Chains):
    """Chains that take shorter steps where G is steep, with Hastings' correction for doing so.

    A sparse patch lies on slopes three times as steep as a typical one. At one step size for all,
    chains that get there reject nearly every move, and training then digs holes under them.
    """

    kept = ("x", "beta", "step", "acceptance", "log_ratio", "acceleration", "typical_slope")

    @cached_property
    def typical_slope(self) -> Tensor:
        return self.x.new_ones(())

    def refresh(self) -> None:
        super().refresh()
        typical = self.motion.speed(self.acceleration).median().clamp(min=1e-6)
        self.typical_slope.copy_(typical)

    def _log_median_time(self, acceleration: Tensor) -> Tensor:
        slope = self.motion.speed(acceleration) / self.typical_slope
        return self.step.log() - 0.5 * ((1 + slope**2) / 2).log()

    def _time(self, jitter: Tensor) -> Tensor:
        normal = torch.special.ndtri(jitter.clamp(min=1e-7))
        return (self._log_median_time(self.acceleration) + TIME_SPREAD * normal).exp()

    def _return_odds(self, time: Tensor, acceleration: Tensor) -> Tensor:
        start, end = (
            (time.log() - self._log_median_time(pull)) / TIME_SPREAD
            for pull in (self.acceleration, acceleration)
        )
        return 0.5 * (start**2 - end**2)
