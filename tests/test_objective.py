import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import planted
from scipy import stats

import imstats
from imstats.estimation.objective import chance_objective, objective
from imstats.estimation.source import Source
from imstats.estimation.stepper import Stepper

nus = st.floats(1e-3, 1e4)


def plain_objective(model, x, y, log_noise, nu):
    """Eq. 8 as the paper prints it, in float64."""
    h_x, h_y = (1 / (1 + nu * (log_noise - model.log_prob(u.double())).exp()) for u in (x, y))
    return h_x.log().mean() + nu * (1 - h_y).log().mean()


@given(st.floats(-1e30, 1e30), st.floats(-1e30, 1e30), nus)
def test_any_log_ratio_gives_a_finite_value_and_gradient(on_data, on_noise, nu):
    logits = torch.tensor([[on_data], [on_noise]], requires_grad=True)
    value = objective(*logits, nu)
    value.backward()
    assert -math.inf < value <= 0
    assert 0 <= logits.grad[0] <= 1
    assert -1.001 * nu <= logits.grad[1] <= 0


@given(nus)
def test_a_model_that_equals_the_noise_scores_chance(nu):
    logits = torch.full((3,), -math.log(nu), dtype=torch.float64)
    assert objective(logits, logits, nu).item() == pytest.approx(chance_objective(nu))


def test_chance_is_the_papers():
    assert chance_objective(10) == pytest.approx(-3.351, abs=5e-4)


@given(nus, st.floats(-1000, 1000))
def test_c_is_solved_from_anywhere(nu, start):
    generator = torch.Generator().manual_seed(0)
    model, x = planted("ica", 4, True, 500, generator)
    noise = imstats.SphereNoise(4)
    samples = noise.sample(500, generator)
    model.c.data.fill_(start)
    imstats.solve_c(model, noise.label(x), [samples], nu)
    model.double()
    values, solved = [], model.c.item()
    for shift in (-0.002, 0, 0.002):
        model.c.data.fill_(solved + shift)
        values.append(plain_objective(model, x, samples.x, noise.log_density, nu))
    assert values[0] < values[1] > values[2]


def flat_gradient(value, model):
    gradients = torch.autograd.grad(value, list(model.parameters()))
    return torch.cat([value.detach()[None], *(g.flatten() for g in gradients)]).double().cpu()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("nu", [pytest.param(0.5, marks=pytest.mark.slow), 10])
def test_the_fast_gradient_has_the_mean_of_plain_autograd(patches, device, precision, nu):
    """Pooled noise, resampling and rounding together, on J_T and every parameter's gradient."""
    data, noise, rounds = torch.from_numpy(patches.fit), imstats.SphereNoise(32), 300
    model = imstats.start_model("two-layer", data, patches.preprocessing)
    layers = model.density  # at weights that bfloat16 can hold, so both sides see one model
    layers.filters.weight.data = layers.filters.weight.bfloat16().float()
    layers.pooling.root.data = layers.pooling.weight.bfloat16().float().sqrt()
    generator = torch.Generator().manual_seed(1)
    imstats.solve_c(model, noise.label(data), noise.batches(20_000, generator), nu)
    model.c.data += 0.5  # so that c, too, has a gradient to get wrong
    exact = copy.deepcopy(model).double()

    def plain():
        x = data[torch.randint(len(data), (1000,), generator=generator)]
        z = torch.randn(3000, 32, generator=generator, dtype=torch.float64)
        y = (z - z.mean(dim=1, keepdim=True)) / z.std(dim=1, keepdim=True)
        return flat_gradient(plain_objective(exact, x, y, noise.log_density, nu), exact)

    settings = imstats.TrainSettings(nu=nu, precision=precision)
    on_device = torch.Generator(device).manual_seed(2)
    stepper = Stepper(model.to(device), Source(data.to(device), noise), noise, settings, on_device)
    fast = torch.stack([flat_gradient(stepper.estimate(), model) for _ in range(rounds)])
    slow = torch.stack([plain() for _ in range(rounds)])

    error = ((fast.var(dim=0) + slow.var(dim=0)) / rounds).sqrt()
    limit = stats.t(rounds - 1).isf(1e-3 / (2 * len(error)))  # Bonferroni, over all entries
    assert ((fast.mean(dim=0) - slow.mean(dim=0)).abs() < limit * error).all()
    assert (slow.mean(dim=0).abs() > 10 * limit * error).any()  # a tenth too much would show
