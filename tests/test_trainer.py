import dataclasses

import pytest
import torch
from planted import ica, misses, planted

import imstats
from imstats import DivergenceError, ImstatsError
from imstats.adam import Adam
from imstats.estimation.objective import chance_objective
from imstats.estimation.optimiser import GuidedAdam
from imstats.models.parts import Filters
from imstats.recipes.catalogue import FILTERS, RECIPES
from imstats.recipes.scaling import for_batch, for_size

TABLE_1 = [name for name in RECIPES if name != "mrf" and not RECIPES[name].ours]


def same_parameters(a, b):
    return all(map(torch.equal, a.parameters(), b.parameters()))


def test_a_planted_mixing_matrix_is_recovered(generator, device):
    count, nu = 20_000, 10
    _, data = planted("ica", 3, False, count, generator)
    model = imstats.EnergyModel(ica(torch.randn(3, 3, generator=generator)), 3).to(device)
    noise = imstats.GaussianNoise.matching(data.to(device))
    settings = imstats.TrainSettings(nu=nu, steps=1500, rotation_rates={FILTERS: 0.01})
    imstats.train(model, data.to(device), noise, settings)
    assert misses(model.density.filters.weight.detach().cpu(), noise, nu, count).max() < 4


def test_solving_for_c_on_each_batch_recovers_it_too(generator, device):
    count, nu = 20_000, 10
    _, data = planted("ica", 3, False, count, generator)
    model = imstats.EnergyModel(ica(torch.randn(3, 3, generator=generator)), 3).to(device)
    model.c.requires_grad_(False)
    noise = imstats.GaussianNoise.matching(data.to(device))
    settings = imstats.TrainSettings(nu, 1500, rotation_rates={FILTERS: 0.01}, track_c=True)
    imstats.train(model, data.to(device), noise, settings)
    assert misses(model.density.filters.weight.detach().cpu(), noise, nu, count).max() < 4


@pytest.mark.parametrize("transposed", [False, True])
def test_adam_is_torchs(generator, transposed):
    start, gradients = (
        torch.randn(3, 4, generator=generator),
        torch.randn(9, 3, 4, generator=generator),
    )
    ours, theirs = start.T.contiguous().T if transposed else start.clone(), start.clone()
    adam, reference = Adam(ours), torch.optim.Adam([theirs], lr=0.1, maximize=True)
    for theirs.grad in gradients:
        adam.climb(theirs.grad, 0.1)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_larger_batch_shortens_the_run_unless_its_steps_are_given(patches):
    def settings(**options):
        result = imstats.train_model("ica", patches, device="cpu", **options)
        return result.model.history["settings"]

    usual, larger = settings(length=0.002), settings(length=0.002, batch=3072)
    assert larger["noise_batch"] / larger["batch"] == usual["noise_batch"] / usual["batch"]
    assert larger["steps"] == usual["steps"] / 2
    assert settings(steps=7, batch=3072)["steps"] == 7
    assert [for_batch(RECIPES["ica"], False, None, gpus).batch for gpus in (0, 1)] == [768, 3072]
    with pytest.raises(ImstatsError, match="batch must be above 0"):
        settings(batch=0)


def test_c_is_solved_on_each_batch_only_in_short_wide_fits():
    recipe = RECIPES["two-layer"]
    for filters, steps, wanted in [(600, 500, True), (600, None, False), (160, 500, False)]:
        settings = for_size(recipe, recipe.tuned, filters, filters, steps, length=1, scale=1)
        assert settings.track_c == wanted != ("c" in settings.rates)


def test_rotation_climbs_and_keeps_filters_orthogonal(generator):
    target = torch.linalg.matrix_exp((a := 0.3 * torch.randn(8, 8, generator=generator)) - a.T)
    filters = Filters(torch.eye(8))
    optimiser = GuidedAdam(filters, {"weight": 0.0}, {"weight": 0.02}, {})
    for step in range(400):
        (filters.weight * target).sum().backward()
        optimiser.scale_rates(matrices=1 - step / 400, others=0)
        optimiser.step()
    torch.testing.assert_close(filters.weight, target, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", TABLE_1)
@pytest.mark.slow
def test_each_model_learns_and_repeats_for_its_seed(patches, device, name):
    first, again, other = (
        imstats.train_model(name, patches, steps=200, seed=seed, device=str(device))
        for seed in (1, 1, 2)
    )
    assert first.checks[-1].objective["validation"] > first.checks[0].objective["validation"]
    assert first.objective["validation"] > chance_objective(10)
    assert same_parameters(first.model, again.model)
    assert not same_parameters(first.model, other.model)


@pytest.mark.parametrize("nu", [1e-12, 1e4])
def test_extreme_noise_ratios_learn(patches, device, nu):
    checks = imstats.train_model("two-layer", patches, nu=nu, steps=200, device=str(device)).checks
    assert checks[-1].objective["train"] > 0.995 * checks[0].objective["train"]


def test_training_leaves_global_random_state_alone(patches):
    before = torch.get_rng_state()
    imstats.train_model("two-layer", patches, steps=2, device="cpu")
    assert torch.equal(before, torch.get_rng_state())


def test_validation_has_no_say(patches, device):
    changed = dataclasses.replace(patches, validation=patches.validation[:99, ::-1].copy())
    a, b = (
        imstats.train_model("ica", p, steps=300, device=str(device)) for p in (patches, changed)
    )
    assert same_parameters(a.model, b.model)


def test_an_overfitting_run_stops_early_on_its_best_state(patches, device):
    few = dataclasses.replace(patches, rows=patches.train[-patches.holdout_rows - 150 :])
    result = imstats.train_model("two-layer", few, device=str(device))
    best = max(result.checks, key=lambda check: check.objective["holdout"])
    assert result.checks[-1].step < RECIPES["two-layer"].tuned.steps
    assert "holdout J_T was falling" in result.stop_reason
    assert f"kept step {best.step:,}" in result.stop_reason
    final, last = result.objective["holdout"], result.checks[-1].objective["holdout"]
    assert abs(final - best.objective["holdout"]) < abs(final - last)


@pytest.mark.parametrize("name", TABLE_1)
@pytest.mark.parametrize("scale", [1e3, 1e30])
def test_divergence_is_an_error(patches, device, name, scale):
    with pytest.raises(DivergenceError, match=f"{RECIPES[name].after or name} diverged"):
        imstats.train_model(name, patches, steps=100, rate_scale=scale, device=str(device))


@pytest.mark.parametrize("widths", [{"filters": 300, "units": 20}, {"filters": 10, "units": 15}])
def test_layers_take_other_widths(patches, device, widths):
    result = imstats.train_model("two-layer", patches, steps=200, device=str(device), **widths)
    assert imstats.pooling_weights(result.model).shape == (widths["units"], widths["filters"])
    assert result.objective["validation"] > chance_objective(10)


def test_init_continues_a_model_or_lends_its_filters(patches, two_layer, other_patch_file):
    def start(name, patches):
        data = torch.from_numpy(patches.fit)
        return imstats.start_model(name, data, patches.preprocessing, init=two_layer)

    assert same_parameters(start("two-layer", patches).density, two_layer.density)
    lent, own = (m.density.filters.weight for m in (start("ica", patches), two_layer))
    assert (lent @ own.T).argmax(dim=1).tolist() == list(range(32))
    with pytest.raises(ImstatsError, match="another whitening"):
        start("two-layer", imstats.load_patches(other_patch_file))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda x: x[:, :3], "shape"), (lambda x: x / 0, "NaN"), (lambda x: 2 * x, "on the sphere")],
)
def test_unusable_data_are_refused(generator, spoil, cause):
    model, data = planted("ica", 4, True, 100, generator)
    with pytest.raises(ImstatsError, match=cause):
        imstats.train(model, spoil(data), imstats.SphereNoise(4), imstats.TrainSettings())


def test_noise_from_another_domain_is_refused(generator):
    model, data = planted("ica", 4, True, 100, generator)
    for noise in (imstats.SphereNoise(5), imstats.GaussianNoise(torch.zeros(4), torch.eye(4))):
        with pytest.raises(ImstatsError, match="one domain"):
            imstats.train(model, data, noise, imstats.TrainSettings())
