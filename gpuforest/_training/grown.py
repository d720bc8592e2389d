"""The trees of a batch as the level loop leaves them."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import concat_each, interleave, take, take_each, where_true
from gpuforest._kernels.contract import ByTree, Frontier, LeafNodes, Slices, Splits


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
        if n_trees > 1:
            splits = take_each(splits, xp.argsort(nodes.tree[n_trees::2], stable=True))
            nodes = take_each(nodes, xp.argsort(nodes.tree, stable=True))
        tree, is_split, numbers = nodes.tree, nodes.is_split, backend.arange(n_trees + 1, "int32")
        first_node = xp.astype(xp.searchsorted(tree, numbers), xp.int32)
        first_split = (first_node - numbers) // 2
        number = backend.arange(tree.shape[0], "int32") - take(first_node, tree)
        splits_so_far = xp.cumulative_sum(xp.astype(is_split, xp.int32), dtype=xp.int32)
        splits_so_far -= take(first_split, tree)
        # A split is referred to as `splits_so_far - 1`, and a leaf as `~(number - splits_so_far)`.
        children = (splits_so_far - 1 - number * xp.astype(~is_split, xp.int32))[number > 0]
        del splits_so_far

        leaves = LeafNodes(nodes.start, nodes.size, tree, nodes.bounds)
        leaves = take_each(leaves, where_true(~is_split))
        split_at = where_true(is_split)
        parents = take_each(Slices(nodes.start, nodes.size), split_at)
        tree, number = take(tree, split_at), take(number, split_at)
        first_split = xp.astype(first_split, xp.int64)
        return ByTree(first_split, children, splits, parents, tree, number, leaves)
