"""A forest's trees one by one, their votes, and warm starts."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from gpuforest import (
    DecisionTreeClassifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import FORESTS, build, target_for
from tests.trees import assert_same_forest

X, y, sign = plain_table(90)
labels = np.digitize(y, [-1, 1])


def test_the_trees_are_a_sequence_that_outlives_a_refit():
    model = CPU.classifier(5, max_depth=3).fit(X, np.array(["low", "mid", "top"])[labels])
    trees, expected = model.estimators_, model.predict_trees(X)
    seeds = [tree.random_state for tree in model]
    assert len(set(seeds)) == len(trees) == len(model) == 5
    assert [tree.random_state for tree in (*trees[3:0:-2], model[-1])] == [*seeds[3::-2], seeds[4]]
    assert (model.estimator_.max_depth, model.estimator_.random_state) == (3, None)
    with pytest.raises(IndexError):
        trees[5]
    model.fit(X[:, :2], sign)
    for at, tree in enumerate(pickle.loads(pickle.dumps(trees))):
        assert type(tree) is DecisionTreeClassifier
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(tree)).predict(X), expected[:, at])


@pytest.mark.parametrize("kind", FORESTS)
def test_a_tree_grows_again_from_its_seed_and_its_sample(kind):
    target = target_for(kind, y, labels)
    model = build(kind, max_samples=0.8, min_samples_leaf=0.03).fit(X, target)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        again = clone(tree).fit(X, target, np.bincount(rows, minlength=90))
        np.testing.assert_array_equal(again.tree_.threshold, tree.tree_.threshold)
        np.testing.assert_allclose(again.predict(X), tree.predict(X), 1e-9)


def test_samples_are_numbered_among_all_rows():
    weights = np.arange(90) % 3 > 0
    model = CPU.regressor(3).fit(X, y, weights)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert len(rows) == 60
        assert weights[rows].all()
        np.testing.assert_allclose(tree.predict(X[rows]), y[rows], 1e-9)


def test_each_tree_keeps_its_own_sets_of_levels():
    table = {"kind": np.array(list("abcdefghi") * 10), "size": X[:, 0]}
    model = CPU.regressor(4).fit(table, y)
    assert model.is_categorical_.tolist() == model[0].is_categorical_.tolist() == [True, False]
    by_tree = np.transpose([tree.predict(table) for tree in model])
    np.testing.assert_array_equal(by_tree, model.predict_trees(table))


def test_paths_are_those_of_the_trees_side_by_side():
    model = CPU.regressor(12, max_samples=3).fit(X, sign)
    paths, starts = model.decision_path(X)
    assert {1, 3} <= set(np.diff(starts))
    assert paths.has_canonical_format
    for at, tree in enumerate(model):
        assert (paths[:, starts[at] : starts[at + 1]] != tree.decision_path(X)).nnz == 0


@pytest.mark.parametrize("max_depth", [2, None])
def test_each_trees_own_prediction(backend, max_depth):
    for make, target in ((backend.classifier, labels + 5), (backend.regressor, 100 * y)):
        model = backend.fit(make(3, max_depth=max_depth), X, target)
        expected = np.transpose([backend.call(tree.predict, X) for tree in model])
        np.testing.assert_array_equal(backend.call(model.predict_trees, X), expected)


def test_hard_voting_counts_votes_also_out_of_bag(backend):
    model = backend.classifier(25, max_depth=2, voting="hard", oob_score=True)
    backend.fit(model, X, labels)
    votes = backend.call(model.predict_trees, X)[:, :, None] == np.arange(3)
    np.testing.assert_allclose(backend.call(model.predict_proba, X), votes.mean(axis=1))
    is_out = np.transpose([~np.isin(np.arange(90), rows) for rows in model.estimators_samples_])
    expected = votes.mean(axis=1, where=is_out[:, :, None])
    np.testing.assert_allclose(model.oob_decision_function_, expected)
    soft = backend.call(model.set_params(voting="soft").predict_proba, X)
    assert not np.allclose(soft, votes.mean(axis=1))


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor, IsolationForest])
def test_a_warm_start_equals_one_fit(backend, kind):
    target = target_for(kind, y, labels)
    model = backend.fit(build(kind, backend, n_estimators=2, warm_start=True), X, target)
    backend.fit(model.set_params(n_estimators=4), X, target)
    assert_same_forest(model, build(kind).fit(X, target))


@pytest.mark.parametrize("state", [lambda: np.random.RandomState(1), lambda: np.random.seed(1)])
def test_a_warm_start_equals_one_fit_without_an_integer_seed(state):
    whole = CPU.regressor(40, oob_score=True, random_state=state()).fit(X, y)
    model = CPU.regressor(20, random_state=state()).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    model.set_params(n_estimators=40, warm_start=True, oob_score=True).fit(X, y)
    assert_same_forest(model, whole)
    assert model.oob_score_ == whole.oob_score_


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_warm_start_on_targets_and_weights_of_another_scale(criterion):
    first, second = (X, abs(y), np.full(90, 30.0)), (X[:50], 1000 * abs(y[:50]), None)
    model = CPU.regressor(2, criterion=criterion, max_depth=3, warm_start=True).fit(*first)
    apart = [*model, *CPU.regressor(4, criterion=criterion, max_depth=3).fit(*second)[2:]]
    model.set_params(n_estimators=4).fit(*second)
    for tree, expected in zip(model, apart, strict=True):
        for name in ("value", "impurity", "weighted_n_node_samples"):
            np.testing.assert_allclose(getattr(tree.tree_, name), getattr(expected.tree_, name))
    assert list(map(len, model.estimators_samples_)) == [90, 90, 50, 50]


def test_a_warm_start_keeps_the_classes_and_levels():
    table = {"kind": np.array(list("abc") * 30)}
    model = CPU.classifier(2, warm_start=True).fit(table, table["kind"])
    fewer = {"kind": np.array(list("bc") * 30)}
    model.set_params(n_estimators=4).fit(fewer, fewer["kind"])
    assert model.predict_proba({"kind": ["b", "c"]}).tolist() == [[0, 1, 0], [0, 0, 1]]


def test_a_warm_start_may_add_a_constraint():
    model = CPU.classifier(2, max_depth=3, warm_start=True).fit(X, sign)
    settings = {"n_estimators": 4, "monotonic_cst": [1, 0, 0, 0]}
    apart = [*model, *clone(model).set_params(**settings).fit(X, sign)[2:]]
    model.set_params(**settings).fit(X, sign)
    expected = np.mean([tree.predict_proba(X) for tree in apart], axis=0)
    np.testing.assert_allclose(model.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({"n_estimators": 1}, (X, sign), "fewer than the 2 trees"),
        ({}, (X, labels), r"cannot add classes.*\[2\]"),
        ({}, (X, np.c_[sign, sign]), "2 outputs"),
        ({}, (X[:, :2], sign), "features"),
        ({"oob_score": True}, (X[::-1], sign[::-1]), "same rows"),
    ],
)
def test_a_warm_start_that_cannot_go_on(settings, data, cause):
    model = CPU.classifier(2, warm_start=True).fit(X, sign)
    with pytest.raises(ValueError, match=cause):
        model.set_params(**{"n_estimators": 3} | settings).fit(*data)
    assert len(model) == 2


def test_a_warm_start_with_no_new_trees_warns_and_can_add_the_score():
    model = CPU.regressor(30, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="without increasing n_estimators") as caught:
        model.set_params(oob_score=True).fit(X, y)
    assert caught[0].filename == __file__
    assert model.oob_score_ == CPU.regressor(30, oob_score=True).fit(X, y).oob_score_
