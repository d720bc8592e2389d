"""The trees of a batch as the level loop leaves them."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import concat_each, interleave, take_each, where_true
from gpuforest._kernels.contract import Frontier, Splits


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
