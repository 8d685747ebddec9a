import numpy as np
import pytest
import torch
from planted import asymptotic_covariance, ica
from simulations import __main__ as simulations
from simulations import experiments, planted, store, theory

import imstats

POINTS = 400_000


@pytest.mark.parametrize("nu", [0.1, 1, 100])
def test_the_theory_by_symmetry_is_theorem_3_by_quadrature(nu):
    unmixing = torch.tensor([[1.0, 0.6], [-0.2, 0.7]])
    noise = imstats.GaussianNoise(torch.zeros(2), (unmixing.T @ unmixing).inverse())
    exact = (
        asymptotic_covariance(imstats.EnergyModel(ica(unmixing), 2), noise, nu)[0]
        .diagonal()
        .numpy()
    )
    ours = theory.nce_variances(2, [nu], POINTS)
    # Means of squared Laplacians have a relative error of √(5 / points), which inverting triples.
    tolerance = 4 * 3 * (5 / POINTS) ** 0.5
    assert ours["matrix"][0] * unmixing.square().sum().item() / 2 == pytest.approx(
        exact[1:].sum(), tolerance
    )
    assert ours["c"][0] == pytest.approx(exact[0], tolerance)


def test_with_endless_noise_the_theory_is_the_mles():
    variances = theory.nce_variances(4, [1e12], POINTS)
    for key in "matrix", "normalised":
        assert variances[key][0] == pytest.approx(theory.mle_variance(4), 12 * (5 / POINTS) ** 0.5)


@pytest.mark.parametrize("kind", [planted.Laplacian, planted.Logistic])
def test_planted_problems_are_what_they_claim(kind):
    count = 50_000
    truth = planted.ica_problems(range(3), count, 4, kind)
    assert (np.linalg.cond(truth.matrices) < 10).all()
    sources = truth.data.numpy() @ truth.matrices.mT
    np.testing.assert_allclose(
        sources.mT @ sources / count - np.eye(4), 0, atol=4 * (5 / count) ** 0.5
    )
    shuffled = truth.matrices[0][[2, 0, 3, 1]] * [[1], [-1], [-1], [1]]
    assert planted.unmixing_error(shuffled + 0.01, truth.matrices[0]) == pytest.approx(16e-4)


def test_simulated_ica_meets_its_theory():
    problems, count = 100, 16_000
    cell = experiments.ica_cell(range(problems), count, 1)
    scaled = count * cell["error"] / cell["row_square"]
    assert cell["converged"].all()
    predicted = theory.nce_variances(4, [1], POINTS)["matrix"][0]
    assert scaled.mean() == pytest.approx(predicted, abs=4 * scaled.std() / problems**0.5)


def test_a_store_resumes_only_what_the_same_code_made(tmp_path):
    path, asked = tmp_path / "results.h5", []

    def squares(rows):
        asked.append(rows)
        return {"square": np.square(rows)}

    for code, problems in ("a", 3), ("a", 6), ("a", 2), ("b", 2):
        results = store.Store(path, code)
        cell = results.cell("ν = 1", problems, squares, block=2)
        assert cell["square"].tolist() == [i * i for i in range(problems)]
        results.save()
    assert asked == [range(2), range(2, 3), range(3, 5), range(5, 6), range(2)]


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_draws_every_figure(tmp_path, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    arguments = tmp_path / "results.h5", tmp_path / "figures", "tiny"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(experiments, "coverage", interrupt)
        simulations.main(*arguments)
    assert "Gaussian, MLE" in capsys.readouterr().err
    simulations.main(*arguments)
    assert {line.split(",")[0] for line in capsys.readouterr().err.splitlines()} == {
        "coverage",
        "race",
    }
    assert sorted(path.name[:4] for path in tmp_path.glob("figures/*.png")) == [
        f"fig{n}" for n in range(1, 9)
    ]
    assert "95% interval" in (tmp_path / "figures" / "tables.txt").read_text(encoding="utf-8")
