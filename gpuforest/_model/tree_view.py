"""One tree of a forest, in the form of scikit-learn's `tree_`."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.forest import Forest
from gpuforest._model.outline import Outline, outline_of
from gpuforest._rules.criteria import CRITERIA

NO_CHILD = -1
UNDEFINED = -2


class CategorySet(NamedTuple):
    """A split on categories. Every category that is not listed goes the other way."""

    levels: Array
    """int32, sorted: the categories' codes, as `gpuforest.export.encode` gives them."""
    go_left: bool


class TreeView:
    """A fitted tree as read-only NumPy arrays, with one entry for each node.

    The attributes have the names, shapes and meanings that they have in scikit-learn. Nodes are
    numbered level by level from 0 at the root, as `apply` numbers them. Each array is computed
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
        Whether the node splits on a set of categories, which `level_set` gives.
    n_node_samples, weighted_n_node_samples, impurity : ndarray of shape (nodes,)
        The node's distinct training rows, their weight, and the criterion's value.
    value : ndarray of shape (nodes, outputs, max_n_classes)
        Class probabilities, or the mean target.
    """

    def __init__(
        self, tree: Forest, n_features: int, n_classes: int | tuple[int, ...], criterion: str
    ) -> None:
        self._tree = tree = tree.at(HOST)
        self._criterion = CRITERIA[criterion]
        self.n_leaves: int = len(tree.statistics.weight)
        self.node_count: int = 2 * self.n_leaves - 1
        self.n_features = n_features
        widths = np.array(n_classes or [1] * tree.n_outputs, np.intp, ndmin=1)
        self.n_classes = _read_only(widths)
        self.n_outputs, self.max_n_classes = len(widths), int(widths.max())

    def __repr__(self) -> str:
        return f"TreeView(node_count={self.node_count}, max_depth={self.max_depth})"

    @property
    def max_depth(self) -> int:
        return len(self._outline.left_children)

    @cached_property
    def children_left(self) -> Array:
        return self._at_splits(np.arange(1, self.node_count, 2), NO_CHILD, np.intp)

    @cached_property
    def children_right(self) -> Array:
        return self._at_splits(np.arange(2, self.node_count, 2), NO_CHILD, np.intp)

    @cached_property
    def feature(self) -> Array:
        return self._at_splits(self._tree.routes.feature, UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> Array:
        return self._at_splits(self._tree.routes.numeric_threshold, UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> Array:
        return self._at_splits(self._tree.routes.missing_left, 0, np.uint8)

    @cached_property
    def is_categorical(self) -> Array:
        return self._at_splits(self._tree.routes.is_categorical, False, np.bool_)

    def level_set(self, node: int) -> CategorySet:
        """The categories that a categorical split sends one way, and which way that is."""
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} does not split on categories.")
        categories, go_left = self._tree.routes.category_set(self.children_left[node] // 2)
        return CategorySet(_read_only(categories), go_left)

    @cached_property
    def n_node_samples(self) -> Array:
        return _read_only(self._outline.subtree_sums(self._tree.statistics.n_rows.astype(np.intp)))

    @cached_property
    def weighted_n_node_samples(self) -> Array:
        with np.errstate(over="ignore"):
            return _read_only(self._weight * self._tree.units.weight)

    @cached_property
    def value(self) -> Array:
        tree = self._tree
        at_leaves = tree.leaf_values.predictions(*tree.decode_leaves(*tree.all_leaves()))
        means = self._means(at_leaves) * tree.units.target
        is_real = np.arange(self.max_n_classes) < self.n_classes[:, None]
        padded = np.zeros((self.node_count, *is_real.shape))
        padded[:, is_real] = means
        return _read_only(padded)

    @cached_property
    def impurity(self) -> Array:
        if class_impurity := self._criterion.class_impurity:
            return _read_only(class_impurity(self.value).mean(axis=1))
        statistics = self._tree.statistics
        return _read_only(self._as_impurity(self._means(statistics.impurity, statistics.gain)))

    def compute_node_depths(self) -> Array:
        """The number of nodes on the path to each node: 1 at the root."""
        return self._outline.depth + 1

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Each column's impurity decrease, or with `normalize` its fraction of the total."""
        totals = np.bincount(self._tree.routes.feature, self._tree.statistics.gain, self.n_features)
        if normalize:
            return totals / (totals.sum() or 1.0)
        return self._as_impurity(totals / self._weight[0])

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self._tree.routes)

    @cached_property
    def _weight(self) -> Array:
        return self._outline.subtree_sums(self._tree.statistics.weight)

    def _at_splits(self, values: Array, at_leaves: float, dtype: type) -> Array:
        nodes: Array = np.full(self.node_count, at_leaves, dtype)
        nodes[self._outline.is_split] = values
        return _read_only(nodes)

    def _means(self, at_leaves: Array, gain: Array = 0) -> Array:
        """Weighted means over each node's leaves, plus its subtree's `gain` per unit of weight."""
        weight = self._weight if at_leaves.ndim == 1 else self._weight[:, None]
        is_leaf = ~self._outline.is_split
        means = self._outline.subtree_sums(at_leaves * weight[is_leaf], gain) / weight
        means[is_leaf] = at_leaves  # To the last bit, as `predict` gives them.
        return means

    def _as_impurity(self, values: Array) -> Array:
        """From the forest's units to the user's. The variance of huge targets may be infinite."""
        unit = self._tree.units.target
        with np.errstate(over="ignore"):
            return self._criterion.in_units(values, unit)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
