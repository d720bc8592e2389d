"""Isolation forests."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

from gpuforest import IsolationForest
from gpuforest._training import sampled_tables
from tests.estimators.family import build
from tests.trees import assert_same_forest

rng = np.random.default_rng(0)
X = np.r_[rng.normal(size=(950, 5)), rng.uniform(-4, 4, (50, 5))]
is_outlier = np.arange(1000) >= 950


def usual_length(n):
    return 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n if n > 2 else n - 1


@pytest.mark.parametrize("settings", [{}, {"max_features": 2}, {"bootstrap": True}])
def test_scores_are_close_to_the_namesakes(settings):
    ours, theirs = (
        kind(n_estimators=200, random_state=0, **settings).fit(X).score_samples(X)
        for kind in (IsolationForest, ensemble.IsolationForest)
    )
    assert abs(ours - theirs).mean() < 0.012
    assert roc_auc_score(is_outlier, -ours) > roc_auc_score(is_outlier, -theirs) - 0.01


def test_a_score_follows_from_depths_and_leaf_sizes():
    model = build(IsolationForest, max_samples=100).fit(X)
    lengths = []
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert (len(set(rows)), tree.get_depth()) == (100, 7)
        sizes = np.bincount(tree.apply(X[rows]))[tree.apply(X)]
        lengths.append(np.diff(tree.decision_path(X).indptr) - 1.0 + [*map(usual_length, sizes)])
    np.testing.assert_allclose(model.predict_trees(X).T, lengths)
    expected = -(2 ** -(np.mean(lengths, axis=0) / usual_length(100)))
    np.testing.assert_allclose(model.score_samples(X), expected)
    np.testing.assert_allclose(model.decision_function(X), expected + 0.5)


def test_a_tree_keeps_to_its_own_columns(backend):
    settings = {"max_features": 0.4, "max_samples": 30, "contamination": 0.1}
    settings["categorical_features"], rows = [4], np.c_[X[:, :4], np.arange(1000) % 40]
    model = build(IsolationForest, backend, **settings).fit(backend.array(rows))
    for tree, columns in zip(model, model.estimators_features_, strict=True):
        assert len(columns) == 2
        assert set(tree.tree_.feature) == {-2, *columns}
    assert_same_forest(model, build(IsolationForest, **settings).fit(rows))
    assert 80 <= np.sum(backend.call(model.predict, rows) == -1) <= 100


@pytest.mark.parametrize("max_features", [1.0, 3])
def test_sparse_rows_give_the_same_trees(max_features):
    rows = np.where(abs(X) > 1, X, 0)
    model, other = (build(IsolationForest, max_features=max_features) for _ in range(2))
    assert_same_forest(model.fit(sparse.csr_array(rows)), other.fit(rows))


@pytest.mark.parametrize("max_features", [1.0, 2])
def test_no_tree_depends_on_the_rows_encoded_with_it(monkeypatch, max_features):
    rows = rng.normal(size=(70_000, 3))
    rows[::7, 0], rows[:, 1] = np.nan, np.arange(70_000) % 300
    settings = {"max_features": max_features, "categorical_features": [1]}
    together = build(IsolationForest, **settings).fit(rows)
    monkeypatch.setattr(sampled_tables, "_CELLS_AT_ONCE", 1)
    assert_same_forest(together, build(IsolationForest, **settings).fit(rows))


def test_large_samples():
    rows = rng.normal(size=(12_000, 2))
    model = build(IsolationForest, max_samples=0.9).fit(rows, None, np.arange(12_000) >= 1000)
    tree, drawn = model[1], model.estimators_samples_[1]
    assert model.max_samples_ == len(drawn) == 9900
    leaves, sizes = np.unique(tree.apply(rows[drawn]), return_counts=True)
    np.testing.assert_array_equal(tree.tree_.n_node_samples[leaves], sizes)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_rows_are_drawn_by_weight(bootstrap):
    model = build(IsolationForest, n_estimators=100, max_samples=20, bootstrap=bootstrap)
    drawn = np.concatenate(model.fit(X, None, np.arange(1000) % 4).estimators_samples_)
    np.testing.assert_allclose(np.bincount(drawn % 4) / 2000, np.arange(4) / 6, atol=0.03)


@pytest.mark.parametrize("n_rows", [1, 2, 100])
def test_equal_rows_are_not_outliers(n_rows):
    assert (IsolationForest().fit_predict(np.ones((n_rows, 3))) == 1).all()


def test_more_draws_than_rows():
    with pytest.warns(UserWarning, match="only 1000 rows"):
        assert build(IsolationForest, max_samples=2000).fit(X).max_samples_ == 1000


@pytest.mark.parametrize(
    ("name", "value"),
    [("contamination", 0.6), ("max_samples", 1.5), ("max_features", 6), ("max_features", "sqrt")],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        IsolationForest(**{name: value}).fit(X)


def test_a_tree_on_infinite_values_does_not_depend_on_the_other_trees(backend):
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    rows[::5, 0], rows[::7, 1] = np.inf, -np.inf
    settings = {"kernels": backend.kernels, "device": backend.device, "random_state": 0}
    alone, first = (
        IsolationForest(n_estimators=n, max_samples=32, **settings).fit(backend.array(rows))[0]
        for n in (1, 8)
    )
    np.testing.assert_array_equal(alone.tree_.threshold, first.tree_.threshold)
