"""The sum of a forest's answers, in ONNX's TreeEnsemble operator.

A leaf of that operator holds one number. Where answers are longer, the number is the answer's row
in a table, and the graph looks it up. That keeps one copy of each tree, however many classes.
"""

import functools

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total
from gpuforest._arrays.threads import even_ranges
from gpuforest._model.forest import Forest, Routes
from gpuforest.export._onnx_graph import ML_DOMAIN, Graph

_AT_MOST, _MEMBER = 0, 6
_SUM = 1
_FIRST_LEVEL = 1.0
"""Inside the graph, levels count from here: onnx 1.24's evaluator ends a set at a zero."""
_NUMBERS_PER_ROW = 512
"""The runtime holds the answers of a group of trees at once. This bounds them, for any forest."""


def add_totals(graph: Graph, X: str, forest: Forest, is_categorical: Array) -> str:
    """float64 (rows, width of an answer), in the forest's units."""
    if forest.routes.categories.size:
        X = graph.apply("Add", X, is_categorical * _FIRST_LEVEL)
        # An isolation tree tells a new category by a threshold, which moves with the levels.
        column = forest.routes.column
        shift = (is_categorical.take(column, mode="clip") & (column >= 0)) * _FIRST_LEVEL
        forest = Forest(
            forest.arrays | {"threshold": forest.routes.threshold + shift}, forest.units
        )
    if forest.n_outputs == 1 and not forest.stored_leaf_values.label.size:
        return _ensemble(graph, X, forest, forest.leaf_values.values[:, 0], is_summed=True)
    groups = even_ranges(forest.n_trees, max(1, _NUMBERS_PER_ROW // (forest.n_outputs + 2)))
    totals = (_group_totals(graph, X, Forest.join(map(forest.tree, own))) for own in groups)
    return functools.reduce(functools.partial(graph.apply, "Add"), totals)


def n_bytes(forest: Forest) -> int:
    """At least the size of the trees in a file. Nothing is built."""
    first_value, label, _ = forest.stored_leaf_values
    n_rows = int(first_value[-1]) + np.unique(label[label >= 0]).size
    n_numbers = n_rows * forest.n_outputs + forest.routes.categories.size
    return 8 * n_numbers + 31 * forest.routes.column.size


def _group_totals(graph: Graph, X: str, forest: Forest) -> str:
    table, row = _answer_table(forest)
    rows = _ensemble(graph, X, forest, row.astype(np.float64), is_summed=False)
    answers = graph.apply("Gather", table, graph.apply("Transpose", graph.cast(rows, np.int64)))
    return graph.apply("ReduceSum", answers, [0], keepdims=0)


def _answer_table(forest: Forest) -> tuple[Array, Array]:
    """The answers, and each leaf's row. Pure leaves of one class share a row."""
    first_value, label, values = forest.leaf_values
    if not label.size:
        return values, np.arange(len(values))
    row = np.repeat(first_value[:-1], np.diff(forest.routes.first_split) + 1) + ~label
    classes, position = np.unique(label[label >= 0], return_inverse=True)
    row[label >= 0] = len(values) + position
    return np.vstack([values, classes[:, None] == np.arange(forest.n_outputs)]), row


def _ensemble(graph: Graph, X: str, forest: Forest, numbers: Array, *, is_summed: bool) -> str:
    """The `numbers` of the leaves that rows reach: their sum, or else a column for each tree."""
    routes, numbers = _with_a_split_in_each_tree(forest.routes, numbers)
    roots, trees = routes.first_split[:-1], np.arange(forest.n_trees)
    n_splits, on_categories = np.diff(routes.first_split), routes.column < 0
    tree, children = np.repeat(trees, n_splits)[:, None], routes.children.reshape(-1, 2)
    # The first child is the one taken where the test holds.
    is_swapped = on_categories.copy()
    is_swapped[on_categories] = ~routes.categories_left
    children = np.where(is_swapped[:, None], children[:, ::-1], children)
    is_leaf = children < 0
    child = roots[tree] + np.where(is_leaf, tree + ~children, children)

    position = _depth_first(roots, child, is_leaf)
    child[~is_leaf] = position[child[~is_leaf]]
    per_split = {
        "nodes_featureids": np.where(on_categories, ~routes.column, routes.column).astype(np.int64),
        "nodes_modes": np.where(on_categories, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": np.where(on_categories, 0.0, routes.threshold),
        "nodes_missing_value_tracks_true": (routes.missing_left != is_swapped).astype(np.int64),
        "nodes_truenodeids": child[:, 0],
        "nodes_trueleafs": is_leaf[:, 0].astype(np.int64),
        "nodes_falsenodeids": child[:, 1],
        "nodes_falseleafs": is_leaf[:, 1].astype(np.int64),
    }
    order = np.argsort(position)
    attributes = {name: array[order] for name, array in per_split.items()}
    if on_categories.any():
        attributes["membership_values"] = _members(routes, position[on_categories])
    return graph.apply(
        "TreeEnsemble",
        X,
        domain=ML_DOMAIN,
        aggregate_function=_SUM,
        n_targets=1 if is_summed else forest.n_trees,
        tree_roots=roots,
        leaf_targetids=np.repeat(0 * trees if is_summed else trees, n_splits + 1),
        leaf_weights=numbers,
        **attributes,
    )


def _with_a_split_in_each_tree(routes: Routes, numbers: Array) -> tuple[Routes, Array]:
    """A lone leaf gets a twin. Given one leaf on both sides, onnxruntime reads another tree's."""
    n_splits = np.diff(routes.first_split)
    bare = np.flatnonzero(n_splits == 0)
    split, leaf = routes.first_split[bare], routes.first_split[bare] + bare
    padded = routes._replace(
        first_split=running_total(np.maximum(n_splits, 1)),
        column=np.insert(routes.column, split, 0),
        threshold=np.insert(routes.threshold, split, 0.0),
        missing_left=np.insert(routes.missing_left, split, False),
        children=np.insert(routes.children.reshape(-1, 2), split, [~0, ~1], axis=0).ravel(),
    )
    return padded, np.insert(numbers, leaf, numbers[leaf])


def _depth_first(roots: Array, child: Array, is_leaf: Array) -> Array:
    """Each split's new number. onnx 1.24's own evaluator hands out the sets in this order."""
    levels = [roots]
    while len(below := child[levels[-1]][~is_leaf[levels[-1]]]):
        levels.append(below)
    child = np.where(is_leaf, -1, child)  # Leaves stand for a spare last entry.
    size, position = np.zeros((2, len(child) + 1), np.int64)
    for level in reversed(levels):
        size[level] = 1 + size[child[level]].sum(axis=1)
    position[roots] = roots
    for level in levels:
        first, second = child[level].T
        position[first], position[second] = position[level] + 1, position[level] + 1 + size[first]
    return position[:-1]


def _members(routes: Routes, position: Array) -> Array:
    """The sets in order of `position`, each with NaN after it."""
    members = np.insert(routes.categories + _FIRST_LEVEL, routes.first_category[1:], np.nan)
    return members[np.argsort(position.repeat(np.diff(routes.first_category) + 1), kind="stable")]
