"""`fit` finds the maximum of J_T, from any start, and says when it has not."""

import copy
import math

import numpy as np
import pytest
import torch
from formulas import Formula, KnownNormal, laplace, natural_gaussian
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import Gaussian, planted
from scipy import optimize, special, stats
from torch import distributions, nn

import imstats
from imstats.estimation import family, fitting, inputs

COUNT = 4000
NORMAL = np.random.default_rng(0).normal(size=COUNT)
LAPLACIAN = np.random.default_rng(1).laplace(size=COUNT)


def assert_within_errors(result, **truth):
    assert result.converged, result.stop_reason
    for name, value in truth.items():
        miss = (result.parameters[name].cpu() - torch.as_tensor(value)).abs()
        assert (miss < 4 * result.standard_errors[name].cpu()).all(), result


def by_hand(log_density, data, noise, nu):
    """−J_T as a function of (α, c), in NumPy."""
    y = noise.sample((round(nu * len(data)),)).numpy()

    def logits(theta, u):
        log_noise = stats.norm.logpdf(u, noise.loc, noise.scale)
        return log_density(theta, u) + theta[-1] - log_noise - math.log(nu)

    return lambda theta: (
        -special.log_expit(logits(theta, data)).mean()
        - nu * special.log_expit(-logits(theta, y)).mean()
    )


@pytest.mark.parametrize("nu", [0.25, 1, 30])
@pytest.mark.parametrize(
    ("module", "log_density", "data"),
    [
        (natural_gaussian(), lambda t, u: t[0] * u + t[1] * u * u, NORMAL),
        (laplace(), lambda t, u: -np.abs(u - t[0]) * np.exp(t[1]), LAPLACIAN),
    ],
    ids=["smooth", "kinked"],
)
def test_it_finds_the_maximum_that_a_simplex_search_finds(module, log_density, data, nu, device):
    noise, data = KnownNormal(0.3, 2), data[:1000]
    result = imstats.fit(module, torch.tensor(data, device=device), nu, noise=noise)
    loss = by_hand(log_density, data, noise, nu)
    options = {"xatol": 1e-8, "fatol": 1e-14, "maxfev": 5000}
    best = optimize.minimize(loss, [0.1, -0.3, -1], method="Nelder-Mead", options=options)
    assert result.converged
    assert result.passes < 80
    assert result.objective == pytest.approx(-loss(result.estimate.cpu().numpy()), abs=1e-12)
    spreads = result.sandwich.covariance.diagonal().sqrt().cpu().numpy()
    assert np.abs((result.estimate.cpu().numpy() - best.x) / spreads).max() < 0.01


GAUSSIANS = {
    "natural": natural_gaussian,
    "log scale": lambda: Formula(lambda p, x: -0.5 * ((x - p.m) / p.s.exp()) ** 2, m=0, s=0),
    "refuses a negative scale": lambda: Formula(
        lambda p, x: distributions.Normal(p.m, p.s).log_prob(x), m=0, s=1
    ),
    "hundreds of nats high": lambda: natural_gaussian(700),
    "hundreds of nats low": lambda: natural_gaussian(-700),
}


@settings(max_examples=25)
@given(
    st.sampled_from(list(GAUSSIANS)),
    st.sampled_from([0, 3, -40, 1000]),
    st.integers(-5, 5).map(lambda power: 10.0**power),
)
def test_the_fit_does_not_depend_on_the_origin_or_the_units(form, offset, scale):
    plain = imstats.fit(natural_gaussian(), NORMAL, 2)
    result = imstats.fit(GAUSSIANS[form](), scale * (NORMAL + offset), 2)
    assert result.converged
    x = torch.linspace(-2, 2, 5, dtype=torch.float64)
    moved = result.model.log_prob(scale * (x + offset)) + math.log(scale)
    torch.testing.assert_close(moved, plain.model.log_prob(x), rtol=0, atol=0.02 / COUNT**0.5)


@pytest.mark.parametrize(("mean", "scale"), [(0, 1), (500, 0.1), (-3e6, 1e4)])
def test_a_kink_finds_data_that_all_lie_to_one_side_of_it(mean, scale):
    result = imstats.fit(laplace(), mean + scale * LAPLACIAN)
    assert_within_errors(result, mean=mean, log_rate=-math.log(scale), c=-math.log(2 * scale))


@pytest.mark.parametrize("seed", range(6))
def test_small_correlated_data_far_from_the_origin(seed):
    rng = np.random.default_rng(seed)
    mixing = 1e-4 * stats.ortho_group.rvs(4, random_state=rng) * [1, 1, 0.3, 0.03]
    data = 0.005 + rng.laplace(size=(COUNT, 4)) @ mixing.T
    module = Formula(lambda p, x: -((x - p.m) @ p.w.T).abs().sum(dim=1), w=torch.eye(4), m=[0] * 4)
    c = -np.linalg.slogdet(2 * mixing).logabsdet
    assert_within_errors(imstats.fit(module, data, 2, tolerance=0.05), m=0.005, c=c)


def test_a_mixture_keeps_both_its_parts():
    data = np.where(np.arange(COUNT) < 0.3 * COUNT, 0.5 * NORMAL - 2, NORMAL + 1)  # sorted, too
    module = Formula(
        lambda p, x: (p.w - 0.5 * ((x[:, None] - p.m) / p.s.exp()) ** 2).logsumexp(dim=1),
        w=[0, 0],
        m=[-0.5, 0.5],
        s=[0, 0],
    )
    assert_within_errors(imstats.fit(module, data), m=[-2, 1], s=[math.log(0.5), 0])


@pytest.mark.parametrize("shift", [7, 12, 1e4])
def test_separable_noise_is_not_called_converged(shift):
    result = imstats.fit(natural_gaussian(), NORMAL, noise=distributions.Normal(shift, 1.0))
    assert not result.converged
    assert "ĉ is not determined" in result.stop_reason
    assert result.standard_errors is None


def test_a_cluster_that_the_noise_never_reaches_is_not_called_converged():
    module = Formula(lambda p, x: -p.a * x * x + p.b * (x > 6), a=1, b=0)
    data = NORMAL + 12 * (np.arange(COUNT) % 20 == 0)
    assert "separable" in imstats.fit(module, data, noise=KnownNormal(0, 1)).stop_reason


def test_other_ends_are_not_called_converged():
    short = imstats.fit(laplace(), LAPLACIAN + 0.5, 1, max_passes=3)
    assert not short.converged
    assert "max_passes" in short.stop_reason
    # Heavy tails want a negative weight on x⁴, which a square cannot give.
    edge = imstats.fit(Formula(lambda p, x: -p.a * x**2 - p.b**2 * x**4, a=1, b=0.5), LAPLACIAN)
    assert not edge.converged
    assert "edge of its range" in edge.stop_reason


@pytest.mark.parametrize(
    "noise",
    [
        None,
        imstats.GaussianNoise(torch.zeros(2), 2 * torch.eye(2)),
        distributions.MultivariateNormal(torch.zeros(2), 2 * torch.eye(2)),
        distributions.Laplace(torch.zeros(2), torch.ones(2)),
        distributions.Independent(distributions.Normal(torch.zeros(2), 1.5), 1),
        distributions.StudentT(5.0),
    ],
    ids=lambda noise: type(noise).__name__,
)
def test_any_noise_gives_the_planted_normaliser(noise, generator):
    truth, data = planted("gaussian", 2, False, COUNT, generator)
    result = imstats.fit(Gaussian(torch.eye(2)), data, 5, noise=noise)
    c = truth.density.filters.weight.slogdet().logabsdet.item() - math.log(2 * math.pi)
    assert_within_errors(result, c=c)
    assert result.standard_errors["c"] < 2 / COUNT**0.5


def test_our_noise_is_drawn_in_the_precision_of_the_fit():
    noise = imstats.GaussianNoise(torch.tensor([2.0**26]), torch.eye(1))  # float32 steps by 8 there
    result = imstats.fit(GAUSSIANS["log scale"](), 2**26 + NORMAL, noise=noise)
    assert_within_errors(result, s=0, c=-math.log(2 * math.pi) / 2)


def test_an_image_model_is_fitted_on_the_sphere(generator):
    truth, data = planted("ica", 4, True, COUNT, generator)
    result = imstats.fit(truth, data, noise=imstats.SphereNoise(4))
    assert result.converged
    assert result.model.sphere
    # ĉ + ln Z varies less than the mean of the noise's weights does.
    assert result.c + imstats.quadrature_log_z(result.model) == pytest.approx(0, abs=2 / COUNT**0.5)


def test_bounded_and_discrete_data():
    rng = np.random.default_rng(2)
    half = Formula(lambda p, x: torch.where(x > 0, -p.rate * x, -torch.inf), rate=5)
    assert_within_errors(imstats.fit(half, rng.exponential(size=COUNT)), rate=1, c=0)

    gamma = Formula(lambda p, x: p.power * x.log() - p.rate * x, power=0, rate=1)
    data, noise = 1e-3 * rng.gamma(3, size=COUNT), distributions.Exponential(300.0)
    assert_within_errors(imstats.fit(gamma, data, noise=noise), power=2, rate=1000)

    categories = rng.choice(3, COUNT, p=[0.7, 0.29, 0.01])
    table = Formula(lambda p, x: p.table[x], table=torch.zeros(3))
    result = imstats.fit(table, categories, 100, noise=distributions.Categorical(torch.ones(3)))
    shares = result.model.log_prob(torch.arange(3)).exp().detach()
    # Only the noise's counts, of about 100 T_d / 3 each, set them apart from the data's shares.
    np.testing.assert_allclose(
        shares, np.bincount(categories) / COUNT, rtol=4 / (33 * COUNT) ** 0.5
    )


class ProductInNumPy(torch.autograd.Function):
    @staticmethod
    def forward(context, a, x):
        context.x = x.numpy()
        return torch.from_numpy(a.item() * context.x)

    @staticmethod
    def backward(context, pull):
        return torch.tensor(pull.detach().numpy() @ context.x), None


@pytest.mark.parametrize(
    "formula",
    [
        lambda p, x: -p.a * x * x if x.max() < 100 else x,
        lambda p, x: -p.a * (x[:, None] @ torch.ones(1, 1))[:, 0] ** 2,
        lambda p, x: torch.zeros(len(x), dtype=x.dtype).sub_(p.a * x * x),
        lambda p, x: -ProductInNumPy.apply(p.a, x * x),
    ],
    ids=["branches on its input", "makes float32 tensors", "works in place", "calls NumPy"],
)
def test_modules_that_resist_vmap_or_float64_give_the_same_fit(formula):
    datasets = NORMAL.reshape(2, -1)
    plain = imstats.fit_many(Formula(lambda p, x: -p.a * x * x, a=1), datasets, 1)
    for result, other in zip(
        imstats.fit_many(Formula(formula, a=1), datasets, 1), plain, strict=True
    ):
        torch.testing.assert_close(result.estimate.double(), other.estimate, rtol=0, atol=1e-4)
        torch.testing.assert_close(
            result.sandwich.covariance, other.sandwich.covariance, rtol=0.01, atol=0
        )


def test_points_keep_the_shape_that_they_were_given():
    module = Formula(lambda p, x: -(p.w * x * x).sum(dim=(1, 2)), w=torch.ones(2, 2))
    data = NORMAL.reshape(-1, 2, 2) * [[1, 2], [0.5, 1]]
    result = imstats.fit(module, data)
    assert_within_errors(result, w=[[0.5, 0.125], [2, 0.5]])
    assert result.model.log_prob(torch.tensor(data)).shape == (len(data),)


def test_a_module_without_parameters_has_its_normaliser_fitted():
    result = imstats.fit(Formula(lambda p, x: -x.abs()), LAPLACIAN)
    assert_within_errors(result, c=-math.log(2))


def test_the_inputs_and_the_global_generator_are_left_alone():
    module, noise = natural_gaussian(), distributions.Normal(0.0, 2.0)
    data, state = torch.tensor(NORMAL), torch.get_rng_state()
    first = imstats.fit(module, data, noise=noise)
    with torch.inference_mode():
        second = imstats.fit(module, list(NORMAL), noise=noise)
    assert torch.equal(first.estimate, second.estimate)
    assert imstats.fit(module, data, noise=noise, seed=1).c != first.c
    assert (module.a, module.b, module.a.dtype, module.a.grad) == (0, -0.5, torch.float32, None)
    assert torch.equal(data, torch.tensor(NORMAL))
    assert torch.equal(state, torch.get_rng_state())


def test_data_drawn_with_the_same_seed_are_not_their_own_noise(generator):
    data = torch.randn(COUNT, generator=generator)
    rows = inputs.Datasets([data], torch.device("cpu"), seed=0)
    assert (
        not torch.isin(torch.randn(COUNT, generator=rows.generator(0)), data).float().mean() > 0.01
    )


def test_the_fitted_model_answers_in_the_precision_of_its_input():
    result = imstats.fit(natural_gaussian(), 3000 + NORMAL)
    x = torch.tensor([2999.0, 3000.0], requires_grad=True)
    log_p = result.model.log_prob(x)  # the sum of terms of ±5e6
    assert log_p.dtype == torch.float32
    np.testing.assert_allclose(log_p.detach(), stats.norm.logpdf([-1, 0]), atol=6 / COUNT**0.5)
    assert torch.autograd.grad(log_p[0], x)[0][0] == pytest.approx(1, abs=8 / COUNT**0.5)
    assert result.model.c.item() == result.c
    log_z = imstats.quadrature_log_z(result.model, centre=3000)
    assert result.c + log_z == pytest.approx(0, abs=4 / (10 * COUNT) ** 0.5)


def test_batches_and_chunks_change_nothing(monkeypatch):
    datasets = NORMAL.reshape(5, -1) * np.array([1, 2, 1e3, 0.5, 1])[:, None]
    module = GAUSSIANS["refuses a negative scale"]()
    together = imstats.fit_many(module, datasets, 3)
    monkeypatch.setattr(fitting, "BATCH_NUMBERS", 20_000)
    monkeypatch.setattr(family, "CHUNK_NUMBERS", (2000, 2000))
    apart = imstats.fit_many(module, datasets, 3)
    single = imstats.fit(module, datasets[0], 3)
    for one, other in [*zip(together, apart, strict=True), (together[0], single)]:
        spreads = one.sandwich.covariance.diagonal().sqrt()
        assert ((one.estimate - other.estimate).abs() < 0.01 * spreads).all()
        torch.testing.assert_close(
            other.sandwich.covariance.diagonal().sqrt(), spreads, rtol=0.01, atol=0
        )


def test_each_problem_has_its_own_start_and_trace():
    module = Formula(lambda p, x: -((p.w * x) ** 2) / 2, w=1)
    fits = imstats.fit_many(module, [NORMAL, NORMAL], starts={"w": [0.5, -2]}, trace=True)
    for result, sign in zip(fits, (1, -1), strict=True):
        assert_within_errors(result, w=sign)
        assert result.trace.parameters["w"][-1] == result.parameters["w"]
        assert (result.trace.seconds.diff() >= 0).all()


def test_starts_given_as_lists_keep_their_digits():
    own = family.Family(imstats.EnergyModel(laplace(), 1).double())
    assert inputs.initial_values(own, {"mean": [1e9 + 0.5]}, 1)[0, 0].item() == 1e9 + 0.5


def test_past_the_cap_each_noise_point_stands_for_several(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_NOISE_POINTS", 20_000)
    result = imstats.fit(natural_gaussian(), NORMAL, 1e9, noise=distributions.Normal(0.0, 2.0))
    assert_within_errors(result, a=0, b=-0.5, c=-math.log(2 * math.pi) / 2)


def test_many_parameters_go_without_a_dense_metric(generator):
    dim = 25
    spreads = torch.linspace(0.7, 1.4, dim)
    data = torch.randn(COUNT, dim, generator=generator) * spreads
    module = Formula(lambda p, x: -0.5 * (x @ p.w * x).sum(dim=1), w=torch.eye(dim))
    result = imstats.fit(module, data, 2)
    assert result.converged
    assert result.standard_errors is None
    precision = (result.parameters["w"] + result.parameters["w"].T) / 2
    # Scaled to the identity, an entry has a variance of at most 2 (1 + 1/ν) / T_d.
    assert (precision * spreads * spreads[:, None] - torch.eye(dim)).abs().max() < 5 * (
        3 / COUNT
    ) ** 0.5


@pytest.mark.slow
def test_a_large_model_goes_to_the_minibatch_trainer(device):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Linear(1, 50), nn.SiLU(), nn.Linear(50, 50), nn.SiLU(), nn.Linear(50, 1)
    module = nn.Sequential(*layers, nn.Flatten(0)).to(device)
    before = copy.deepcopy(module.state_dict())
    result = imstats.fit(module, NORMAL[:, None], noise=distributions.Normal(0.0, 2.0))
    assert not result.converged
    assert "minibatch" in str(result)
    x = torch.tensor([[-1.0], [0.0], [1.0]], device=device)
    # A bin of width ¼ there holds over 200 data.
    np.testing.assert_allclose(
        result.model.log_prob(x).detach().cpu(), stats.norm.logpdf([-1, 0, 1]), atol=3 / 200**0.5
    )
    torch.testing.assert_close(module.state_dict(), before)
