"""A tree as scikit-learn's compiled `Tree`, built the way unpickling builds one."""

from typing import Any

import numpy as np
from sklearn.tree import _tree

from gpuforest._arrays import Array
from gpuforest._model.tree_view import TreeView
from gpuforest._rules.routing import rounded_down

HAS_CATEGORIES = "left_cat_bitset" in _tree.NODE_DTYPE.names
"""Since scikit-learn 1.10."""
MOST_LEVELS = 256

_SPLIT_LEAF, _SPLIT_NUMERIC, _SPLIT_BITSET = -1, 0, 1


def compiled_tree(view: TreeView, source: Any, values: Array, n_levels: Array) -> Any:
    """`source` is `view`, or its nodes rewritten. `n_levels` is -1 where a column has no sets."""
    nodes = np.zeros(len(values), _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = source.children_left, source.children_right
    nodes["threshold"] = rounded_down(source.threshold, np.float32)
    for name in (
        "feature",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
        "missing_go_to_left",
    ):
        nodes[name] = getattr(source, name)
    arguments = [view.n_features, view.n_classes.copy(), view.n_outputs]
    if HAS_CATEGORIES:
        nodes["split_kind"] = np.where(source.children_left < 0, _SPLIT_LEAF, _SPLIT_NUMERIC)
        if source is view:
            _add_level_sets(nodes, view, n_levels)
        arguments.append(n_levels)
    tree = _tree.Tree(*arguments)
    sizes = {"max_depth": source.max_depth, "node_count": len(nodes)}
    tree.__setstate__(sizes | {"nodes": nodes, "values": values})
    return tree


def _add_level_sets(nodes: Array, view: TreeView, n_levels: Array) -> None:
    own = np.flatnonzero(view.is_categorical)
    goes_left = np.empty((len(own), MOST_LEVELS), bool)
    for row, node in zip(goes_left, own.tolist(), strict=True):
        levels, go_left = view.category_set(node)
        row[:] = not go_left
        row[levels] = go_left
    goes_left &= np.arange(MOST_LEVELS) < n_levels[view.feature[own], None]
    nodes["left_cat_bitset"][own] = np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
    nodes["split_kind"][own] = _SPLIT_BITSET
    nodes["threshold"][own] = -np.inf  # As in scikit-learn's own trees.
