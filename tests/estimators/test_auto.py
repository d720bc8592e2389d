import numpy as np
import pytest

import gpuforest
from gpuforest._analysis.stopping import trees_needed
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets
from gpuforest.inspection import oob_curve
from tests.backends import CPU
from tests.cases import plain_table
from tests.trees import assert_same_forest


def test_it_is_the_same_forest_as_asking_for_that_count(backend):
    X, y, _ = plain_table(60, 2)
    weights = np.arange(60.0) % 4
    model = backend.fit(backend.regressor("auto", max_depth=1), X, y + 9 * X[::-1, 0], weights)
    assert model.n_estimators == "auto"
    assert 100 < model.n_estimators_ == len(model.estimators_) < 2000
    for count in ("auto", model.n_estimators_):
        other = CPU.regressor(count, max_depth=1).fit(X, y + 9 * X[::-1, 0], weights)
        assert_same_forest(model, other)


@pytest.mark.parametrize(
    "settings", [{}, {"voting": "hard", "bootstrap": False, "max_samples": 0.5}]
)
def test_a_classifier_comes_close_to_the_loss_of_two_thousand_trees(settings):
    X, y, _ = plain_table(3000)
    y = y + np.random.default_rng(1).normal(size=3000) > 0
    model = CPU.classifier("auto", oob_score=True, **settings).fit(X[:500], y[:500])
    large = CPU.classifier(2000, **settings).fit(X[:500], y[:500])
    own, best = (np.mean((m.predict_proba(X)[:, 1] - y)[500:] ** 2) for m in (model, large))
    assert model.n_estimators_ < 1500
    assert own == pytest.approx(best, rel=0.015)
    curve = oob_curve(model, X[:500], y[:500])
    assert curve.error_rate[-1] == pytest.approx(1 - model.oob_score_)


@pytest.mark.parametrize(("variance", "expected"), [(0.5, 100), (1.9, 200), (6.0, 500)])
def test_with_many_rows_the_count_follows_from_the_trees_variance(variance, expected):
    """The limit's loss is 1, so 1 / T - 1 / 2000 must be a little under 1% / variance."""
    y, first, second = np.random.default_rng(0).normal(size=(3, 10**6, 1))
    first, second = (each * np.sqrt(variance / 25) for each in (first, second))
    evidence = first, (first + second) / 2, 100
    assert (
        trees_needed(*evidence, Targets(y[:, 0], None, 0), Sampler(len(y), 500_000, False))
        == expected
    )


def test_the_count_ignores_units_and_takes_several_outputs():
    X, y, _ = plain_table(200)
    Y = np.c_[y, X[:, 2]]
    models = [CPU.regressor("auto", max_depth=3).fit(X, Y * 2.0**power) for power in (0, 900)]
    assert 100 < models[0].n_estimators_ == models[1].n_estimators_ < 2000


def test_trees_that_all_agree_stop_at_once_and_a_single_row_stops_too():
    X, y, _ = plain_table()
    assert CPU.regressor("auto").fit(X, 0 * y + 0.1).n_estimators_ == 100
    assert CPU.regressor("auto").fit(X[:1], y[:1]).n_estimators_ == 2000


def test_a_warm_start_adds_only_what_is_missing():
    X, y, _ = plain_table(200)
    expected = CPU.regressor("auto", max_depth=2).fit(X, y)
    model = CPU.regressor(30, max_depth=2, warm_start=True).fit(X, y)
    for _ in range(2):
        assert_same_forest(model.set_params(n_estimators="auto").fit(X, y), expected)
    with pytest.raises(ValueError, match="'auto' needs the same rows"):
        model.fit(X, -y)


def test_it_needs_rows_that_are_out_of_bag():
    X, y, _ = plain_table()
    with pytest.raises(ValueError, match=r"bootstrap=True.*n_estimators='auto'"):
        gpuforest.ExtraTreesRegressor("auto").fit(X, y)
    with pytest.raises(ValueError, match="must be an int >= 1"):
        gpuforest.IsolationForest(n_estimators="auto").fit(X)
