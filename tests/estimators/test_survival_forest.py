import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.model_selection import cross_val_score

from gpuforest import RandomSurvivalForest, inspection
from gpuforest._arrays.backend import to_host
from tests.estimators.family import build
from tests.estimators.studies import lifetimes, survival_target
from tests.trees import assert_same_forest

X, y, _ = lifetimes(200)
TIED = survival_target(y.event, y.time.round(1))
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y))


def fit(X=X, y=y, weights=None, groups=None, **settings):
    return build(RandomSurvivalForest, **settings).fit(X, y, weights, groups)


def harrells_c(y, risks):
    agreements = [
        (np.sign(risks[first] - risks[second]) + 1) / 2
        for first, second in itertools.permutations(range(len(y)), 2)
        if y.event[first] and (y.time[first], 0) < (y.time[second], int(not y.event[second]))
    ]
    return np.mean(agreements)


@pytest.mark.parametrize("weights", [None, WEIGHTS / 3])
def test_one_seed_gives_one_forest(backend, weights):
    model = build(RandomSurvivalForest, backend).fit(backend.array(X), y, weights)
    expected = fit(weights=weights)
    assert_same_forest(model, expected)
    curves = to_host(model.predict_survival_function(backend.array(X)))
    np.testing.assert_array_equal(curves, expected.predict_survival_function(X))


@pytest.mark.parametrize("weights", [np.ones(len(y), int), WEIGHTS])
def test_a_single_leaf_gives_the_kaplan_meier_and_nelson_aalen_curves(weights):
    model = fit(y=TIED, weights=weights, min_samples_leaf=200, bootstrap=False, max_samples=None)
    rows, times = TIED.repeat(weights), model.unique_times_
    sample = stats.CensoredData(rows.time[rows.event], right=rows.time[~rows.event])
    survival = stats.ecdf(sample).sf.evaluate(times)
    np.testing.assert_allclose(model.predict_survival_function(X[:1])[0], survival, atol=1e-6)
    steps = [(rows.event & (rows.time == t)).sum() / (rows.time >= t).sum() for t in times]
    hazard = model.predict_cumulative_hazard_function(X[:1])[0]
    np.testing.assert_allclose(hazard, np.cumsum(steps), 1e-5)
    np.testing.assert_allclose(model.predict(X[:1]), hazard[model.is_event_time_].sum(), 1e-5)


def test_curves_are_steps_that_can_be_read_at_any_times():
    model = fit()
    whole, known = model.predict_survival_function(X), model.unique_times_
    assert (np.diff(whole) <= 0).all()
    times = [np.inf, known[7], 0, (known[7] + known[8]) / 2]
    expected = np.column_stack([whole[:, -1], whole[:, 7], np.ones(len(X)), whole[:, 7]])
    np.testing.assert_array_equal(model.predict_survival_function(X, times), expected)
    np.testing.assert_array_equal(model.predict_survival_function(X[5:6]), whole[5:6])


def test_curves_approach_the_truth():
    rows, target, hazard = lifetimes(3000)
    times, model = np.array([0.2, 0.5, 1.0]), fit(rows[500:], target[500:], n_estimators=50)
    curves = model.predict_survival_function(rows[:500], times)
    assert np.abs(curves - np.exp(-hazard[:500, None] * times)).mean() < 0.04


def test_hazards_that_cross_are_told_apart():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(2000, 6))
    time = rng.weibull(np.where(rows[:, 0] < 0.5, 0.5, 4.0))
    model = fit(rows, survival_target(np.ones(2000), time), n_estimators=50)
    curves = model.predict_survival_function([[0.2] + [0.5] * 5, [0.8] + [0.5] * 5], [0.5, 1.5])
    np.testing.assert_allclose(curves, [[0.49, 0.29], [0.94, 0.01]], atol=0.08)


def test_the_scores_are_harrells_c():
    model = fit(y=TIED, n_estimators=30, oob_score=True)
    assert model.score(X, TIED) == pytest.approx(harrells_c(TIED, model.predict(X)))
    assert model.oob_score_ == pytest.approx(harrells_c(TIED, model.oob_prediction_))
    assert 0.65 < model.oob_score_ < model.score(X, TIED)
    assert "Harrell's C" in str(model.summary())
    repeated = model.score(X.repeat(WEIGHTS, axis=0), TIED.repeat(WEIGHTS))
    assert model.score(X, TIED, WEIGHTS) == pytest.approx(repeated)


def test_groups_keep_the_out_of_bag_score_honest():
    target = lifetimes(100)[1]
    noise, target = np.random.default_rng(1).random((100, 3)).repeat(10, axis=0), target.repeat(10)
    settings = {"n_estimators": 40, "oob_score": True}
    assert fit(noise, target, **settings).oob_score_ > 0.7
    assert fit(noise, target, groups=np.arange(1000) // 10, **settings).oob_score_ < 0.57


@pytest.mark.parametrize(
    "target",
    [
        pd.DataFrame({"died": y.event, "days": y.time}),
        pd.DataFrame({"days": y.time, "status": y.event.astype(int)}),
        pd.DataFrame({"died": pd.array(y.event, "boolean"), "days": pd.array(y.time, "Float64")}),
        pl.DataFrame({"died": y.event, "days": y.time}),
        np.rec.fromarrays([y.time, y.event], names=["T", "E"]),
        np.column_stack([y.event, y.time]),
        y.tolist(),
        survival_target(y.event, np.exp(y.time)),
    ],
)
def test_any_form_of_the_target_gives_the_same_forest(target):
    assert_same_forest(fit(y=target), fit())


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (survival_target(y.event, y.time - 1), "negative time"),
        (survival_target(0 * y.event, y.time), "no events"),
        (survival_target(y.event, np.where(y.event, y.time, np.nan)), "NaN|missing"),
        (np.column_stack([y.event + 1, y.time]), "Neither column holds only 0 and 1"),
        (pd.DataFrame({"died": y.event, "stay": pd.to_timedelta(y.time, "D")}), "as a number"),
        (pd.DataFrame({"state": np.where(y.event, "dead", "alive"), "t": y.time}), "True or 1"),
        (y.time, "two columns"),
        (y[:50], "200"),
    ],
)
def test_a_bad_target_is_refused_with_the_cause(target, cause):
    with pytest.raises(ValueError, match=cause):
        fit(y=target)


@pytest.mark.parametrize("times", [[-1], [np.nan], ["1"], [[1, 2]]])
def test_bad_times_are_refused(times):
    with pytest.raises(ValueError, match="times must"):
        fit().predict_survival_function(X, times)


def test_a_warm_start_and_sparse_rows_give_the_same_curves():
    expected = fit().predict_survival_function(X)
    model = fit(n_estimators=2, warm_start=True)
    model.predict_survival_function(X)
    model.set_params(n_estimators=4).fit(X, y)
    np.testing.assert_array_equal(model.predict_survival_function(X), expected)
    rows = sparse.csr_array(X)
    np.testing.assert_array_equal(fit(rows).predict_survival_function(rows), expected)


def test_it_can_be_cross_validated():
    assert cross_val_score(build(RandomSurvivalForest), X, y, cv=2).min() > 0.6


def test_shap_values_add_up_to_the_risk():
    model = fit()
    found = inspection.shap_values(model, X)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X))
    assert np.abs(found.values).mean(axis=0).argmax() == 0


@pytest.mark.parametrize("analysis", [inspection.oob_curve, inspection.tree_correlation])
def test_an_analysis_of_squared_errors_is_refused(analysis):
    with pytest.raises(TypeError, match="does not predict y"):
        analysis(fit(), X, y)


def test_permutation_importance_is_the_decrease_in_harrells_c():
    rows, target, _ = lifetimes(600)
    model = fit(rows, target, n_estimators=30, oob_score=True)
    found = inspection.oob_permutation_importance(model, rows, target)
    assert found.measure == "Decrease in Harrell's C"
    np.testing.assert_allclose(found.importances_mean, [model.oob_score_ - 0.5, 0, 0, 0], atol=0.02)
    with pytest.raises(ValueError, match="not the target"):
        inspection.oob_permutation_importance(model, rows, target[::-1])
