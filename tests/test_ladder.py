"""Adaptive noise, against quadrature and closed forms."""

import copy
import math

import pytest
import torch
from planted import Gaussian, perturbed, planted
from torch import nn
from torch._subclasses import FakeTensorMode

import imstats
from imstats.analysis.normalisers import quadrature_rule
from imstats.estimation import ladder
from imstats.estimation.bridge import cross_bridge
from imstats.estimation.objective import best_shift
from imstats.estimation.rungs import RungStepper
from imstats.estimation.schedule import LadderSchedule
from imstats.estimation.source import Source
from imstats.sampling.frozen import FrozenNoise
from imstats.sampling.hmc import CarefulChains
from imstats.sampling.noise import white_noise

CASES = [("gaussian", 2, False), ("ica", 3, False), ("ica", 3, True), ("two-layer", 4, True)]


def settings(**changes):
    usual = {"adaptive": True, "nu": 1, "steps": 600, "rate": 0.02, "check_every": 600}
    return imstats.TrainSettings(**usual | {"batch": 256, "noise_batch": 256} | changes)


def start(case, generator, device="cpu", count=20_000):
    truth, data = planted(*case, count, generator)
    model = perturbed(truth, generator).to(device)
    return truth, model, data.to(device), white_noise(model)


@torch.no_grad()
def exact_masses(model):
    """Quadrature points, and the logarithm of the model's mass at each."""
    x, log_weights = quadrature_rule(model.dim, model.sphere, 60)
    return x, (copy.deepcopy(model).cpu().double()(x) + log_weights).log_softmax(dim=0)


class FreeGaussian(Gaussian):
    def __init__(self, dim):
        super().__init__(torch.eye(dim))
        # Wx − b, for with W(x − mean) a fit can stall where W is singular.
        self.offset = nn.Parameter(torch.zeros(dim))

    def forward(self, x):
        return -0.5 * (self.filters(x) - self.offset).square().sum(dim=1)

    def log_z(self):
        weight = self.filters.weight
        return len(weight) / 2 * math.log(2 * math.pi) - weight.slogdet().logabsdet.item()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_fit_is_the_truth_and_c_is_minus_log_z(case, generator, device):
    truth, model, data, noise = start(case, generator, device)
    exact = exact_masses(truth)[1]
    before = exact.exp() @ (exact - exact_masses(model)[1])
    bridge = imstats.train(model, data, noise, settings()).bridge
    assert abs(model.c.item() + imstats.quadrature_log_z(model)) < 4 * bridge.se < 0.05

    # The KL divergence is χ² / 2T, and 1 / T is the data's share plus that of the chains' points
    # in the last fifth of the steps, of which a tenth are taken as independent.
    free = sum(parameter.numel() for parameter in truth.density.parameters())
    bound = (free + 4 * math.sqrt(2 * free)) / 2 * (1 / len(data) + 10 / (120 * 256))
    assert exact.exp() @ (exact - exact_masses(model)[1]) < bound < before / 3


@pytest.mark.slow
def test_a_gaussian_too_far_for_plain_nce_is_reached(generator, device):
    dim, count, width = 10, 20_000, 0.5
    data = (3 + width * torch.randn(count, dim, generator=generator)).to(device)
    plain, climbed = (imstats.EnergyModel(FreeGaussian(dim), dim).to(device) for _ in range(2))
    noise = white_noise(plain)
    imstats.train(plain, data, noise, imstats.TrainSettings(steps=1500, rate=0.02))
    result = imstats.train(climbed, data, noise, settings(steps=2500, check_every=2500))
    assert abs(plain.c.item() + plain.density.log_z()) > 3
    assert abs(climbed.c.item() + climbed.density.log_z()) < 4 * result.bridge.se < 0.25
    # The planted log-likelihood, less the noise's. A datum's varies by about √(dim / 2) + 5.
    wanted = dim * (-math.log(width) - 0.5 + (3**2 + width**2) / 2)
    error = math.hypot(result.bridge.se, (math.sqrt(dim / 2) + 5) / math.sqrt(count))
    assert result.gain["train"] == pytest.approx(wanted, abs=4 * error)


@pytest.mark.parametrize("case", [("gaussian", 2, False), ("two-layer", 4, True)], ids=str)
@pytest.mark.parametrize("corrected", [True, False])
def test_careful_chains_keep_their_density_only_with_the_correction(
    case, corrected, generator, device, monkeypatch
):
    if not corrected:
        monkeypatch.setattr(CarefulChains, "_return_odds", lambda *_: 0.0)
    truth, data = planted(*case, 20_000, generator)
    x, log_masses = exact_masses(truth)
    rng = torch.Generator(device).manual_seed(0)
    model = copy.deepcopy(truth).to(device)
    chains = CarefulChains(model, white_noise(model), data.to(device), rng, leapfrogs=3)
    chains.beta.fill_(1), chains.step.fill_(0.2)
    for _ in range(40):
        chains.move()
    found, wanted = truth(chains.x.cpu()), log_masses.exp() @ truth(x.float()).double()
    assert (abs(found.mean() - wanted) < 4 * found.std() / len(found) ** 0.5) == corrected


def test_the_bridge_finds_a_closed_form_in_forty_dimensions(generator, device):
    model = imstats.EnergyModel(FreeGaussian(40), 40)
    weight = model.density.filters.weight.data.mul_(torch.linspace(0.7, 3, 40))
    samples = torch.randn(128, 40, generator=generator) / weight.diagonal()
    model, rng = model.to(device), torch.Generator(device).manual_seed(0)
    short, long = (
        cross_bridge(model, samples.to(device), white_noise(model), count, rng)
        for count in (5, 500)
    )
    assert abs(long.c + model.density.log_z()) < 4 * long.se < 0.2
    assert long.sound
    assert "(!)" in str(short)


def test_weights_count_as_copies(generator):
    data, noise = torch.randn(2, 3, generator=generator)
    copies = torch.tensor([1, 2, 3])
    weighted = best_shift(data, noise, 2, (copies / 2, None))
    assert abs(weighted - best_shift(data.repeat_interleave(copies), noise, 2)) < 1e-5


@pytest.mark.slow
def test_rates_that_are_far_too_high_are_brought_down(generator, device):
    model = imstats.EnergyModel(FreeGaussian(20), 20).to(device)
    data = 0.7 * torch.randn(20_000, 20, generator=generator).to(device)
    noise = white_noise(model)
    result = imstats.train(model, data, noise, settings(steps=1200, rate=1, check_every=1200))
    wanted = 20 * (-math.log(0.7) - 0.5 + 0.7**2 / 2)
    # Each of the 230 free parameters may cost as much as an estimate from 1000 points.
    assert result.gain["train"] == pytest.approx(wanted, abs=230 / 2000 + 4 * result.bridge.se)


@pytest.mark.slow
def test_it_goes_back_when_the_holdout_gets_worse(generator, device, monkeypatch):
    monkeypatch.setattr(ladder, "CHECK_TEMPERATURES", 50)
    model = imstats.EnergyModel(FreeGaussian(20), 20).to(device)
    data, holdout = (0.7 * torch.randn(2000, 20, generator=generator)).to(device).split([30, 1970])
    asked = settings(steps=3000, rate=0.005, check_every=100)
    result = imstats.train(model, data, white_noise(model), asked, holdout=holdout)
    assert "went back to step" in result.stop_reason
    assert result.checks[-1].step < 1500


class Spiked(nn.Module):
    """A standard Gaussian, and a far, narrow one whose share of the mass is learned."""

    def __init__(self):
        super().__init__()
        self.log_odds = nn.Parameter(torch.tensor([3.0]))

    def forward(self, x):
        spike = self.log_odds - 0.5 * ((x - 3) / 0.1).square().sum(dim=1) - 4 * math.log(0.1)
        return torch.logaddexp(-0.5 * x.square().sum(dim=1), spike)


@pytest.mark.parametrize("plumb", [True, False])
def test_plumbing_lowers_a_mode_that_chains_cannot_leave(plumb, generator, device, monkeypatch):
    def outside_the_spike(model, base, starts, *rest):
        return FrozenNoise(model, base, starts.clamp(max=1), *rest)

    monkeypatch.setattr(ladder, "FrozenNoise", outside_the_spike)
    data = torch.randn(20_000, 4, generator=generator)
    data[::50] = 3 + 0.1 * data[::50]
    model = imstats.EnergyModel(Spiked(), 4).to(device)
    asked = settings(steps=1000, rate=0.3, noise_batch=32, plumb=plumb, check_every=1000)
    odds = model.density.log_odds.data  # with no chain in the spike, these would rise for ever
    data, noise = data.to(device), white_noise(model)
    imstats.train(model, data, noise, asked, constrain=lambda: odds.clamp_(max=3))
    assert (odds.sigmoid() < 0.02) == plumb


def spoil_at(steps, model):
    """A `constrain` that wrecks the model at these steps."""
    counter = iter(range(1, 10**6))
    return lambda: model.density.filters.weight.data.mul_(9 if next(counter) in steps else 1)


def test_a_fall_is_made_good_but_not_for_ever(generator, monkeypatch):
    monkeypatch.setattr(ladder, "MAX_FALLS", 1)
    _, model, data, noise = start(("gaussian", 2, False), generator)
    asked = settings(steps=400, check_every=100)
    result = imstats.train(model, data, noise, asked, holdout=data, constrain=spoil_at([99], model))
    assert "slower pace: 1" in result.stop_reason
    assert result.checks[2].gain["train"] > result.checks[1].gain["train"] + ladder.FALL
    with pytest.raises(imstats.DivergenceError, match="could not keep up"):
        imstats.train(model, data, noise, asked, holdout=data, constrain=spoil_at([99, 199], model))


def test_a_run_repeats_on_any_default_device_whatever_the_validation_set(generator, monkeypatch):
    monkeypatch.setattr(ladder, "FINAL_TEMPERATURES", (5,))
    monkeypatch.setattr(ladder, "CHECK_TEMPERATURES", 5)
    _, model, data, noise = start(("two-layer", 4, True), generator, count=500)
    twin = copy.deepcopy(model)
    for each, default, validation in [(model, "cpu", data), (twin, "meta", -data[:9])]:
        with torch.device(default):  # under meta, a tensor made without a device has no values
            imstats.train(
                each, data, noise, settings(steps=20), holdout=data, validation=validation
            )
    assert all(map(torch.equal, model.parameters(), twin.parameters()))


@pytest.mark.parametrize("case", [("ica", 3, False), ("two-layer", 4, True)], ids=str)
def test_a_step_and_a_move_need_no_value_on_the_host(case, generator):
    _, model, data, base = start(case, generator, count=1024)
    noise = FrozenNoise(model, base, data, generator, bfloat16=True)
    stepper = RungStepper(model, Source(data, base), noise, settings(), generator)
    with FakeTensorMode(allow_non_fake_inputs=True):
        stepper.step(1.0, 1.0)
        with pytest.raises(RuntimeError, match="local_scalar_dense"):
            noise.move().item()


@pytest.mark.parametrize("cooled_at", [None, 100, 500, 799])
def test_the_schedule_never_rises_and_ends_with_the_matrices_at_rest(cooled_at):
    schedule, factors, step = LadderSchedule(1000), [], 50
    while step < schedule.settled:
        if step == cooled_at:
            schedule.cool_now(step)
        factors.append(schedule.rate_factors(step))
        step += 1
    matrices, others = torch.tensor(factors).T
    assert step <= 1000
    assert max(matrices.diff().max(), others.diff().max()) <= 0
    assert (matrices[-200:] == 0).all()
    assert (others > 0).all()
