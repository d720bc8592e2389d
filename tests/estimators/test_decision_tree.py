"""Single trees, beside scikit-learn's."""

import numpy as np
import pytest
from sklearn import tree

from gpuforest import DecisionTreeClassifier, DecisionTreeRegressor
from tests.cases import plain_table
from tests.estimators.family import build
from tests.trees import assert_same_forest

rng = np.random.default_rng(3)
X = rng.integers(0, 12, (400, 4)).astype(float)
y = X[:, 0] * X[:, 1] / 20 + rng.gamma(2.0, size=400)
labels = np.digitize(y, [2, 4])
weights = rng.uniform(0.5, 2.0, 400)  # They keep gains from tying.

CASES = {
    "gini": (DecisionTreeClassifier, "gini", labels),
    "log_loss": (DecisionTreeClassifier, "log_loss", labels),
    "two labels": (DecisionTreeClassifier, "entropy", np.c_[labels, X[:, 2] + y > 8]),
    "squared_error": (DecisionTreeRegressor, "squared_error", y),
    "poisson": (DecisionTreeRegressor, "poisson", y),
    "two numbers": (DecisionTreeRegressor, "squared_error", np.c_[y, X[:, 2] - y]),
}


def pair(case, **settings):
    kind, criterion, target = CASES[case]
    settings |= {"criterion": criterion, "min_samples_leaf": 12, "random_state": 0}
    settings["min_impurity_decrease"] = 1e-9  # Rounding can make scikit-learn split a pure node.
    return build(kind, **settings), getattr(tree, kind.__name__)(**settings), target


def by_level(nodes):
    order = [0]
    for node in order:
        if nodes.children_left[node] >= 0:
            order += [nodes.children_left[node], nodes.children_right[node]]
    return order


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("limit", [{}, {"ccp_alpha": 0.01}, {"max_leaf_nodes": 7}])
def test_node_for_node(case, limit):
    ours, theirs, target = pair(case, **limit)
    ours.fit(X, target, weights)
    order = by_level(theirs.fit(X, target, weights).tree_)
    for name in ("feature", "threshold", "n_node_samples", "weighted_n_node_samples", "value"):
        expected = getattr(theirs.tree_, name)[order]
        np.testing.assert_allclose(getattr(ours.tree_, name), expected, 1e-6, 1e-7, err_msg=name)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    np.testing.assert_array_equal(np.take(order, ours.apply(X)), theirs.apply(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)[:, order]).nnz == 0
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), 1e-6, 1e-7)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, 0, 1e-6)


@pytest.mark.parametrize("case", CASES)
def test_the_pruning_path(case):
    model, other, target = pair(case, ccp_alpha=0.5)
    ours, theirs = (m.cost_complexity_pruning_path(X, target, weights) for m in (model, other))
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, 1e-4, 1e-8)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, 1e-6)
    assert not hasattr(model, "tree_")
    sizes = [
        model.set_params(ccp_alpha=alpha).fit(X, target, weights).get_n_leaves()
        for alpha in ours.ccp_alphas
    ]
    assert sizes[-1] == 1
    assert (np.diff(sizes) < 0).all()


def test_the_nodes_route_rows_as_the_tree_does():
    model = build(DecisionTreeRegressor, max_depth=4).fit(X, y)
    np.testing.assert_array_equal(model.tree_.apply(X), model.apply(X))
    assert (model.tree_.decision_path(X) != model.decision_path(X)).nnz == 0
    with pytest.raises(ValueError, match="must have shape"):
        model.tree_.apply(X[:, :2])


def test_a_tree_of_one_node():
    model = build(DecisionTreeRegressor).fit(X, np.ones(400))
    assert (model.get_depth(), model.get_n_leaves()) == (0, 1)
    assert model.decision_path(X[:2]).toarray().tolist() == [[1], [1]]
    assert model.cost_complexity_pruning_path(X, np.ones(400)).ccp_alphas.tolist() == [0]


def test_a_refit_renews_the_nodes():
    model = build(DecisionTreeRegressor, max_depth=1).fit(X, y)
    assert model.get_depth() == 1
    assert model.set_params(max_depth=3).fit(X, y).get_depth() == 3


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_threads_share_one_tree_without_changing_it(splitter):
    rows, target, _ = plain_table(30_000)
    models = (build(DecisionTreeRegressor, splitter=splitter, n_jobs=n) for n in (1, 3))
    assert_same_forest(*(model.fit(rows, target) for model in models))
