"""A relabeller and a leaf estimator, as on the contributors' page."""

import numpy as np
import pytest

from gpuforest import DecisionTreeRegressor, RandomForestRegressor
from gpuforest._training.leaves import LeafEstimator
from gpuforest._training.recipe import Relabeller
from tests.backends import CPU
from tests.trees import assert_same_forest

RNG = np.random.default_rng(0)
X = RNG.integers(200, size=(400, 3)).astype(np.float64)
y = 50 + RNG.normal(scale=np.where(X[:, 0] < 100, 1.0, 4.0))


def distances(rows):
    return abs(rows.centred(rows.targets()))


class Deviations(LeafEstimator):
    def estimate(self, trees):
        rows = trees.leaf_rows()
        return trees.leaves_of(rows.xp.sqrt(rows.mean(distances(rows) * distances(rows))))


class NoiseForest(RandomForestRegressor):
    _relabeller = Relabeller(distances)
    _leaf_estimator = Deviations()


@pytest.mark.parametrize("weights", [None, RNG.random(400)])
def test_one_seed_gives_one_forest(backend, weights):
    model = backend.fit(backend.estimator(NoiseForest, 3, min_samples_leaf=3), X, y, weights)
    assert_same_forest(model, CPU.estimator(NoiseForest, 3, min_samples_leaf=3).fit(X, y, weights))


def test_each_node_is_split_on_its_own_labels():
    model = CPU.estimator(NoiseForest, 1, bootstrap=False, max_depth=3, min_samples_leaf=20)
    tree, path = model.fit(X, y)[0].tree_, model.decision_path(X)[0].toarray().astype(bool)
    assert tree.node_count > 5
    for node, rows in enumerate(path.T):
        if tree.children_left[node] < 0:
            np.testing.assert_allclose(model.predict(X[rows]), y[rows].std(), rtol=1e-6)
            continue
        stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=20)
        best = stump.fit(X[rows], abs(y[rows] - y[rows].mean())).tree_
        assert (tree.feature[node], tree.threshold[node]) == (best.feature[0], best.threshold[0])
