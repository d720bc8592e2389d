"""The sum of a forest's leaf values, in ONNX's TreeEnsemble operator.

A leaf of that operator holds one number. Where a leaf has several values, that number is a row of
a table, which the graph looks up. So there is one copy of each tree, however many classes.
"""

import functools

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import running_total
from gpuforest._arrays.threads import even_ranges
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.outline import outline_of
from gpuforest.export._onnx_graph import ML_DOMAIN, Tensor

_AT_MOST, _MEMBER = 0, 6
_SUM = 1
_FIRST_CODE = 1.0
"""Inside the graph, codes count from here: onnx 1.24's evaluator ends a set at a zero."""
_NUMBERS_PER_ROW = 512
"""The runtime holds the leaf values of several trees at once. This bounds them, for any forest."""


def add_totals(X: Tensor, forest: Forest, is_categorical: Array) -> Tensor:
    """float64 (rows, values in a leaf), in the forest's units."""
    if (routes := forest.routes).categories.size:
        X += is_categorical * _FIRST_CODE
        # An isolation tree detects a new category by a threshold, which must move with the codes.
        shift = (is_categorical[routes.feature] & ~routes.is_categorical) * _FIRST_CODE
        forest = forest.replace(threshold=routes.threshold + shift)
    if forest.n_outputs == 1 and not forest.stored_leaf_values.label.size:
        return _ensemble(X, forest, forest.leaf_values.values[:, 0], is_summed=True)
    parts = even_ranges(forest.n_trees, max(1, _NUMBERS_PER_ROW // (forest.n_outputs + 2)))
    totals = (_looked_up_totals(X, Forest.join(map(forest.tree, own))) for own in parts)
    return functools.reduce(Tensor.__add__, totals)


def n_bytes(forest: Forest) -> int:
    """A lower bound on the trees' size in a file, found without building them."""
    first_value, label, _ = forest.stored_leaf_values
    n_rows = int(first_value[-1]) + np.unique(label[label >= 0]).size
    n_numbers = n_rows * forest.n_outputs + forest.routes.categories.size
    return 8 * n_numbers + 31 * forest.routes.column.size


def _looked_up_totals(X: Tensor, forest: Forest) -> Tensor:
    """The sum over a few trees, by way of a table of values. Pure leaves of a class share a row."""
    label, row = forest.decode_leaves(*forest.all_leaves())
    values, is_pure = forest.leaf_values.values, label >= 0
    classes, position = np.unique(label[is_pure], return_inverse=True)
    row[is_pure] = len(values) + position
    table = np.vstack([values, classes[:, None] == np.arange(forest.n_outputs)])
    rows = _ensemble(X, forest, row.astype(np.float64), is_summed=False)
    found = rows.cast(np.int64).apply("Transpose").look_up(table)
    return found.apply("ReduceSum", [0], keepdims=0)


def _ensemble(X: Tensor, forest: Forest, numbers: Array, *, is_summed: bool) -> Tensor:
    """The `numbers` of the leaves that rows reach: their sum, or else a column for each tree."""
    forest, numbers = _with_a_split_in_each_tree(forest, numbers)
    routes, outline = forest.routes, outline_of(forest.routes)
    on_categories, is_split = routes.is_categorical, outline.is_split
    # The operator's first child is the one taken where the test holds.
    is_swapped = on_categories.copy()
    is_swapped[on_categories] = ~routes.categories_left
    children = outline.left_child[is_split, None] + (is_swapped[:, None] ^ [False, True])

    # Splits are numbered depth first, as onnx 1.24's own evaluator reads the sets in that order.
    n_splits_below = outline.subtree_sums(np.zeros(len(numbers), np.int64), 1)
    number = np.ones(len(is_split), np.int64)
    number[children[:, 1]] += n_splits_below[children[:, 0]]
    number[outline.first_node[:-1]] = routes.first_split[:-1]
    position = outline.along_paths(number)[is_split]
    number[~is_split] = np.arange(len(numbers))
    child, is_leaf = number[children], ~is_split[children]
    per_split = {
        "nodes_featureids": routes.feature.astype(np.int64),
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
    return X.apply(
        "TreeEnsemble",
        domain=ML_DOMAIN,
        aggregate_function=_SUM,
        n_targets=1 if is_summed else forest.n_trees,
        tree_roots=routes.first_split[:-1],
        leaf_targetids=forest.all_leaves()[0] * (not is_summed),
        leaf_weights=numbers,
        **attributes,
    )


def _with_a_split_in_each_tree(forest: Forest, numbers: Array) -> tuple[Forest, Array]:
    """Split each lone leaf in two. Given one leaf on both sides, onnxruntime reads a wrong one."""
    routes, n_splits = forest.routes, np.diff(forest.routes.first_split)
    bare = np.flatnonzero(n_splits == 0)
    split, leaf = routes.first_split[bare], routes.first_leaf[bare]
    padded = forest.replace(
        first_split=running_total(np.maximum(n_splits, 1)),
        column=np.insert(routes.column, split, 0),
        threshold=np.insert(routes.threshold, split, 0.0),
        missing_left=np.insert(routes.missing_left, split, False),
        children=np.insert(routes.children.reshape(-1, 2), split, [~0, ~1], axis=0).ravel(),
    )
    return padded, np.insert(numbers, leaf, numbers[leaf])


def _members(routes: Routes, position: Array) -> Array:
    """The sets in order of `position`, each with NaN after it."""
    members = np.insert(routes.categories + _FIRST_CODE, routes.first_category[1:], np.nan)
    return members[np.argsort(position.repeat(routes.set_sizes + 1), kind="stable")]
