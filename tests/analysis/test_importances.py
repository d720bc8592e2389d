import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from tests.backends import CPU
from tests.cases import make_case, plain_table
from tests.reference_tree import Split
from tests.trees import level_order, trees_of


@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_importance_is_the_mean_share_of_each_trees_gain(backend, criterion):
    model = make_case(0, criterion, 100, weights="small", max_depth=3).fit(backend, 3)
    gains = np.zeros((3, model.n_features_in_))
    for of_tree, root in zip(gains, trees_of(model), strict=True):
        for split in filter(lambda node: isinstance(node, Split), level_order(root)):
            of_tree[split.test.column] += split.gain
    expected = (gains / gains.sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(model.feature_importances_, expected)


def test_one_exact_tree_agrees_with_scikit_learn():
    X, y, _ = plain_table(200)
    ours = CPU.regressor(1, bootstrap=False, min_samples_leaf=10).fit(X, y)
    theirs = DecisionTreeRegressor(min_samples_leaf=10, random_state=0).fit(X, y)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_a_forest_with_no_split_has_importances_of_zero():
    X, _, _ = plain_table()
    assert CPU.regressor().fit(X, np.ones(len(X))).feature_importances_.tolist() == [0] * 4


def test_copies_of_a_column_share_its_importance():
    X, _, sign = plain_table()
    model = CPU.classifier(600, max_features=None).fit(X[:, [0, 0, 0]], sign)
    np.testing.assert_allclose(model.feature_importances_, 1 / 3, atol=0.06)
