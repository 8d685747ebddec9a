"""Preprocessing and both file formats, on images, settings and models drawn from a seed."""

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from images import texture

import imstats
from imstats.models import parts
from imstats.models.spline import Spline

seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@st.composite
def patch_settings(draw):
    size, colour = draw(st.integers(3, 7)), draw(st.booleans())
    return imstats.PatchSettings(
        size=size,
        dim=draw(st.integers(3, size**2 * (3 if colour else 1) - 1)),
        count=draw(st.integers(300, 900)),
        intensity=draw(st.sampled_from(["log", "none"])),
        gamma=draw(st.sampled_from([1, 2.2])),
        downsample=draw(st.integers(1, 2)),
        variance_cut=draw(st.floats(0, 0.5)),
        sphere=draw(st.booleans()),
        split=draw(st.sampled_from(["regions", "images"])),
        seed=draw(seeds),
        colour=colour,
    )


def prepared(rgba, chosen):
    """The image steps as docs/images.md words them."""
    x, k = np.where(rgba[..., 3:], rgba[..., :3], np.nan), chosen.downsample
    x = (x if chosen.colour else x @ [[0.2126], [0.7152], [0.0722]]) ** chosen.gamma
    height, width = len(x) // k, x.shape[1] // k
    x = x[: k * height, : k * width].reshape(height, k, width, k, -1).mean(axis=(1, 3))
    x = np.log(x) if chosen.intensity == "log" else x
    return (x - np.nanmean(x)) / np.nanstd(x)


@given(patch_settings(), st.integers(80, 110), st.integers(120, 150), st.integers(0, 30))
def test_a_patch_file_holds_the_pixels_at_its_positions(folder, chosen, height, width, hole):
    images = np.stack([texture([chosen.seed, i], (height, width)) for i in range(12)], axis=-1)
    images = np.stack(np.split(images, 3, axis=-1))
    images[0, 10 : 10 + hole, 5 : 5 + 3 * hole, 3] = 0
    np.save(folder / "images.npy", images)
    imstats.make_patches(folder / "images.npy", folder / "p.h5", chosen)
    patches, size = imstats.load_patches(folder / "p.h5"), chosen.size
    with h5py.File(folder / "p.h5") as file:
        places = np.concatenate([file["positions/train"], file["positions/validation"]])
    assert len(np.unique(places, axis=0)) == chosen.count + len(patches.validation)
    assert all(patches.settings[k] == v for k, v in vars(chosen).items() if v is not None)

    images = [prepared(image, chosen) for image in images]
    pixels = np.array([images[i][r : r + size, c : c + size] for i, r, c in places])
    assert pixels.var(axis=(1, 2)).mean(axis=1).min() > 0.999 * patches.preprocessing.min_variance
    pixels = (pixels - pixels.mean(axis=(1, 2, 3), keepdims=True)).reshape(len(places), -1)
    whiten = patches.preprocessing.whiten
    x = (pixels - pixels[: chosen.count].mean(axis=0)) @ whiten.whitening.T
    np.testing.assert_allclose(np.cov(x[: chosen.count].T, ddof=0), np.eye(chosen.dim), atol=0.01)
    if chosen.sphere:
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, ddof=1, keepdims=True)
    np.testing.assert_allclose(np.concatenate([patches.train, patches.validation]), x, atol=0.01)


names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


@given(seeds, names, st.integers(1, 9), st.integers(1, 9), st.integers(0, 2), st.booleans())
def test_a_model_file_gives_back_any_model(folder, seed, name, filters, units, kind, top):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    nonlinearity = [
        parts.Threshold(normal(units)),
        Spline(normal(4 + seed % 9), (0, 5)),
        parts.Ramps(*normal(3, units)),
    ][kind]
    third = parts.Top(normal(units), normal(2, units), normal(3, 2), *normal(2, 3)) if top else None
    first, pooling = parts.Filters(normal(filters, 5)), parts.Pooling(normal(units, filters).abs())
    layers = parts.Layered(first, pooling, nonlinearity, third)
    model = imstats.EnergyModel(layers, 5, sphere=True, name=name)
    model.c.data, x = normal(), normal(7, 5)
    model.history = {"step": np.arange(units), "settings": {"note": name, "seed": seed}}
    imstats.save_model(model, folder / "m.h5")
    loaded = imstats.load_model(folder / "m.h5")
    assert loaded.name == name
    assert torch.equal(loaded.log_prob(x), model.log_prob(x))
    np.testing.assert_equal(loaded.history, model.history)


@settings(max_examples=25)
@given(st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_named_as_such(folder, model_file, other_patch_file, share):
    for path, load in (model_file, imstats.load_model), (other_patch_file, imstats.load_patches):
        content = path.read_bytes()
        kept = int(share * len(content))
        (folder / "cut.h5").write_bytes(content[:kept])
        with pytest.raises(imstats.ImstatsError, match="truncated" if kept > 96 else "cut.h5"):
            load(folder / "cut.h5")
