"""A fitted model's trees as the reference's nested nodes, and checks on whole models."""

import dataclasses

import numpy as np

from gpuforest._arrays.backend import HOST
from tests.reference_tree import Leaf, Levels, Reference, Split, Threshold, leaf_of, tree_seed

_NOT_SETTINGS = ("X", "y", "weights")


def trees_of(model):
    """The root of each tree, in the units of the training data."""
    forest, units = model._forest.at(HOST), model._forest.units
    unit = units.target * (1.0 if model.criterion == "poisson" else units.target)
    return [_node(forest, unit, tree, _root(forest, tree)) for tree in range(forest.n_trees)]


def _root(forest, tree):
    return 0 if forest.routes.first_split[tree + 1] > forest.routes.first_split[tree] else ~0


def _node(forest, impurity_unit, tree, reference):
    routes = forest.routes
    if reference < 0:
        return _leaf(forest, impurity_unit, tree, ~reference)
    split = routes.first_split[tree] + reference
    gain = float(forest.statistics.gain[split]) * forest.units.weight * impurity_unit
    references = routes.children[2 * split :][:2].tolist()
    children = (_node(forest, impurity_unit, tree, child) for child in references)
    return Split(_test(routes, split), gain, *children)


def _test(routes, split):
    fields = (routes.column, routes.threshold, routes.missing_left)
    column, threshold, missing_left = (field[split].item() for field in fields)
    if column >= 0:
        return Threshold(column, threshold, missing_left)
    first, stop = routes.first_category[int(threshold) :][:2]
    go_left = routes.categories_left[int(threshold)].item()
    return Levels(~column, routes.categories[first:stop].tolist(), go_left, missing_left)


def _leaf(forest, impurity_unit, tree, number):
    answers, statistics, units = forest.leaf_values, forest.statistics, forest.units
    leaf = forest.routes.first_split[tree] + tree + number
    label, variance = ~number, None
    if answers.label.size:
        label = answers.label[leaf]
    if statistics.impurity.size:
        variance = float(statistics.impurity[leaf]) * impurity_unit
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
    names = [name for name in names if name not in _NOT_SETTINGS and hasattr(model, name)]
    settings = {name: getattr(model, name) for name in names}
    return Reference(X.tolist(), y.tolist(), weights.tolist(), **settings)


def assert_follows_reference(model, X, y, weights=None):
    reference = reference_for(model, X, y, weights)
    roots = unpruned = trees_of(model)
    if reference.ccp_alpha:
        unpruned = trees_of(dataclasses.replace(model, ccp_alpha=0.0).fit(X, y, weights))
    for tree, root in enumerate(roots):
        reference.check(root, tree_seed(model.random_state, tree), unpruned[tree])


def assert_same_forest(model, other):
    assert model._forest.differences(other._forest) == []
