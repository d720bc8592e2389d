"""The trees of a batch as the level loop leaves them."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import concat_each, interleave, take, take_each, where_true
from gpuforest._kernels.contract import Frontier, Slices, Splits


class Nodes(NamedTuple):
    start: Array
    size: Array
    tree: Array
    bounds: Array
    """See `NodeConstraints`."""
    is_split: Array

    @classmethod
    def of(cls, frontier: Frontier, bounds: Array, is_split: Array) -> "Nodes":
        return cls(frontier.start, frontier.size, frontier.tree, bounds, is_split)


class ByTree(NamedTuple):
    """Splits and leaves in the order of a forest's arrays: by tree, then by level."""

    first_split: Array
    children: Array
    """These two are as in `Routes`."""
    splits: Splits
    parents: Slices
    """The node of each split."""
    tree: Array
    """The tree of each split."""
    number: Array
    """The number of each split among all the nodes of its tree."""
    leaves: Nodes


class Grown(NamedTuple):
    """Nodes by level, then by tree: all the roots, then two children for each split in turn."""

    nodes: Nodes
    splits: Splits
    """One for each node that `is_split`, in the same order."""

    @classmethod
    def all_leaves(cls, frontier: Frontier, bounds: Array) -> "Grown":
        backend = backend_of(frontier.size)
        return cls(
            Nodes.of(frontier, bounds, backend.zeros(frontier.size.shape, "bool")),
            Splits.unset(backend, 0),
        )

    @classmethod
    def join(cls, levels: Sequence["Grown"]) -> "Grown":
        nodes, splits = zip(*levels, strict=True)
        return cls(concat_each(nodes), concat_each(splits))

    def cut_back(self, is_split: Array) -> "Grown":
        """Keep only these splits, which include all their ancestors. The others become leaves."""
        backend = backend_of(is_split)
        kept = is_split[self.nodes.is_split]
        roots = backend.full(is_split.shape[0] - 2 * kept.shape[0], True, "bool")
        reached = where_true(backend.xp.concat([roots, interleave(kept, kept)]))
        nodes = take_each(self.nodes._replace(is_split=is_split), reached)
        return Grown(nodes, take_each(self.splits, where_true(kept)))

    def by_tree(self, n_trees: int) -> ByTree:
        """This step sets the peak memory of a batch, so it drops each array once it has served."""
        (nodes, splits), backend = self, backend_of(self.nodes.tree)
        xp = backend.xp
        order = xp.argsort(nodes.tree, stable=True)
        tree, is_split = take(nodes.tree, order), take(nodes.is_split, order)
        numbers = backend.arange(n_trees + 1, "int32")
        first_node = xp.astype(xp.searchsorted(tree, numbers), xp.int32)
        first_split = (first_node - numbers) // 2
        number = backend.arange(tree.shape[0], "int32") - take(first_node, tree)
        splits_so_far = xp.cumulative_sum(xp.astype(is_split, xp.int32), dtype=xp.int32)
        splits_so_far -= take(first_split, tree)
        # A split is referred to as `splits_so_far - 1`, and a leaf as `~(number - splits_so_far)`.
        children = (splits_so_far - 1 - number * xp.astype(~is_split, xp.int32))[number > 0]
        del splits_so_far

        leaves = take_each(nodes, take(order, where_true(~is_split)))
        split_at = where_true(is_split)
        order, tree, number = (take(each, split_at) for each in (order, tree, number))
        parents = take_each(Slices(nodes.start, nodes.size), order)
        del order, split_at
        if n_trees > 1:
            splits = take_each(splits, xp.argsort(nodes.tree[n_trees::2], stable=True))
        first_split = xp.astype(first_split, xp.int64)
        return ByTree(first_split, children, splits, parents, tree, number, leaves)
