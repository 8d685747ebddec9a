import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.signal import correlate2d

import imstats
from imstats import ImstatsError
from imstats.data import hdf5
from imstats.models import parts
from imstats.models.parts import Filters, Laplace, Layered, Pooling, Squares, Threshold, Unpooled


def f_th(u):
    """The paper's formula, with its 0.17 unrounded."""
    return 0.25 * np.log(np.cosh(2 * u)) + 0.5 * u + np.log(2) / 4


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 6))
def test_the_parts_compose_into_the_papers_formulas(seed, filters, units):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=(7, 4)), rng.normal(size=(filters, 4))
    q, b = rng.exponential(size=(units, filters)), rng.normal(-2, 2, size=6)
    s = x @ w.T
    t = torch.from_numpy
    for pooling, nonlinearity, expected in [
        (Unpooled(), Laplace(), -np.sqrt(2) * np.abs(s)),
        (Squares(), Threshold(t(b[:filters])), f_th(np.log(1 + s**2) + b[:filters])),
        (Pooling(t(q)), Threshold(t(b[:units])), f_th(np.log(s**2 @ q.T + 1) + b[:units])),
    ]:
        model = imstats.EnergyModel(Layered(Filters(t(w)), pooling, nonlinearity), 4, sphere=True)
        model.c.data.fill_(-3)
        found = model.log_prob(t(x)).detach()
        np.testing.assert_allclose(found, expected.sum(axis=1) - 3, atol=1e-9)


def test_log_prob_is_twice_differentiable_in_x(model_file, patches):
    model = imstats.load_model(model_file).double()
    x = torch.from_numpy(patches.validation[:2]).double().requires_grad_()
    assert torch.autograd.gradcheck(model.log_prob, x)
    assert torch.autograd.gradgradcheck(model.log_prob, x)


def test_a_model_file_gives_back_the_model(model_file, two_layer, patches):
    loaded, x = imstats.load_model(model_file), torch.from_numpy(patches.validation)
    assert torch.equal(loaded.log_prob(x), two_layer.log_prob(x))
    assert loaded.preprocessing.fingerprint == patches.preprocessing.fingerprint
    np.testing.assert_equal(loaded.history, two_layer.history)


@pytest.mark.parametrize("version", ["current", *range(1, hdf5.FORMAT_VERSION + 1)])
def test_files_of_each_version_mean_what_the_docs_say(model_file, patch_file, version):
    if version != "current":
        folder = Path(__file__).parent / "formats"
        model_file, patch_file = folder / f"model-{version}.h5", folder / f"patches-{version}.h5"
    two_layer, patches = imstats.load_model(model_file), imstats.load_patches(patch_file)
    two_layer.require_preprocessing(patches.preprocessing)
    with h5py.File(model_file) as file:
        assert file["preprocessing"].attrs["fingerprint"] == patches.preprocessing.fingerprint
        w, q = file["parts/filters/weight"][()], file["parts/pooling/weight"][()]
        b, c = file["parts/nonlinearity/bias"][()], file.attrs["c"]
    assert len(patches.validation_positions) == len(patches.validation)
    assert bool(len(patches.examples)) == (version != 1)
    x = patches.validation[:50]
    expected = f_th(np.log(1 + (x.astype(float) @ w.T) ** 2 @ q.T) + b).sum(axis=1) + c
    np.testing.assert_allclose(
        two_layer.log_prob(torch.from_numpy(x)).detach(), expected, rtol=1e-5
    )


def test_a_released_spline_and_field_mean_what_the_docs_say():
    folder, rng = Path(__file__).parent / "formats", np.random.default_rng(0)
    with h5py.File(folder / "spline-2.h5") as file:
        w, c = file["parts/filters/weight"][()], file.attrs["c"]
        a, (low, high) = (
            file["parts/nonlinearity"][key][()] for key in ("coefficients", "interval")
        )
    x = rng.normal(size=(9, w.shape[1])).astype(np.float32)
    f = BSpline(low + (high - low) / (len(a) - 3) * np.arange(-3, len(a) + 1), a, 3)
    found = imstats.load_model(folder / "spline-2.h5").log_prob(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(found, f((x @ w.T).clip(low, high)).sum(axis=1) + c, rtol=1e-5)

    with h5py.File(folder / "mrf-2.h5") as file:
        w, b = file["parts/filters/weight"][()], file["parts/nonlinearity/bias"][()]
        kernel = file["preprocessing/steps/whitening_filter/kernel"][()]
    patch, mrf = rng.normal(size=(16, 16)), imstats.load_model(folder / "mrf-2.h5")
    white = correlate2d(patch - patch.mean(), kernel, "valid")
    x = (white - white.mean()) / white.std(ddof=1)
    maps = np.array([correlate2d(x, each, "valid") for each in w])
    found = mrf(torch.from_numpy(imstats.encode(mrf, patch))).item()
    assert found == pytest.approx(f_th(maps + b[:, None, None]).sum(), rel=1e-3)


def test_a_new_nonlinearity_needs_no_new_model_or_file_code(tmp_path, monkeypatch):
    monkeypatch.setattr(parts.Part, "kinds", dict(parts.Part.kinds))

    class Quadratic(parts.Part):
        kind = "quadratic"

        def __init__(self, gain):
            super().__init__()
            self.gain = torch.nn.Parameter(gain)

        def forward(self, y):
            return self.gain * y**2

    layers = Layered(
        Filters(torch.eye(3)), Pooling(torch.ones(1, 3)), Quadratic(torch.tensor([2.0]))
    )
    imstats.save_model(imstats.EnergyModel(layers, 3, sphere=True), tmp_path / "m.h5")
    assert imstats.load_model(tmp_path / "m.h5")(torch.tensor([[1.0, -1, 0]])) == 8


def test_a_model_of_nans_is_not_saved(model_file, tmp_path):
    model = imstats.load_model(model_file)
    model.density.filters.weight.data[0, 0] = torch.nan
    with pytest.raises(ImstatsError, match="NaN"):
        imstats.save_model(model, tmp_path / "m.h5")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "m.h5").write_text("old")
    with pytest.raises(KeyboardInterrupt), hdf5.writing(tmp_path / "m.h5", "model", {}):
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.attrs.modify("format_version", 99), "format version 99"),
        (lambda file: file.attrs.pop("format"), "not a model file"),
        (lambda file: file.pop("parts"), "damaged"),
        (lambda file: file.update(link=h5py.ExternalLink("other.h5", "/")), "links"),
        (lambda file: file.create_dataset("raw", (4,), "u1", external="other.bin"), "links"),
    ],
)
def test_a_file_that_is_not_a_model_of_ours_is_named(model_file, tmp_path, spoil, cause):
    path = shutil.copy(model_file, tmp_path)
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(ImstatsError, match=cause):
        imstats.load_model(path)
