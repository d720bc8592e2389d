"""A fitted model's trees as the reference's nested nodes, and checks on whole models."""

import dataclasses

import numpy as np

from gpuforest._arrays.place import HOST
from tests.reference_tree import Leaf, Reference, Split, Threshold, leaf_of, tree_seed

_NOT_SETTINGS = ("X", "y", "weights")


def trees_of(model):
    """The root of each tree, in the units of the training data."""
    forest = model._forest.at(HOST)
    return [_node(forest, tree, _root(forest, tree)) for tree in range(forest.n_trees)]


def _root(forest, tree):
    return 0 if forest.routes.first_split[tree + 1] > forest.routes.first_split[tree] else ~0


def _node(forest, tree, reference):
    routes, units = forest.routes, forest.units
    if reference < 0:
        return _leaf(forest, tree, ~reference)
    split = routes.first_split[tree] + reference
    fields = (routes.column, routes.threshold, routes.missing_left)
    gain = float(forest.statistics.gain[split]) * units.weight * units.target * units.target
    children = (_node(forest, tree, child) for child in routes.children[2 * split :][:2].tolist())
    return Split(Threshold(*(field[split].item() for field in fields)), gain, *children)


def _leaf(forest, tree, number):
    answers, statistics, units = forest.answers, forest.statistics, forest.units
    leaf = forest.routes.first_split[tree] + tree + number
    label, variance = ~number, None
    if answers.label.size:
        label = answers.label[leaf]
    else:
        variance = float(statistics.impurity[leaf]) * units.target * units.target
    if label >= 0:
        values = 1.0 * (np.arange(forest.n_outputs) == label)
    else:
        values = answers.values[answers.first_value[tree] + ~label] * units.target
    weight = float(statistics.weight[leaf]) * units.weight
    return Leaf(values.tolist(), int(statistics.n_rows[leaf]), weight, variance)


def level_order(root):
    nodes = [root]
    for node in nodes:
        if isinstance(node, Split):
            nodes += [node.left, node.right]
    return nodes


def leaves_of(root):
    return [node for node in level_order(root) if isinstance(node, Leaf)]


def depth_of(node):
    return 0 if isinstance(node, Leaf) else 1 + max(depth_of(node.left), depth_of(node.right))


def answers_by_tree(model, X):
    """(trees, rows, outputs), by walking the nodes in Python."""
    rows = X.tolist()
    return np.array([[leaf_of(root, row).values for row in rows] for root in trees_of(model)])


def reference_for(model, X, y, weights=None):
    """The reference with a model's settings, which must be counts and not shares."""
    if hasattr(model, "classes_"):
        y = np.unique(y, return_inverse=True)[1]
    weights = np.ones(len(y)) if weights is None else weights
    names = [field.name for field in dataclasses.fields(Reference)]
    settings = {name: getattr(model, name) for name in names if name not in _NOT_SETTINGS}
    return Reference(X.tolist(), y.tolist(), weights.tolist(), **settings)


def assert_follows_reference(model, X, y, weights=None):
    reference = reference_for(model, X, y, weights)
    for tree, root in enumerate(trees_of(model)):
        reference.check(root, tree_seed(model.random_state, tree))


def assert_same_forest(model, other):
    assert model._forest.differences(other._forest) == []
