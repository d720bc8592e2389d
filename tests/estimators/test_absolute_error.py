"""`criterion="absolute_error"`."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_friedman1

import gpuforest
from gpuforest import DecisionTreeRegressor, RandomForestRegressor
from tests.cases import column, plain_table
from tests.estimators.family import build
from tests.trees import assert_same_forest

X, y, _ = plain_table(150)
WEIGHTS = np.random.default_rng(0).integers(1, 5, len(y))


def fit(kind, X=X, y=y, weights=None, **settings):
    return build(kind, criterion="absolute_error", **settings).fit(X, y, weights)


@pytest.mark.parametrize("weights", [None, WEIGHTS / 7])
@pytest.mark.parametrize("target", [y, np.column_stack([y, X[:, 2]])])
def test_one_seed_gives_one_forest(backend, target, weights):
    model = backend.regressor(3, criterion="absolute_error", min_samples_leaf=3)
    expected = fit(RandomForestRegressor, X, target, weights, n_estimators=3, min_samples_leaf=3)
    assert_same_forest(backend.fit(model, X, target, weights), expected)


@pytest.mark.parametrize("weights", [np.ones(len(y), int), WEIGHTS])
def test_a_leaf_predicts_its_weighted_median(weights):
    model = fit(DecisionTreeRegressor, weights=weights, max_depth=3)
    leaves = model.apply(X)
    medians = [np.median(y[leaves == leaf].repeat(weights[leaves == leaf])) for leaf in leaves]
    np.testing.assert_allclose(model.predict(X), medians, 1e-15)


def test_every_node_has_its_mean_absolute_error_as_impurity():
    model = fit(DecisionTreeRegressor, y=1000 * y, max_depth=4)
    rows = model.decision_path(X).toarray().T.astype(bool)
    errors = [np.abs(y[own] - np.median(y[own])).mean() * 1000 for own in rows]
    np.testing.assert_allclose(model.tree_.impurity, errors, 1e-7, 1e-7)


def test_an_outlier_moves_neither_the_split_nor_the_leaves():
    target = np.repeat([0.0, 1.0], 20)
    target[3] = 1e9
    model = fit(DecisionTreeRegressor, column(range(40)), target, max_depth=1)
    assert model.tree_.threshold[0] == 19.5
    assert model.predict([[3], [30]]).tolist() == [0.0, 1.0]


def test_a_full_tree_fits_every_row():
    np.testing.assert_array_equal(fit(DecisionTreeRegressor).predict(X), y)
    both = np.column_stack([y.round(), -y.round()])
    np.testing.assert_array_equal(fit(DecisionTreeRegressor, y=both).predict(X), both)


@pytest.mark.parametrize("setting", ["min_impurity_decrease", "ccp_alpha"])
@pytest.mark.parametrize(("least", "n_leaves"), [(49.9, 2), (50.1, 1)])
def test_a_least_decrease_is_in_the_targets_units(setting, least, n_leaves):
    model = fit(DecisionTreeRegressor, column(range(4)), [0, 0, 100, 100], **{setting: least})
    assert model.get_n_leaves() == n_leaves


def test_a_monotonic_constraint_holds():
    model = fit(RandomForestRegressor, monotonic_cst=[1, 1, 0, 0])
    for step in np.eye(4)[:2]:
        assert (model.predict(X + step) >= model.predict(X)).all()
    assert model.score(X, y) > 0.5


def test_a_quantile_forest_keeps_its_targets():
    model = fit(gpuforest.RandomForestQuantileRegressor, min_samples_leaf=10)
    low, high = model.predict(X, quantiles=[0.1, 0.9]).T
    assert 0.75 < np.mean((low <= y) & (y <= high)) < 1


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_as_accurate_as_scikit_learns_exact_search(noise):
    rows, target = make_friedman1(9000, 8, random_state=0)
    noisy = target[:3000] + noise * np.random.default_rng(0).standard_t(2, 3000)
    settings = {"criterion": "absolute_error", "random_state": 0}
    ours, theirs = (
        np.abs(kind(20, **settings).fit(rows[:3000], noisy).predict(rows) - target)[3000:]
        for kind in (RandomForestRegressor, ensemble.RandomForestRegressor)
    )
    assert ours.mean() < theirs.mean()
