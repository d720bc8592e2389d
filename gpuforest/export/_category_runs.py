"""Categorical splits, rewritten as thresholds that any reader of a tree understands.

A category set is some runs of consecutive codes. A binary search over the ends of the runs finds a
row's run, and the runs lead alternately to a copy of one child and to a copy of the other:

    codes   0  1  | 2  3   | 4          the set {2, 3}
    runs    other | listed | other

The copies of a child divide its weight evenly. Each column then has the same effect along every
path as before, so importances and path-dependent SHAP values do not change.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.forest import Forest
from gpuforest._model.outline import outline_of
from gpuforest._model.tree_view import NO_CHILD, UNDEFINED, TreeView


class RunEnds(NamedTuple):
    """For each node of one tree, the thresholds between its runs. A leaf has none."""

    first: Array
    """int64 (nodes + 1): where each node's thresholds start in `values`."""
    values: Array
    first_is_right: Array
    """bool (nodes): whether the lowest run leads to the right child."""


class NewNodes(NamedTuple):
    """Each of these stands for some runs of an old node, or else for an old leaf."""

    node: Array
    low: Array
    high: Array
    """The first and last run."""
    part: Array
    """The fraction of the old node's weight that this copy of it gets."""


def run_ends(tree: Forest, view: TreeView, n_codes: Array) -> RunEnds:
    codes, routes = tree.routes.categories, tree.routes
    on_categories = np.flatnonzero(view.is_categorical)
    owner = np.repeat(on_categories, routes.set_sizes)
    follows = np.append((np.diff(codes) == 1) & (np.diff(owner) == 0), False)[: len(codes)]
    starts = ~np.roll(follows, 1) & (codes > 0)
    ends = ~follows & (codes < n_codes[view.feature[owner]] - 1)
    # A set of every category, as format version 1 has, only asks whether the value is missing.
    whole = on_categories[routes.set_sizes == n_codes[view.feature[on_categories]]]
    numeric = np.flatnonzero((view.children_left >= 0) & ~view.is_categorical)
    nodes = np.concatenate([owner[starts], owner[ends], whole, numeric])
    values = np.concatenate(
        [codes[starts] - 0.5, codes[ends] + 0.5, whole + np.inf, view.threshold[numeric]]
    )
    order = np.lexsort((values, nodes))
    first_is_right = np.zeros(view.node_count, bool)
    first_is_listed = codes[routes.first_category[:-1]] == 0
    first_is_right[on_categories] = first_is_listed != routes.categories_left
    first = np.searchsorted(nodes[order], np.arange(view.node_count + 1))
    return RunEnds(first, values[order], first_is_right)


def count_nodes(tree: Forest, runs: RunEnds) -> float:
    """The size of the rewritten tree, which may be far too large to build."""
    outline = outline_of(tree.routes)
    parent = outline.parent[1:]
    is_right = np.arange(len(parent)) % 2 == 1
    copies = np.append(1.0, _runs_to(runs, parent, 0, np.diff(runs.first)[parent], is_right))
    with np.errstate(over="ignore"):
        return float(2 * outline.along_paths(copies, np.multiply)[~outline.is_split].sum() - 1)


def rewritten(view: TreeView, values: Array, runs: RunEnds) -> SimpleNamespace:
    """A tree of only thresholds, numbered level by level, with the attributes of a `tree_`."""
    n_ends = np.diff(runs.first)
    levels = [NewNodes(np.zeros(1, int), np.zeros(1, int), n_ends[:1], np.ones(1))]
    while len(levels[-1].node):
        levels.append(_next_level(view, runs, n_ends, levels[-1]))
    node, low, high, part = (np.concatenate(each) for each in zip(*levels, strict=True))

    is_split, middle = low < high, (low + high - 1) // 2
    left_child = np.where(is_split, 2 * np.cumsum(is_split) - 1, NO_CHILD)
    threshold = np.full(len(node), float(UNDEFINED))
    threshold[is_split] = runs.values[(runs.first[node] + middle)[is_split]]
    missing_left = _runs_to(runs, node, low, middle, view.missing_go_to_left[node] == 0) > 0
    arrays = {
        "children_left": left_child,
        "children_right": left_child + is_split,
        "feature": view.feature[node],
        "threshold": threshold,
        "missing_go_to_left": is_split & missing_left,
        "impurity": view.impurity[node],
        "n_node_samples": view.n_node_samples[node] * part,
        "weighted_n_node_samples": view.weighted_n_node_samples[node] * part,
        "value": values[node],
    }
    inner = np.flatnonzero(high - low < n_ends[node])
    steps = NewNodes(node[inner], low[inner], high[inner], part[inner])
    for name, array in _search_statistics(view, runs, steps).items():
        arrays[name][inner] = array
    arrays["n_node_samples"] = np.ceil(arrays["n_node_samples"])
    return SimpleNamespace(**arrays, max_depth=len(levels) - 2)


def _runs_to(runs: RunEnds, node: Array, low: Array, high: Array, is_right: Array) -> Array:
    """How many of the runs `low` to `high` lead to one side."""
    lowest_does = (runs.first_is_right[node] ^ (low % 2 == 1)) == is_right
    return (high - low + 1 + lowest_does) // 2


def _next_level(view: TreeView, runs: RunEnds, n_ends: Array, level: NewNodes) -> NewNodes:
    node, low, high, part = (each[level.low < level.high] for each in level)
    middle = (low + high - 1) // 2
    low, high = np.stack([low, middle + 1], 1).ravel(), np.stack([middle, high], 1).ravel()
    node, part = node.repeat(2), part.repeat(2)
    is_found, is_right = low == high, runs.first_is_right[node] ^ (low % 2 == 1)
    child = view.children_left[node] + is_right
    n_copies = _runs_to(runs, node, 0, n_ends[node], is_right)
    found = NewNodes(child, np.zeros_like(low), n_ends[child], part / n_copies)
    searching = NewNodes(node, low, high, part)
    return NewNodes(*(np.where(is_found, *pair) for pair in zip(found, searching, strict=True)))


def _search_statistics(view: TreeView, runs: RunEnds, steps: NewNodes) -> dict[str, Array]:
    """The statistics of the inner nodes of a binary search, which hold copies of both children."""
    node, is_right = steps.node[:, None], np.array([False, True])
    children = view.children_left[node] + is_right
    held = _runs_to(runs, node, steps.low[:, None], steps.high[:, None], is_right)
    held = held / _runs_to(runs, node, 0, np.diff(runs.first)[node], is_right)
    weight = held * view.weighted_n_node_samples[children]
    mix = weight / weight.sum(axis=1, keepdims=True)
    return {
        "n_node_samples": steps.part * (held * view.n_node_samples[children]).sum(axis=1),
        "weighted_n_node_samples": steps.part * weight.sum(axis=1),
        "value": (mix[:, :, None, None] * view.value[children]).sum(axis=1),
    }
