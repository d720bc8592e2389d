import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.fixes import parse_version

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest._arrays.backend import HOST
from gpuforest._kernels.contract import SplitParameters
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.tree_view import TreeView
from gpuforest._rules.criteria import CRITERIA
from gpuforest._training.recipe import Recipe, StoppingParameters
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets
from gpuforest._training.train import train

ONE_WHOLE_TREE = {"n_estimators": 1, "bootstrap": False, "kernels": "portable", "device": "cpu"}


def grow(X, targets, criterion):
    """The second of two equal trees, so that its arrays do not start at zero."""
    criterion_record, sampler = CRITERIA[criterion], Sampler(len(X), len(X), False)
    splitting = SplitParameters(criterion_record.formula, X.shape[1], 2, 15)
    recipe = Recipe(np.array([1, 2]), sampler, criterion_record, splitting, StoppingParameters(4))
    forest = train(PortableKernels(HOST, 1), X, targets, recipe, 2**28, lambda _: None)
    return TreeView(forest.tree(1), X.shape[1], targets.n_classes, criterion)


def level_order(tree):
    nodes = [0]
    for node in nodes:
        if tree.children_left[node] >= 0:
            nodes += [tree.children_left[node], tree.children_right[node]]
    return np.array(nodes)


@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_outputs"),
    [
        ("gini", 3, 1),
        ("entropy", 3, 1),
        ("gini", (2, 3), 2),
        ("entropy", (2, 3), 2),
        ("squared_error", 0, 1),
        ("squared_error", 0, 2),
        ("poisson", 0, 1),
        ("poisson", 0, 2),
    ],
)
def test_equals_the_tree_of_scikit_learn(criterion, n_classes, n_outputs):
    random = np.random.default_rng(3)
    X = random.integers(0, 8, (400, 3)).astype(float)
    y = 40 * np.exp(X[:, :2] / 8 + X[:, 2:] / 16 + random.normal(0, 0.4, (400, 2)))
    if n_classes:
        y = np.digitize(y, [70, 110]).clip(0, np.subtract(n_classes, 1)).astype(float)
    y = y if n_outputs == 2 else y[:, 0]
    if parse_version(sklearn.__version__) >= parse_version("1.9"):  # 1.7 picks other splits on NaN.
        X[random.random(X.shape) < 0.1] = np.nan
    weights = random.uniform(3, 9, 400)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    theirs = kind(criterion=criterion, max_depth=4, min_samples_leaf=15, random_state=0)
    theirs = theirs.fit(X, y, sample_weight=weights).tree_
    ours, order = grow(X, Targets(y, weights, n_classes), criterion), level_order(theirs)

    for name in ("node_count", "n_leaves", "max_depth", "n_features", "n_outputs", "max_n_classes"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_array_equal(ours.n_classes, theirs.n_classes, strict=True)
    for name in ("feature", "threshold", "n_node_samples"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name)[order], strict=True)
    for name in ("value", "impurity", "weighted_n_node_samples"):
        assert_allclose(getattr(ours, name), getattr(theirs, name)[order], 1e-6, 1e-9, strict=True)
    new_number = np.append(np.argsort(order), -1)
    assert_array_equal(ours.children_left, new_number[theirs.children_left[order]], strict=True)
    assert_array_equal(ours.children_right, new_number[theirs.children_right[order]], strict=True)
    assert ours.missing_go_to_left.dtype == theirs.missing_go_to_left.dtype
    assert_array_equal(ours.compute_node_depths(), theirs.compute_node_depths()[order])
    for normalize in (True, False):
        expected = theirs.compute_feature_importances(normalize)
        assert_allclose(ours.compute_feature_importances(normalize), expected, 1e-6)


def test_leaves_are_those_of_apply_and_predict(backend):
    X = np.random.default_rng(0).integers(0, 4, (80, 2)).astype(float)
    model = backend.fit(backend.classifier(3), X, (X[:, 0] * X[:, 1] > 2) + (np.arange(80) < 9) * 1)
    trees = [TreeView(model._forest.tree(tree), 2, 3, "gini") for tree in range(3)]
    leaves = backend.call(model.apply, X).T
    probabilities = [tree.value[own, 0] for tree, own in zip(trees, leaves, strict=True)]
    assert_allclose(
        np.mean(probabilities, axis=0), backend.call(model.predict_proba, X), atol=1e-15
    )


def test_a_split_on_categories_gives_its_set():
    X = np.array([[0.0], [1.0], [1.0], [1.0], [2.0]])
    model = RandomForestRegressor(**ONE_WHOLE_TREE, categorical_features=[0], random_state=0)
    tree = TreeView(model.fit(X, [5, 1, 1, 1, 5])._forest, 1, 0, "squared_error")
    assert tree.is_categorical.tolist() == (tree.children_left >= 0).tolist()
    assert np.isnan(tree.threshold[0])
    categories, go_left = tree.level_set(0).levels, tree.level_set(0).go_left
    child = tree.children_left[0] if go_left else tree.children_right[0]
    assert np.isin(X, categories).sum() == tree.n_node_samples[child]
    assert go_left != tree.missing_go_to_left[0]
    with pytest.raises(ValueError, match="does not split on categories"):
        tree.level_set(tree.node_count - 1)


def test_a_tree_of_one_leaf():
    model = RandomForestClassifier(**ONE_WHOLE_TREE).fit(np.zeros((4, 2)), [0, 1, 1, 1])
    tree = TreeView(model._forest, 2, 2, "misclassification")
    assert (tree.node_count, tree.n_leaves, tree.max_depth) == (1, 1, 0)
    assert (tree.value.tolist(), tree.impurity.tolist()) == ([[[0.25, 0.75]]], [0.25])
    assert_array_equal(tree.compute_feature_importances(), np.zeros(2), strict=True)


def test_a_tree_deeper_than_the_recursion_limit():
    model = RandomForestClassifier(**ONE_WHOLE_TREE | {"kernels": "compiled"}, max_features=None)
    model.fit(np.eye(2200, 1100), np.arange(2200) < 1100)
    tree = TreeView(model._forest, 1100, 2, "gini")
    assert tree.max_depth == 1100
    assert (tree.n_node_samples[0], tree.value[0].tolist()) == (2200, [[0.5, 0.5]])


def test_arrays_are_read_only_also_after_pickling():
    tree = RandomForestRegressor(**ONE_WHOLE_TREE).fit([[0.0], [1.0]], [-1e300, 1e300])[0].tree_
    assert tree.impurity.tolist() == [np.inf, 0.0, 0.0]
    copy = pickle.loads(pickle.dumps(tree))
    assert copy.value.ravel().tolist() == [0.0, -1e300, 1e300]
    for array in (tree.value, copy.impurity, copy.threshold, copy.n_classes):
        assert not array.flags.writeable
