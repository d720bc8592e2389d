"""Random cuts, bounds, pruning, Poisson and balancing, against what is known of them."""

import numpy as np
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from tests.backends import CPU
from tests.cases import column, make_case
from tests.recipes import Trainer
from tests.trees import leaves_of, trees_of


@pytest.mark.parametrize("infinities", [[], [-np.inf, np.inf]])
def test_random_thresholds_are_uniform_in_values_and_not_in_ranks(infinities):
    values = np.geomspace(1, 1000, 12)
    X = column([*values, *infinities])
    stumps = Trainer(CPU, 3000, bootstrap=False, max_depth=1, random_splits=True)
    drawn = [root.test.value for root in trees_of(stumps.fit(X, np.arange(len(X))))]
    assert stats.kstest(drawn, stats.uniform(1, 999).cdf).pvalue > 0.01


@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_predictions_are_monotonic(criterion, random_splits):
    kinds = ["gappy", "distinct", "few", "gappy_levels"]
    case = make_case(0, criterion, 500, kinds, "small", 2, random_splits=random_splits)
    grid = np.linspace(-3, 3, 80)

    def steps(model, index):
        X = np.repeat(case.X[:60], len(grid), axis=0)
        X[:, index] = np.tile(grid, 60)
        return np.diff(model.predictions(X)[:, -1].reshape(60, -1))

    free = case.train(CPU, 1)
    for index, direction in [(0, 1), (0, -1), (1, 1), (1, -1)]:
        monotonic = (direction, -direction, 0, 0) if index == 0 else (0, direction, 0, 0)
        bound = case.train(CPU, 5, monotonic=monotonic)
        assert (direction * steps(free, index)).min() < 0
        assert (direction * steps(bound, index)).min() == 0 < np.abs(steps(bound, index)).max()


@pytest.mark.only_on("cpu", "numpy", "cuda", "cupy")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("criterion", "n_outputs", "settings"),
    [
        ("poisson", 1, {}),
        ("poisson", 1, {"ccp_alpha": 0.02}),
        ("poisson", 1, {"min_impurity_decrease": 0.02}),
        ("poisson", 2, {"ccp_alpha": 0.02}),
        ("squared_error", 1, {"ccp_alpha": 0.1}),
        ("squared_error", 1, {"ccp_alpha": 1.0}),
        ("squared_error", 2, {"ccp_alpha": 0.1}),
    ],
    ids=str,
)
def test_a_tree_equals_scikit_learns(backend, criterion, n_outputs, settings, weighted):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 3)).astype(np.float32)
    y = rng.gamma(4, np.exp(X[:, :n_outputs] / 2 + X[:, 2:] / 3)).squeeze()
    weights = rng.integers(1, 5, 200).astype(float) if weighted else None
    settings = settings | {"criterion": criterion, "min_samples_leaf": 4}
    theirs = DecisionTreeRegressor(random_state=0, **settings).fit(X, y, weights)
    ours = Trainer(backend, max_features=3, bootstrap=False, **settings).fit(X, y, weights)

    np.testing.assert_allclose(ours.predictions(X).squeeze(), theirs.predict(X), rtol=1e-12)
    impurities = [leaf.variance for leaf in leaves_of(trees_of(ours)[0])]
    expected = theirs.tree_.impurity[theirs.tree_.children_left < 0]
    np.testing.assert_allclose(sorted(impurities), sorted(expected), rtol=1e-9)
    assert len(impurities) > 2


def test_no_poisson_leaf_predicts_a_rate_of_zero(backend):
    X, y = column(range(8)), np.array([0, 0, 0, 3, 0, 0, 8, 8])
    tree = Trainer(backend, criterion="poisson", bootstrap=False).fit(X, y)
    assert tree.predictions(X)[:, 0].tolist() == [0.5] * 6 + [8, 8]


def test_balancing_gives_each_class_the_same_weight_in_every_tree(backend):
    y = np.repeat([0, 1, 2], [70, 20, 10])
    model = Trainer(backend, 4, "gini", balanced=True).fit(np.zeros((100, 1)), y)
    for root in trees_of(model):
        assert [root.weight, *root.values] == pytest.approx([100, 1 / 3, 1 / 3, 1 / 3])


@pytest.mark.parametrize(("outlier", "max_depth"), [(1e12, 2), (1e16, 2), (1e20, None)])
def test_an_outlier_in_one_output_does_not_flatten_another(outlier, max_depth):
    """Outputs share one scale, of 2**61 / rows steps. Past that, a tree needs more splits."""
    X, y = column(range(7)), np.array([[outlier, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1]]).T
    for seed in range(8):
        tree = Trainer(CPU, bootstrap=False, max_depth=max_depth, random_state=seed).fit(X, y)
        np.testing.assert_array_equal(tree.predictions(X), y)


@pytest.mark.parametrize("outlier", [1e12, 1e20])
def test_an_outlier_does_not_stop_a_poisson_tree(outlier):
    X, y = column(range(4)), np.array([outlier, 1, 2, 3])
    tree = Trainer(CPU, criterion="poisson", bootstrap=False).fit(X, y)
    np.testing.assert_array_equal(tree.predictions(X)[:, 0], y)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("n_rows", [2**15, 2**20 + 2**18])  # Weights above 2**26, and 2**32.
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_counts_too_heavy_to_share_a_lane_give_the_same_splits(
    backend, monkeypatch, n_rows, n_classes
):
    X = np.random.default_rng(0).integers(200, size=(n_rows, 3)).astype(np.float32)
    y = (X @ [3, 2, 1] // 240) % (n_classes or 5)

    def routes(count):
        counts = np.full((1, n_rows), count, np.int32)
        monkeypatch.setattr("gpuforest._training.samplers.Sampler.counts", lambda *_: counts)
        criterion = "gini" if n_classes else "squared_error"
        return Trainer(backend, 1, criterion, 3, max_depth=3).fit(X, y)._forest.routes

    light, heavy = routes(1), routes(4096)
    assert len(light.column) == 7
    np.testing.assert_array_equal(heavy.column, light.column)
    np.testing.assert_array_equal(heavy.threshold, light.threshold)
