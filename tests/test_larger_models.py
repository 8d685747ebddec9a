"""Free widths, a nonlinearity for each unit, the third layer, and the mixture that they face."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from angular_mixture import Mixture, directions, growing_mixtures
from scipy.special import expit

import imstats
from imstats.analysis.normalisers import quadrature_rule
from imstats.estimation import ladder
from imstats.recipes.gallery import entries
from imstats.recipes.stages import plan_stages


@pytest.fixture(scope="module")
def three_layer(patches, device):
    options = {"filters": 48, "units": 40, "top_units": 6, "steps": 300, "device": str(device)}
    return imstats.train_model("three-layer", patches, **options).model.cpu()


def test_the_ladder_beats_uniform_noise_and_its_c_agrees_with_ais(three_layer, two_layer, patches):
    ours, papers = imstats.evaluate([three_layer, two_layer], patches, max_temperatures=500)
    assert three_layer.density.describe_widths() == "48 filters, 40 units, 6 top units"
    assert papers.below_best > 4 * np.hypot(ours.log_z_se, papers.log_z_se)
    error = np.hypot(ours.log_z_forward_se, three_layer.history["bridge"]["se"])
    assert abs(ours.c + ours.log_z_forward) < 4 * error


@pytest.mark.parametrize("version", ["current", 3])
def test_a_three_layer_file_means_what_the_docs_say(three_layer, tmp_path, version):
    path = Path(__file__).parent / "formats" / "three-layer-3.h5"
    if version == "current":
        imstats.save_model(three_layer, path := tmp_path / "three-layer.h5")
    with h5py.File(path) as file:
        w, q, f, top = (
            {key: array[()].astype(float) for key, array in file["parts"][role].items()}
            for role in ("filters", "pooling", "nonlinearity", "top")
        )
        c = file.attrs["c"]
    x = np.random.default_rng(0).normal(size=(9, w["weight"].shape[1]))
    z = np.log(1 + (x @ w["weight"].T) ** 2 @ q["weight"].T)
    bent = 2 * z + f["bias"]
    u = (z - top["mean"]) @ top["whitening"].T @ top["weight"].T + top["bias"]
    wanted = z @ f["slope"] + (bent * expit(bent)) @ f["gain"] + (u * expit(u)) @ top["gain"] + c
    assert np.ptp((u * expit(u)) @ top["gain"]) > 0.01
    np.testing.assert_allclose(imstats.load_model(path).log_prob(x).detach(), wanted, atol=1e-3)


def test_responses_include_the_third_layer(three_layer, patches):
    x = patches.validation[:20]
    wanted = three_layer.log_prob(x).detach() - imstats.SphereNoise(32).log_density
    np.testing.assert_allclose(imstats.responses(three_layer, x).log_density, wanted, atol=1e-4)


def test_top_weights_are_the_slopes_of_the_drive(three_layer, patches):
    layers = three_layer.density
    slopes = torch.autograd.functional.jacobian(layers.top.drive, layers.top.mean.expm1()[None])
    wanted = slopes[0, :, 0].numpy() @ imstats.pooling_weights(three_layer)
    found = imstats.top_responses(three_layer, patches.validation[:2]).weights
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_the_report_sets_samples_beside_real_patches(three_layer, two_layer, patches):
    models = {"paper": two_layer, "ours": three_layer}
    found = {entry.file_name: entry for entry in entries(models, dict.fromkeys(models), patches)}
    titles = [axes.get_title() for axes in found["comparison"].draw().axes]
    assert titles == ["Uniform noise: paper", "Adaptive noise: ours", "Real patches"]
    curve = found["learning"].draw().axes[2].lines[2].get_ydata()
    assert np.array_equal(curve, three_layer.history["gain"]["validation"])

    top = imstats.top_responses(three_layer, patches.validation)
    cosines = torch.nn.functional.normalize(torch.from_numpy(top.drive - top.drive.mean(axis=0)))
    favourite = patches.validation[cosines[:, top.output.std(axis=0).argmax()].argmax()]
    pixels = patches.preprocessing.to_pixels(favourite)[0]
    drawn = found["ours-top-units"].draw().axes[2].images[0].get_array()[:10, :10]
    np.testing.assert_allclose(drawn, pixels / np.abs(pixels).max(), atol=1e-5)
    assert "ours-nonlinearity" in found
    assert "paper-top-units" not in found


@pytest.mark.parametrize(
    ("name", "adaptive", "init", "wanted"),
    [
        ("ica", True, None, [("ica", False, "fu"), ("ica", True, "")]),
        ("ica", True, "ica", [("ica", True, "fu")]),
        ("two-layer-spline", True, None, [("two-layer-spline", True, "fu")]),
        (
            "two-layer-spline",
            False,
            None,
            [("one-layer-spline", False, "f"), ("two-layer-spline", False, "u")],
        ),
        (
            "three-layer",
            True,
            "ica",
            [("two-layer-flexible", True, "fu"), ("three-layer", True, "")],
        ),
    ],
)
def test_each_width_goes_to_the_stage_that_makes_its_layer(name, adaptive, init, wanted):
    stages = plan_stages(name, adaptive, init, {"filters": 5, "units": 6})
    assert [(s.name, s.adaptive, "".join(key[0] for key in s.widths)) for s in stages] == wanted


@pytest.mark.parametrize("name", ["ica", "one-layer", "two-layer-refined", "two-layer-spline"])
def test_the_papers_models_climb(name, patches, two_layer, device, monkeypatch):
    monkeypatch.setattr(ladder, "FINAL_TEMPERATURES", (20,))
    options = {"noise": "adaptive", "steps": 200, "init": two_layer, "device": str(device)}
    first, *_, last = imstats.train_model(name, patches, **options).checks
    assert last.gain["train"] > first.gain["train"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("two-layer", {"top_units": 3}, "no top units"),
        ("ica", {"units": 3}, "no pooling"),
        ("ica", {"noise": "pink"}, "noise must be"),
        ("ica", {"steps": 5, "length": 2}, "not both"),
        ("three-layer", {"top_units": 0}, "above 0"),
    ],
)
def test_options_that_do_not_suit_the_model_are_refused(patches, name, options, cause):
    with pytest.raises(imstats.ImstatsError, match=cause):
        imstats.train_model(name, patches, **options)


def test_the_mixture_integrates_to_one(generator):
    axes = torch.linalg.qr(torch.randn(2, 3, 3, generator=generator)).Q
    variances = torch.tensor([[0.2, 1, 1.8], [0.5, 0.5, 2]])
    x, log_areas = quadrature_rule(4, sphere=True)
    gains = Mixture(torch.tensor([100.0, 300]), variances, axes).gains(directions(x.float()))
    assert (gains + log_areas.log_softmax(dim=0)).logsumexp(dim=0).abs() < 1e-5


def test_the_mixture_reaches_a_planted_ones_likelihood(generator):
    variances = torch.tensor([[4.0, 4, 0.3, 0.3, 0.3], [0.3, 0.3, 0.3, 4, 4]])
    truth = Mixture(torch.full([2], 1e9), variances, torch.eye(5).repeat(2, 1, 1))
    normal = torch.randn(2, 10_000, 2, 5, generator=generator) * variances.sqrt()
    fit, fresh = torch.nn.functional.normalize(normal.flatten(1, 2), dim=2)
    loss = truth.gains(fresh) - next(growing_mixtures(fit, fit, torch.float32)).gains(fresh)
    free = 2 * 14 + 1
    assert abs(loss.mean()) < free / len(fit) + 4 * loss.std() / len(loss) ** 0.5
