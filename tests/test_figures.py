import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imstats
from imstats.analysis.pooling import orientation_spread, weights_needed
from imstats.analysis.receptive_fields import strokes
from imstats.plots.tiles import mosaic


@given(st.floats(0, np.pi), st.floats(0, 2 * np.pi), st.integers(10, 14), st.integers(10, 14))
def test_a_stroke_finds_a_planted_gabor(angle, phase, x, y):
    rows, columns = np.indices((25, 25))
    turned = ((columns - x) + 1j * (rows - y)) * np.exp(-1j * angle)
    gabor = np.exp(-(turned.real**2) / 32 - turned.imag**2 / 18) * np.cos(1.2 * turned.imag + phase)
    line = strokes(gabor[None])
    assert abs(np.sin(line.orientation[0] - angle)) < np.radians(1)
    assert line.centre[0] == pytest.approx([x, y], abs=0.5)
    assert line.length[0] == pytest.approx(np.sqrt(12) * 2, rel=0.05)  # σ = 4, halved by the power


def test_pooling_measures():
    pooling = np.array([[10.0, 0, 0, 0], [1, 1, 0, 0], [0, 1, 1, 8.5]])
    assert weights_needed(pooling).tolist() == [1, 2, 2]
    spread = orientation_spread(pooling, np.radians([175, 5, 0, 0]))
    assert spread[:2] == pytest.approx([0, 5], abs=0.05)


def test_photographs_give_sparse_pooling_of_like_orientations(two_layer):
    pooling = imstats.pooling_weights(two_layer)
    orientation = strokes(imstats.optimal_stimuli(two_layer)).orientation
    rng = np.random.default_rng(0)
    shuffled = [
        np.median(orientation_spread(rng.permuted(pooling, axis=1), orientation))
        for _ in range(999)
    ]
    assert np.median(orientation_spread(pooling, orientation)) < min(shuffled)  # p = 0.001
    assert np.median(weights_needed(pooling)) < 32 / 2


def test_pixel_filters_give_the_responses_and_stimuli_drive_their_own_filter(two_layer):
    filters, stimuli = (
        images(two_layer).reshape(32, -1)
        for images in (imstats.pixel_filters, imstats.optimal_stimuli)
    )
    preprocessing, weight = (
        two_layer.preprocessing,
        two_layer.density.filters.weight.detach().numpy(),
    )
    x = preprocessing.encode(stimuli + preprocessing.whiten.mean)
    highest = np.sqrt(31) * np.sqrt(32) * weight.std(axis=1)  # Cauchy-Schwarz on the sphere
    np.testing.assert_allclose((x * weight).sum(axis=1), highest, rtol=1e-4)
    cosines = [
        np.corrcoef(a, b)[0, 1] for a, b in zip(stimuli @ filters.T, x @ weight.T, strict=True)
    ]
    np.testing.assert_allclose(cosines, 1, atol=1e-4)


def test_a_mosaic_runs_row_by_row_with_gaps():
    tiles = mosaic(np.array([[[2.0, -1]], [[0, 0]], [[-5, 0]]]), columns=2)
    gap = np.nan
    np.testing.assert_equal(tiles, [[1, -0.5, gap, 0, 0], [gap] * 5, [-1, 0, gap, gap, gap]])


def test_figures_draw_the_model_and_keep_its_name_as_text(model_file):
    model = imstats.load_model(model_file)
    model.name = r"$\nonsense$"
    figures = imstats.plot_filters(model), imstats.plot_pooling(model), imstats.plot_learning(model)
    for figure in figures:
        figure.savefig(io.BytesIO())
    first = imstats.pixel_filters(model)[0]
    drawn = figures[0].axes[0].images[0].get_array()[:10, :10]
    np.testing.assert_allclose(drawn, first / np.abs(first).max())
    curve = figures[2].axes[0].lines[2].get_ydata()
    assert np.array_equal(curve, model.history["objective"]["validation"])
