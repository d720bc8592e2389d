import numpy as np
import pytest

from gpuforest import DecisionTreeRegressor
from gpuforest.inspection import impurity_importance
from tests.backends import CPU
from tests.cases import plain_table


def test_it_lists_each_trees_own_importances_and_splits(backend):
    X, y, _ = plain_table(60)
    model = backend.fit(backend.regressor(3, max_depth=3), X, y)
    result = impurity_importance(model)
    by_tree = np.transpose([tree.feature_importances_ for tree in model])
    np.testing.assert_allclose(result.importances, by_tree)
    np.testing.assert_allclose(result.importances_mean, model.feature_importances_)
    np.testing.assert_allclose(result.importances_std, by_tree.std(axis=1))
    used = np.concatenate([tree.tree_.feature for tree in model])
    assert result.split_counts.tolist() == [np.sum(used == at) for at in range(4)]
    assert result.feature_names.tolist() == ["x0", "x1", "x2", "x3"]


def test_trees_with_no_split_are_left_out_of_the_mean():
    model = CPU.regressor(20).fit([[0.0, 1.0], [1.0, 1.0]], [0.0, 1.0])
    result = impurity_importance(model)
    assert 0 < result.split_counts[0] < 20
    assert (result.importances_mean.tolist(), result.importances_std.tolist()) == ([1, 0], [0, 0])


@pytest.mark.parametrize("slope", [0, 1])
def test_a_single_tree_has_no_spread(slope):
    X, y, _ = plain_table()
    result = impurity_importance(DecisionTreeRegressor().fit(X, slope * y))
    assert result.importances_mean.sum() == pytest.approx(slope)
    assert not result.importances_std.any()
