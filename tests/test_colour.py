import numpy as np
import pytest
from images import SMALL, texture
from PIL import Image

import imstats
from imstats.analysis.colour import KINDS, principal_colours
from imstats.data.steps import Scramble
from imstats.plots.tiles import mosaic

OPPONENTS = {"light–dark": [1, 1, 1], "red–green": [1, -1, 0], "blue–yellow": [-1, -1, 2]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_colour_and_pattern_are_found(kind):
    pattern, colour = texture(0)[:9, :9] - 128.0, np.array(OPPONENTS[kind])
    found = principal_colours(pattern[None, ..., None] * colour)
    assert KINDS[found.kind[0]] == kind
    assert found.purity[0] == pytest.approx(1)
    np.testing.assert_allclose(found.pattern[0], pattern * np.linalg.norm(colour), atol=1e-9)


def test_a_mosaic_keeps_each_pixels_channels_together():
    images = np.random.default_rng(0).uniform(-1, 1, (3, 4, 4, 3))
    np.testing.assert_allclose(mosaic(images, 2)[5:, :4], images[2] / np.abs(images[2]).max())


def test_scrambling_keeps_the_correlations_between_channels():
    image = np.dstack([texture(0), texture(0) / 2 + texture(1) / 2, texture(2)]).astype("f4")
    scrambled = Scramble(0)(image)
    before, after = (np.cov(x.reshape(-1, 3).T) for x in (image, scrambled))
    np.testing.assert_allclose(after, before, atol=0.1)
    assert abs(np.corrcoef(image.ravel(), scrambled.ravel())[0, 1]) < 0.2


def test_grey_images_and_patches_of_one_colour_are_not_used(tmp_path):
    image = np.dstack([texture(seed, (200, 200)) for seed in range(3)])
    image[:150] = (0, 80, 255)
    Image.fromarray(image).save(tmp_path / "sky.png")
    Image.fromarray(texture(0)).convert("RGB").save(tmp_path / "grey.png")
    settings = imstats.PatchSettings(**SMALL, colour=True, variance_cut=0)
    report = imstats.make_patches(tmp_path, tmp_path / "p.h5", settings)
    assert report["passed over"].startswith("images without colour: 1")
    assert imstats.load_patches(tmp_path / "p.h5").validation_positions[:, 1].min() >= 150 - 7
    with pytest.raises(imstats.ImstatsError, match="only images without colour"):
        imstats.make_patches(tmp_path / "grey.png", tmp_path / "p.h5", settings)


def test_photographs_give_opponent_filters_that_are_drawn_and_applied(tmp_path, device):
    settings = imstats.PatchSettings(size=6, dim=40, count=30_000, colour=True)
    imstats.make_patches([], tmp_path / "p.h5", settings)
    patches = imstats.load_patches(tmp_path / "p.h5")
    imstats.train_model(
        "two-layer", patches, steps=300, device=str(device), output=tmp_path / "m.h5"
    )
    model = imstats.load_model(tmp_path / "m.h5")
    counts = np.bincount(imstats.filter_colours(model).kind, minlength=3)
    assert counts[0] > counts[1:].max() >= counts[1:].min() > 0

    x = patches.validation[:5]
    assert imstats.decode(model, x).shape == (5, 6, 6, 3)
    np.testing.assert_allclose(imstats.encode(model, imstats.decode(model, x)), x, atol=1e-3)
    image = np.dstack([texture(seed) for seed in range(3)])
    patch = model.preprocessing.prepare(image.astype("f4"))[20:26, 30:36]
    expected = imstats.responses(model, imstats.encode(model, patch)).log_density[0]
    assert imstats.scan_image(model, image).log_density[22, 32] == pytest.approx(expected, 1e-3)

    names = {path.name for path in imstats.save_figures({"m": model}, tmp_path / "f", patches)}
    assert {"m-colour.png", "m-colour.csv", "m-tuning.png", "patches.png"} <= names
