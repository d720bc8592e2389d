"""One tree of a forest, in the form of scikit-learn's `tree_`."""

import itertools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.forest import Forest

NO_CHILD = -1
UNDEFINED = -2


class CategorySet(NamedTuple):
    """A split on categories. Every category that is not listed goes the other way."""

    categories: Array
    """int32, sorted: the levels' numbers, as `gpuforest.export.encode` gives them."""
    go_left: bool


class TreeView:
    """A fitted tree as read-only NumPy arrays, with one entry for each node.

    The attributes have the names, shapes and meanings that they have in scikit-learn. Nodes are
    numbered level by level from 0 at the root, as `apply` numbers them. Each array is worked out
    when it is first read.

    Attributes
    ----------
    node_count, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
    n_classes : ndarray of shape (outputs,)
        Ones in regression.
    children_left, children_right : ndarray of shape (nodes,)
        -1 at a leaf.
    feature, threshold : ndarray of shape (nodes,)
        Values up to and including the threshold go left. Both are -2 at a leaf. The threshold
        applies to the numbers that `gpuforest.export.encode` gives, and is NaN for a set of
        categories. An infinite threshold asks only whether the value is missing.
    missing_go_to_left : ndarray of shape (nodes,)
        This holds for splits on categories too.
    is_categorical : ndarray of shape (nodes,)
        Whether the node splits on a set of levels, which `category_set` gives.
    n_node_samples, weighted_n_node_samples, impurity : ndarray of shape (nodes,)
        The node's distinct training rows, their weight, and the criterion's value.
    value : ndarray of shape (nodes, outputs, max_n_classes)
        Class shares, or the mean target.
    """

    def __init__(
        self,
        forest: Forest,
        tree_index: int,
        n_features: int,
        n_classes: int | tuple[int, ...],
        criterion: str,
    ) -> None:
        self._arguments = forest, tree_index, n_features, n_classes, criterion
        self._forest = forest = forest.at(HOST)
        self._index, self._criterion, self._has_classes = tree_index, criterion, bool(n_classes)
        first, stop = forest.routes.first_split[tree_index : tree_index + 2].tolist()
        self._splits = slice(first, stop)
        self._leaves = slice(first + tree_index, stop + tree_index + 1)
        self.n_leaves: int = stop - first + 1
        self.node_count: int = 2 * self.n_leaves - 1
        self.n_features = n_features
        widths = np.array(n_classes or [1] * forest.n_outputs, np.intp, ndmin=1)
        self.n_classes = _read_only(widths)
        self.n_outputs, self.max_n_classes = len(widths), int(widths.max())

    def __reduce__(self) -> tuple[Any, ...]:
        """The derived arrays are several times the size of the tree, so they are not kept."""
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"TreeView(node_count={self.node_count}, max_depth={self.max_depth})"

    @property
    def max_depth(self) -> int:
        return len(self._level_starts) - 2

    @cached_property
    def children_left(self) -> Array:
        return self._at_splits(np.arange(1, self.node_count, 2), NO_CHILD, np.intp)

    @cached_property
    def children_right(self) -> Array:
        return self._at_splits(np.arange(2, self.node_count, 2), NO_CHILD, np.intp)

    @cached_property
    def feature(self) -> Array:
        column = self._forest.routes.column[self._splits]
        return self._at_splits(np.where(column < 0, ~column, column), UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> Array:
        routes, own = self._forest.routes, self._splits
        numbers = np.where(routes.column[own] < 0, np.nan, routes.threshold[own])
        return self._at_splits(numbers, UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> Array:
        return self._at_splits(self._forest.routes.missing_left[self._splits], 0, np.uint8)

    @cached_property
    def is_categorical(self) -> Array:
        return self._at_splits(self._forest.routes.column[self._splits] < 0, False, np.bool_)

    def category_set(self, node: int) -> CategorySet:
        """The levels that a categorical split sends one way, and which way that is."""
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} does not split on categories.")
        routes = self._forest.routes
        split = self._splits.start + self.children_left[node] // 2
        number = int(routes.threshold[split])
        categories = routes.categories[
            routes.first_category[number] : routes.first_category[number + 1]
        ]
        return CategorySet(_read_only(categories), bool(routes.categories_left[number]))

    @cached_property
    def n_node_samples(self) -> Array:
        return _read_only(self._totals(self._forest.statistics.n_rows[self._leaves], np.intp))

    @cached_property
    def weighted_n_node_samples(self) -> Array:
        with np.errstate(over="ignore"):
            return _read_only(self._weight * self._forest.units.weight)

    @cached_property
    def value(self) -> Array:
        answers = self._leaf_answers()
        means = self._means(answers) * self._forest.units.target
        is_real = np.arange(self.max_n_classes) < self.n_classes[:, None]
        padded = np.zeros((self.node_count, *is_real.shape))
        padded[:, is_real] = means
        return _read_only(padded)

    @cached_property
    def impurity(self) -> Array:
        if self._has_classes:
            return _read_only(_class_impurity(self.value, self._criterion).mean(axis=1))
        statistics = self._forest.statistics
        means = self._means(statistics.impurity[self._leaves], statistics.gain[self._splits])
        return _read_only(self._as_impurity(means))

    def compute_node_depths(self) -> Array:
        """The number of nodes on the path to each node: 1 at the root."""
        return np.repeat(np.arange(1, self.max_depth + 2), np.diff(self._level_starts))

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Each column's fall in impurity, or with `normalize` its share of the whole fall."""
        gain = self._forest.statistics.gain[self._splits]
        totals = np.bincount(self.feature[self._is_split], gain, self.n_features)
        if normalize:
            return totals / (totals.sum() or 1.0)
        return self._as_impurity(totals / self._weight[0])

    @cached_property
    def _is_split(self) -> Array:
        children = self._forest.routes.children[2 * self._splits.start : 2 * self._splits.stop]
        return np.concatenate([[self.n_leaves > 1], children >= 0])

    @cached_property
    def _level_starts(self) -> list[int]:
        """The first node of each level, and then the number of nodes."""
        splits_so_far, starts = np.cumsum(self._is_split), [0, 1]
        while starts[-1] < self.node_count:
            starts.append(2 * int(splits_so_far[starts[-1] - 1]) + 1)
        return starts

    @cached_property
    def _weight(self) -> Array:
        return self._totals(self._forest.statistics.weight[self._leaves])

    def _at_splits(self, values: Array, at_leaves: float, dtype: type) -> Array:
        nodes: Array = np.full(self.node_count, at_leaves, dtype)
        nodes[self._is_split] = values
        return _read_only(nodes)

    def _totals(self, at_leaves: Array, dtype: type = float, at_splits: Array = None) -> Array:
        """Each node's sum over its subtree, from the deepest level up."""
        totals: Array = np.zeros((self.node_count, *at_leaves.shape[1:]), dtype)
        totals[~self._is_split] = at_leaves
        if at_splits is not None:
            totals[self._is_split] = at_splits
        categories = [slice(*ends) for ends in itertools.pairwise(self._level_starts)]
        for below, level in itertools.pairwise(reversed(categories)):
            totals[level][self._is_split[level]] += totals[below][0::2] + totals[below][1::2]
        return totals

    def _means(self, at_leaves: Array, gain: Array = None) -> Array:
        """Weighted means over each node's leaves, plus its subtree's `gain` per unit of weight."""
        weight = self._weight if at_leaves.ndim == 1 else self._weight[:, None]
        means = self._totals(at_leaves * weight[~self._is_split], at_splits=gain) / weight
        means[~self._is_split] = at_leaves  # To the last bit, as `predict` gives them.
        return means

    def _leaf_answers(self) -> Array:
        answers = self._forest.leaf_values
        rows = answers.values[slice(*answers.first_value[self._index : self._index + 2])]
        if not answers.label.size:
            return rows
        label = answers.label[self._leaves]
        shares = (label[:, None] == np.arange(rows.shape[1])).astype(np.float64)
        shares[label < 0] = rows[~label[label < 0]]
        return shares

    def _as_impurity(self, values: Array) -> Array:
        """From the forest's units to the user's. The variance of huge targets may be infinite."""
        unit = self._forest.units.target
        with np.errstate(over="ignore"):
            return values * unit if self._criterion == "poisson" else values * unit * unit


def _class_impurity(shares: Array, criterion: str) -> Array:
    if criterion == "gini":
        return (shares * (1.0 - shares)).sum(axis=-1)
    if criterion == "misclassification":
        return 1.0 - shares.max(axis=-1)
    return 0.0 - (shares * np.log2(np.where(shares > 0.0, shares, 1.0))).sum(axis=-1)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
