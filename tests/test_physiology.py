import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from images import texture
from scipy import stats

import imstats
from imstats.analysis.gabors import gabor_images
from imstats.analysis.gratings import FREQUENCIES, grating_tuning
from imstats.analysis.pooling import live_units
from imstats.data.steps import Scramble


def gabor(degrees, frequency, phase, x=12, y=12, across=3, along=4):
    rows, columns = np.indices((25, 25))
    turned = ((columns - x) - 1j * (rows - y)) * np.exp(-1j * np.radians(degrees))  # y up
    envelope = np.exp(-((turned.real / along) ** 2 + (turned.imag / across) ** 2) / 2)
    return envelope * np.cos(-2 * np.pi * frequency * turned.imag + np.radians(phase))


@given(
    st.floats(2, 178),
    st.floats(0.12, 0.35),
    st.floats(-178, 178),
    st.floats(4, 20),
    st.floats(4, 20),
)
def test_a_planted_gabor_is_recovered(degrees, frequency, phase, x, y):
    image = 1e-3 * gabor(degrees, frequency, phase, x, y)[None]
    fit = imstats.fit_gabors(image)
    found = np.ravel(fit[:7])
    assert found == pytest.approx([x, y, degrees, frequency, phase, 3, 4], rel=1e-3, abs=0.01)
    assert fit.r_squared == pytest.approx(1)
    np.testing.assert_allclose(gabor_images(fit, (25, 25)), image, atol=1e-7)


def test_bandwidths_are_those_of_the_spectrum():
    image = gabor(90, 0.25, 0, across=2.5, along=3)
    fit, spectrum = imstats.fit_gabors(image[None]), np.abs(np.fft.rfft2(image, (2000, 2000)))
    high = spectrum > spectrum.max() / 2
    lowest, highest = np.flatnonzero(high[0])[[0, -1]]
    assert fit.bandwidth == pytest.approx(np.log2(highest / lowest), abs=0.01)
    half_angle = np.degrees(np.arctan(high[:, 500].sum() / 2 / 500))
    assert fit.orientation_bandwidth == pytest.approx(2 * half_angle, abs=0.3)


def test_noise_gratings_and_blanks_are_not_localised_gabors():
    noise = np.random.default_rng(0).normal(size=(25, 25))
    images = np.array([gabor(30, 0.2, 0), gabor(30, 0.2, 0, across=99, along=99), noise, 0 * noise])
    fits = imstats.fit_gabors(images)
    assert (fits.r_squared > 0.7).tolist() == [True, True, False, False]
    assert fits.localised(25).tolist() == [True, False, False, False]


def test_one_filter_is_modulated_and_a_quadrature_pair_is_not():
    frequency = FREQUENCIES[32]
    filters = np.array(
        [gabor(30, frequency, 0), gabor(30, frequency, 90), gabor(120, frequency, 0)]
    )
    tuning = grating_tuning(filters, np.array([[2.0, 0, 0], [1, 1, 0], [3, 1, 0], [0, 0, 1]]))
    assert tuning.modulation == pytest.approx([1, 0, (3 - 1) / (3 + 1), 1], abs=1e-3)
    assert tuning.orientation.tolist() == [30, 30, 30, 120]
    assert (tuning.frequency == frequency).all()
    assert grating_tuning(filters, np.array([[1.0, 0, 1]])).circular_variance > 0.95


def test_tuning_is_what_the_model_does_with_a_drifting_grating(two_layer):
    tuning, layers, whiten = (
        imstats.unit_tuning(two_layer),
        two_layer.density,
        two_layer.preprocessing.whiten,
    )
    angle, (rows, columns) = np.radians(tuning.orientation[5]), np.indices((10, 10)).reshape(2, -1)
    cycles = tuning.frequency[5] * (columns * np.sin(angle) + rows * np.cos(angle))
    x = np.cos(2 * np.pi * (cycles + np.arange(16)[:, None] / 16)) @ whiten.whitening.T
    s = (x - x.mean(axis=1, keepdims=True)) @ layers.filters.weight.detach().numpy().T
    harmonics = np.abs(np.fft.rfft(s**2 @ layers.pooling.weight[5].detach().numpy()))
    assert tuning.modulation[5] == pytest.approx(2 * harmonics[2] / harmonics[0], abs=1e-4)


def test_units_that_together_hold_a_thousandth_are_dead():
    assert live_units(np.array([[0.0007], [0.5], [0.0002], [0.0008], [0.4983]])).tolist() == [
        1,
        3,
        4,
    ]


@given(st.integers(0, 99), st.integers(30, 41), st.integers(30, 41))
def test_scrambling_keeps_the_amplitudes_and_nothing_else(seed, height, width):
    image = texture(seed, (height, width)).astype(np.float32) - 128
    scrambled = Scramble(seed)(image)
    amplitudes = np.abs(np.fft.fft2([image, scrambled]))
    np.testing.assert_allclose(*amplitudes, atol=1e-5 * amplitudes.max())
    assert np.array_equal(scrambled, Scramble(seed)(image))
    assert not np.allclose(scrambled, Scramble(seed + 1)(image), atol=1)


@pytest.mark.slow
def test_gabors_come_from_photographs_and_not_from_their_spectrum(tmp_path, device):
    def localised(scramble):
        settings = imstats.PatchSettings(size=16, dim=64, count=60_000, scramble=scramble)
        assert ("scramble" in imstats.make_patches([], tmp_path / "p.h5", settings)) == scramble
        patches = imstats.load_patches(tmp_path / "p.h5")
        options = {"steps": 1200, "random_start": True, "device": str(device)}
        model = imstats.train_model("two-layer", patches, **options).model
        return imstats.fit_gabors(imstats.pixel_filters(model)).localised(16).sum()

    found = np.array([localised(False), localised(True)])
    assert stats.fisher_exact([found, 64 - found], "greater").pvalue < 1e-4
