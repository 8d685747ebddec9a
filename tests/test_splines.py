import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import imstats
from imstats import ImstatsError
from imstats.analysis.splines import spline_shape, spline_values
from imstats.models.spline import Spline
from imstats.recipes.builders import START_HEIGHT


def reference(coefficients, low, high):
    pieces = len(coefficients) - 3
    return BSpline(low + (high - low) / pieces * np.arange(-3, pieces + 4), coefficients, 3)


@given(st.integers(0, 2**32), st.integers(4, 203), st.sampled_from([(-10, 10), (0, 20), (1, 1.5)]))
def test_values_and_gradients_are_those_of_scipys_b_spline(device, seed, count, interval):
    rng, (low, high) = np.random.default_rng(seed), interval
    coefficients = rng.normal(size=count)
    y = np.append(low + (high - low) * rng.uniform(-0.2, 1.2, 30), interval)
    inside, expected = y.clip(low, high), reference(coefficients, low, high)
    spline = Spline(torch.from_numpy(coefficients), interval).to(device)
    point = torch.from_numpy(y).view(8, 4).to(device).requires_grad_()
    values = spline(point)
    values.sum().backward()
    np.testing.assert_allclose(values.numpy(force=True).ravel(), expected(inside), atol=1e-10)
    slopes = expected(inside, 1) * (y == inside)
    np.testing.assert_allclose(point.grad.cpu().ravel()[:30], slopes[:30], atol=1e-7)
    basis = BSpline.design_matrix(inside, expected.t, 3, extrapolate=True).toarray()
    np.testing.assert_allclose(spline.coefficients.grad.cpu(), basis.sum(axis=0), atol=1e-10)


def test_a_spline_is_twice_differentiable_and_passes_nan_on(generator):
    spline = Spline(torch.randn(9, generator=generator).double(), (0, 3))
    y = 3 * torch.rand(2, 3, generator=generator).double()
    assert torch.autograd.gradgradcheck(spline, y.requires_grad_())
    assert spline(torch.tensor([[torch.nan, torch.inf]])).isnan().tolist() == [[True, False]]


def test_the_shape_of_a_planted_w_is_measured():
    y = np.linspace(-10.1, 10.1, 203)
    spline = Spline(torch.from_numpy((y**2 - 2) ** 2 + 0.02 * np.sin(9 * y)), (-10, 10))
    shape = spline_shape(spline, np.linspace(-2, 2, 100_001) / 0.99)
    assert shape.interval == pytest.approx((-2, 2))
    assert shape.minima == pytest.approx([-(2**0.5), 2**0.5], abs=0.02)
    assert shape.ends == pytest.approx((4, 4), abs=0.15)


@pytest.fixture(scope="module")
def one_layer_spline(patches, device):
    result = imstats.train_model("one-layer-spline", patches, steps=600, device=str(device))
    return result.model.cpu()


def test_photographs_bend_a_flat_spline_into_a_w_with_filters_of_unit_power(
    one_layer_spline, patches
):
    s = imstats.responses(one_layer_spline, patches.fit).first
    assert (s**2).mean(axis=0, dtype=float).max() == pytest.approx(1, abs=1e-4)  # Eq. 26
    assert not one_layer_spline.history["start_coefficients"].any()
    left, right = spline_shape(one_layer_spline.density.nonlinearity, s).minima
    assert left < 0 < right


def test_the_two_layer_spline_starts_from_the_one_layer_spline(one_layer_spline, patches):
    known, knots = copy.deepcopy(one_layer_spline), np.linspace(-10.1, 10.1, 203)
    known.density.nonlinearity.coefficients.data = torch.tensor(knots**2 + knots).float()
    data = torch.from_numpy(patches.fit)
    start = imstats.start_model("two-layer-spline", data, patches.preprocessing, init=known)
    y = np.linspace(0.2, 3, 9)
    # The even part of s² + s is y, which then rises by START_HEIGHT over 99% of the inputs.
    top = np.quantile(np.abs(imstats.responses(known, patches.fit).first), 0.99) ** 2
    slopes = np.diff(spline_values(start.density.nonlinearity, y)) / np.diff(y)
    np.testing.assert_allclose(slopes, START_HEIGHT / top, rtol=1e-3)
    assert np.ptp(spline_values(start.density.nonlinearity, np.linspace(15, 25, 9))) < 1e-5
    overlaps = start.density.filters.weight @ known.density.filters.weight.T
    assert (overlaps.argmax(dim=1) == torch.arange(32)).float().mean() > 0.5
    with pytest.raises(ImstatsError, match="starts from a fitted one-layer-spline"):
        imstats.start_model("two-layer-spline", data, patches.preprocessing)


def test_refinement_learns_the_spline_alone(two_layer, patches, device):
    options = {"steps": 200, "device": str(device)}
    first = imstats.train_model("two-layer-refined", patches, init=two_layer, **options)
    again = imstats.train_model("two-layer-refined", patches, init=first.model, **options)
    assert first.objective["train"] > two_layer.history["final_objective"]["train"]
    for refined in (first.model.cpu(), again.model.cpu()):
        assert torch.equal(refined.density.filters.weight, two_layer.density.filters.weight)
        y, before = (imstats.responses(m, patches.fit).second for m in (refined, two_layer))
        np.testing.assert_allclose(y / before, y.mean() / before.mean(), rtol=1e-3)
        assert np.quantile(y, 0.99) == pytest.approx(4, rel=1e-3)


def test_earlier_stages_run_by_themselves_and_the_result_is_saved(patches, device, tmp_path):
    lender = imstats.train_model("one-layer-spline", patches, steps=60, device=str(device)).model
    staged, whole = (
        imstats.train_model("two-layer-spline", patches, steps=300, device=str(device), init=init)
        for init in (lender, None)
    )
    imstats.save_model(whole.model, tmp_path / "m.h5")
    x = torch.from_numpy(patches.validation)
    assert torch.equal(imstats.load_model(tmp_path / "m.h5")(x), staged.model.cpu()(x))
