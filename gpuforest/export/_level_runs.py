"""Splits on sets of levels, rewritten as thresholds that any reader of a tree understands.

A set is some runs of level numbers. A binary search over the ends of the runs finds a row's
*piece*, and the pieces lead in turn to a copy of the one child and of the other:

    levels   0  1 | 2  3 | 4        the set {2, 3}
    pieces   other  listed  other

The copies of a child share its weight evenly. Every column then has the same say along every path
as before, so importances and path-dependent SHAP values do not change.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.forest import Forest
from gpuforest._model.outline import outline_of
from gpuforest._model.tree_view import NO_CHILD, UNDEFINED, TreeView


class Cuts(NamedTuple):
    """For each node of one tree, the thresholds between its pieces. A leaf has none."""

    first: Array
    """int64 (nodes + 1): where each node's cuts start in `values`."""
    values: Array
    first_is_right: Array
    """bool (nodes): whether the lowest piece leads to the right child."""


class Visits(NamedTuple):
    """New nodes. Each stands for some pieces of an old node, or else for an old leaf."""

    node: Array
    low: Array
    high: Array
    """The first and last piece."""
    share: Array
    """The part of the old node's weight that this copy of it gets."""


def cuts_of(tree: Forest, view: TreeView, n_levels: Array) -> Cuts:
    levels, first_category = tree.routes.categories, tree.routes.first_category
    on_categories = np.flatnonzero(view.is_categorical)
    owner = np.repeat(on_categories, np.diff(first_category))
    follows = np.append((np.diff(levels) == 1) & (np.diff(owner) == 0), False)[: len(levels)]
    starts = ~np.roll(follows, 1) & (levels > 0)
    ends = ~follows & (levels < n_levels[view.feature[owner]] - 1)
    # A set of every level, as format version 1 has, only asks whether the value is missing.
    whole = on_categories[np.diff(first_category) == n_levels[view.feature[on_categories]]]
    numeric = np.flatnonzero((view.children_left >= 0) & ~view.is_categorical)
    nodes = np.concatenate([owner[starts], owner[ends], whole, numeric])
    values = np.concatenate(
        [levels[starts] - 0.5, levels[ends] + 0.5, whole + np.inf, view.threshold[numeric]]
    )
    order = np.lexsort((values, nodes))
    first_is_right = np.zeros(view.node_count, bool)
    first_is_listed = levels[first_category[:-1]] == 0
    first_is_right[on_categories] = first_is_listed != tree.routes.categories_left
    first = np.searchsorted(nodes[order], np.arange(view.node_count + 1))
    return Cuts(first, values[order], first_is_right)


def count_nodes(tree: Forest, cuts: Cuts) -> float:
    """The size of the rewritten tree, which may be far too large to build."""
    outline = outline_of(tree)
    nodes, parent = np.arange(len(outline.parent)), outline.parent
    # Children stand in pairs, and the right one has the even number.
    own = _pieces_to(cuts, parent[1:], 0, np.diff(cuts.first)[parent[1:]], nodes[1:] % 2 == 0)
    copies = np.concatenate([[1.0], own])
    with np.errstate(over="ignore"):
        for level in np.split(nodes, np.flatnonzero(np.diff(outline.depth)) + 1)[1:]:
            copies[level] *= copies[parent[level]]
        return float(2 * copies[~outline.is_split].sum() - 1)


def rewritten(view: TreeView, values: Array, cuts: Cuts) -> SimpleNamespace:
    """A tree of only thresholds, numbered level by level, with the attributes of a `tree_`."""
    n_cuts = np.diff(cuts.first)
    levels = [Visits(np.zeros(1, int), np.zeros(1, int), n_cuts[:1], np.ones(1))]
    while len(levels[-1].node):
        levels.append(_next_level(view, cuts, n_cuts, levels[-1]))
    node, low, high, share = (np.concatenate(each) for each in zip(*levels, strict=True))

    is_split, middle = low < high, (low + high - 1) // 2
    left_child = np.where(is_split, 2 * np.cumsum(is_split) - 1, NO_CHILD)
    threshold = np.full(len(node), float(UNDEFINED))
    threshold[is_split] = cuts.values[(cuts.first[node] + middle)[is_split]]
    missing_is_right = view.missing_go_to_left[node] == 0
    arrays = {
        "children_left": left_child,
        "children_right": left_child + is_split,
        "feature": view.feature[node],
        "threshold": threshold,
        "missing_go_to_left": is_split
        & (_pieces_to(cuts, node, low, middle, missing_is_right) > 0),
        "impurity": view.impurity[node],
        "n_node_samples": view.n_node_samples[node] * share,
        "weighted_n_node_samples": view.weighted_n_node_samples[node] * share,
        "value": values[node],
    }
    inner = np.flatnonzero(high - low < n_cuts[node])
    steps = Visits(node[inner], low[inner], high[inner], share[inner])
    for name, array in _search_statistics(view, cuts, steps).items():
        arrays[name][inner] = array
    arrays["n_node_samples"] = np.ceil(arrays["n_node_samples"])
    return SimpleNamespace(**arrays, max_depth=len(levels) - 2)


def _pieces_to(cuts: Cuts, node: Array, low: Array, high: Array, is_right: Array) -> Array:
    """How many of the pieces `low` to `high` lead to one side."""
    lowest_does = (cuts.first_is_right[node] ^ (low % 2 == 1)) == is_right
    return (high - low + 1 + lowest_does) // 2


def _next_level(view: TreeView, cuts: Cuts, n_cuts: Array, visits: Visits) -> Visits:
    node, low, high, share = (each[visits.low < visits.high] for each in visits)
    middle = (low + high - 1) // 2
    low, high = np.stack([low, middle + 1], 1).ravel(), np.stack([middle, high], 1).ravel()
    node, share = node.repeat(2), share.repeat(2)
    is_found, is_right = low == high, cuts.first_is_right[node] ^ (low % 2 == 1)
    child = view.children_left[node] + is_right
    n_copies = _pieces_to(cuts, node, 0, n_cuts[node], is_right)
    found = Visits(child, np.zeros_like(low), n_cuts[child], share / n_copies)
    searching = Visits(node, low, high, share)
    return Visits(*(np.where(is_found, *pair) for pair in zip(found, searching, strict=True)))


def _search_statistics(view: TreeView, cuts: Cuts, steps: Visits) -> dict[str, Array]:
    """A step within a search holds some copies of each child."""
    node, is_right = steps.node[:, None], np.array([False, True])
    children = view.children_left[node] + is_right
    held = _pieces_to(cuts, node, steps.low[:, None], steps.high[:, None], is_right)
    part = held / _pieces_to(cuts, node, 0, np.diff(cuts.first)[node], is_right)
    weight = part * view.weighted_n_node_samples[children]
    mix = weight / weight.sum(axis=1, keepdims=True)
    return {
        "n_node_samples": steps.share * (part * view.n_node_samples[children]).sum(axis=1),
        "weighted_n_node_samples": steps.share * weight.sum(axis=1),
        "value": (mix[:, :, None, None] * view.value[children]).sum(axis=1),
    }
