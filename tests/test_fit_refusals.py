import numpy as np
import pytest
import torch
from formulas import Formula, laplace
from torch import distributions, nn

import imstats

DATA = np.random.default_rng(0).normal(size=(3000, 2))


def squares(p, x):
    return -(p.a * x * x).sum(dim=1)


def model(formula=squares):
    return Formula(formula, a=[1, 1])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (
            lambda p, x: squares(p, x)[:, None],
            r"of shape \(101,\), but it returned shape \(101, 1\)",
        ),
        (lambda p, x: squares(p, x).mean(), r"returned shape \(\)"),
        (lambda p, x: -(p.a * x * x).sum(dim=0), r"returned shape \(2,\)"),
        (lambda p, x: (squares(p, x), x), "returned tuple"),
        (lambda p, x: x @ torch.ones(3, 1), r"fails on data of shape \(101, 2\)"),
        (lambda p, x: (p.a * x).log().sum(dim=1), "NaN or .inf for .* data points"),
        (lambda p, x: squares(p, x) + (x[:, 0] > 0).log(), "-inf for .* data points"),
        (lambda p, x: squares(p, x).detach(), "no gradient"),
        (lambda p, x: -(x * x).sum(dim=1), "no gradient"),
        (lambda p, x: -((p.a - 1) ** 2 * x * x).sum(dim=1), "gradient is 0"),
        (lambda p, x: -((p.a - 1).sqrt() * x * x).sum(dim=1), "gradient is NaN or infinite"),
        (lambda p, x: squares(p, x - x.mean(dim=0)), "depends on the other points"),
        (lambda p, x: squares(p, x + torch.randn_like(x)), "is random"),
    ],
)
def test_a_broken_model_is_refused_with_the_cause(formula, cause):
    with pytest.raises(imstats.ImstatsError, match=cause):
        imstats.fit(model(formula), DATA)


@pytest.mark.parametrize("method", [imstats.NCE(), imstats.ContrastiveDivergence()])
def test_nan_at_one_datum_is_found(method):
    rare = model(lambda p, x: squares(p, x) + (DATA[:, 0].max() - 1e-9 - x[:, 0]).log())
    with pytest.raises(imstats.ImstatsError, match=r"NaN or .inf for 1 of the 3,000 data"):
        imstats.fit(rare, DATA, method=method)


def test_noise_outside_the_models_support_is_named():
    with pytest.raises(imstats.ImstatsError, match=r"noise points tried; return -inf outside"):
        imstats.fit(model(lambda p, x: (p.a * x.log() - x).sum(dim=1)), np.abs(DATA))


def test_dropout_is_switched_off():
    module = nn.Sequential(nn.Dropout(0.5), model())
    assert imstats.fit(module, DATA).c == imstats.fit(model(), DATA).c
    assert module.training


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.where(DATA > 3, np.nan, DATA), "NaN or infinite"),
        (torch.tensor(DATA) / 0, "NaN or infinite"),
        (np.ma.masked_greater(DATA, 3), "masked"),
        (DATA * 1j, "real numbers"),
        (DATA.astype(str), "real numbers"),
        ([[1, 2], [3]], "rows of one length"),
        (DATA[:1], "at least 2 points"),
        (DATA[:0], "empty"),
        (DATA * [1, 0], "constant or follows from the others"),
        (DATA[:, :1] * [1, 0.3], "constant or follows from the others"),
        (DATA.T, "fails on data of shape"),
    ],
)
def test_bad_data_are_refused(data, cause):
    with pytest.raises(imstats.ImstatsError, match=cause):
        imstats.fit(model(), data)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"nu": 0}, "nu must be above 0"),
        ({"nu": np.nan}, "nu must be above 0"),
        ({"seed": -1}, "seed"),
        ({"method": "nce"}, "must be an estimator"),
        ({"solver": "adam"}, "solver must be"),
        ({"dtype": torch.float16}, "dtype must be"),
        ({"noise": DATA}, "noise must be"),
        ({"noise": imstats.SphereNoise(3)}, "3 dimensions and the data have 2"),
        ({"noise": imstats.SphereNoise(2)}, "do not lie on the sphere"),
        ({"noise": distributions.Normal(torch.zeros(3), 1)}, r"points of shape \(3,\)"),
        ({"noise": distributions.Uniform(-1, 1)}, "must cover the data"),
        ({"noise": distributions.Uniform(-1, 1, validate_args=False)}, "must cover the data"),
        ({"noise": distributions.Categorical(torch.ones(3))}, "whole numbers"),
        ({"method": imstats.MaximumLikelihood()}, "needs a method log_z"),
        ({"method": imstats.ScoreMatching(), "errors": True}, "for NCE only"),
        ({"method": imstats.ScoreMatching(), "noise": imstats.SphereNoise(2)}, "data in Rⁿ"),
        ({"starts": {"b": [[1, 1]]}}, "the module learns"),
        ({"starts": {"a": [1, 1]}}, r"must have shape \(1, 2\)"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(imstats.ImstatsError, match=cause):
        imstats.fit(model(), DATA, **settings)


def test_other_mistakes_are_refused():
    with pytest.raises(imstats.ImstatsError, match=r"instance of torch.nn.Module"):
        imstats.fit(squares, DATA)
    with pytest.raises(imstats.ImstatsError, match="dataset 1 has shape"):
        imstats.fit_many(model(), [DATA, DATA[1:]])
    with pytest.raises(imstats.ImstatsError, match="no datasets"):
        imstats.fit_many(model(), [])
    with pytest.raises(imstats.ImstatsError, match="smooth its kinks"):
        imstats.fit(laplace(), DATA[:, 0], method=imstats.ScoreMatching())
