"""The parents and children of a forest's nodes, numbered tree after tree in level order."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.forest import Routes


class Outline(NamedTuple):
    """The shape of the trees, on the host."""

    first_node: Array
    """int64 (trees + 1): each tree's root, then the number of nodes."""
    is_split: Array
    """bool (nodes). Splits and leaves each come in the order of the forest's arrays."""
    left_child: Array
    """int64 (nodes): -1 at a leaf. The right child is the next node."""
    parent: Array
    """int64 (nodes): -1 at a root."""
    depth: Array
    """int64 (nodes): 0 at a root."""
    left_children: list[Array]
    """The left children at depth 1, those at depth 2, and so on."""

    def subtree_sums(self, at_leaves: Array, at_splits: Array = 0) -> Array:
        """Each node's sum over its subtree, of a value for each leaf and for each split."""
        sums = np.empty((len(self.parent), *at_leaves.shape[1:]), at_leaves.dtype)
        sums[~self.is_split], sums[self.is_split] = at_leaves, at_splits
        for left in reversed(self.left_children):
            sums[self.parent[left]] += sums.take(left, axis=0) + sums.take(left + 1, axis=0)
        return sums

    def along_paths(self, values: Array, combine: np.ufunc = np.add) -> Array:
        """Accumulate a value for each node from the roots down, in place."""
        for left in self.left_children:
            pair = np.stack([left, left + 1])
            values[pair] = combine(values[pair], values[self.parent[left]])
        return values


def outline_of(routes: Routes) -> Outline:
    """`routes` are on the host."""
    first_node, n_splits = routes.first_split + routes.first_leaf, np.diff(routes.first_split)
    is_split = np.insert(routes.children >= 0, 2 * routes.first_split[:-1], n_splits > 0)
    parent = np.insert(np.flatnonzero(is_split).repeat(2), 2 * routes.first_split[:-1], -1)
    left_child, depth = np.full(len(parent), -1), np.zeros(len(parent), np.int64)
    left_child[is_split] = np.flatnonzero(parent >= 0)[::2]
    level, left_children = first_node[:-1], []
    while len(left := left_child[level[is_split[level]]]):
        left_children.append(left)
        level = (left[:, None] + (0, 1)).ravel()
        depth[level] = len(left_children)
    return Outline(first_node, is_split, left_child, parent, depth, left_children)
