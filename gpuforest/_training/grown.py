"""The trees of a batch as the level loop leaves them."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import concat_each
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import Frontier, Splits


class Nodes(NamedTuple):
    start: Array
    size: Array
    tree: Array
    is_split: Array

    @classmethod
    def of(cls, frontier: Frontier, is_split: Array) -> "Nodes":
        return cls(frontier.start, frontier.size, frontier.tree, is_split)


class Grown(NamedTuple):
    """Nodes by level, then by tree: all the roots, then two children for each split in turn."""

    nodes: Nodes
    splits: Splits
    """One for each node that `is_split`, in the same order."""

    @classmethod
    def all_leaves(cls, frontier: Frontier) -> "Grown":
        place = place_of(frontier.size)
        return cls(
            Nodes.of(frontier, place.zeros(frontier.size.shape, "bool")), Splits.unset(place, 0)
        )

    @classmethod
    def join(cls, levels: Sequence["Grown"]) -> "Grown":
        nodes, splits = zip(*levels, strict=True)
        return cls(concat_each(nodes), concat_each(splits))
