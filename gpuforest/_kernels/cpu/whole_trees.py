"""Growing trees from root to leaves within a kernel. A tree's nodes wait in a queue, by level."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.operations import concat_each, running_total
from gpuforest._kernels.contract import ByTree, Frontier, LeafNodes, Slices, Splits
from gpuforest._kernels.cpu.compiler import at, inline
from gpuforest._kernels.scalar import growing


class Progress(NamedTuple):
    first: int
    stop: int
    """These two bound the next level, in the queue."""
    depth: int
    n_splits: int
    """Of all the trees so far."""
    n_trees: int
    """Those that have been begun."""


class WholeTrees(NamedTuple):
    """Trees to grow one after another, and int32 arrays for them that are as in `ByTree`."""

    roots: Frontier
    max_depth: int
    samples_per_call: int
    """A call ends with the level in which it has split this many, so that Ctrl-C can act."""
    first_split: Array
    children: Array
    parents: Slices
    number: Array
    leaves: Slices

    @classmethod
    def unset(cls, roots: Frontier, max_depth: int, per_call: int, n_leaves: int) -> "WholeTrees":
        first_split, children = (np.empty(n, np.int32) for n in (len(roots.size), 2 * n_leaves))
        number, *slices = HOST.empty_fields(n_leaves, ("int32",) * 5)
        parents, leaves = Slices(*slices[:2]), Slices(*slices[2:])
        return cls(roots, max_depth, per_call, first_split, children, parents, number, leaves)


@inline
def begin_tree(trees: WholeTrees, tree: int, n_splits: int, queue: Frontier) -> None:
    roots, trees.first_split[tree] = trees.roots, n_splits
    queue.start[0], queue.size[0] = roots.start[tree], roots.size[tree]
    queue.tree[0], queue.key[0] = roots.tree[tree], roots.key[tree]


@inline
def record_node(
    trees: WholeTrees, queue: Frontier, node: tuple[int, int, int], is_split: bool, out: Splits
) -> None:
    """`node` holds its tree, its number in the tree, and the number of all the earlier splits."""
    tree, number, n_splits = node
    first_split = trees.first_split[at(tree)]
    reference = n_splits - first_split
    if is_split:
        _copy_slice(queue, number, trees.parents, n_splits)
        trees.number[at(n_splits)] = number
        growing.write_children(queue, number, out.left_size[at(n_splits)], queue, 2 * reference + 1)
    else:
        _copy_slice(queue, number, trees.leaves, first_split + tree + number - reference)
        reference = ~(number - reference)
    if number:
        trees.children[at(2 * first_split + number - 1)] = reference


@inline
def _copy_slice(nodes: Frontier, index: int, out: Slices, to: int) -> None:
    out.start[at(to)], out.size[at(to)] = nodes.start[at(index)], nodes.size[at(index)]


def join(parts: list[tuple[WholeTrees, Splits, int]]) -> ByTree:
    """Each part ends with its number of splits. The result keeps none of the unused room."""
    counts = np.concatenate([np.diff(own.first_split, append=n) for own, _, n in parts])
    splits = concat_each([Splits(*(field[:n] for field in own)) for _, own, n in parts])
    parents = concat_each([_head(own.parents, n) for own, _, n in parts])
    ends = concat_each([_head(own.leaves, n + len(own.first_split)) for own, _, n in parts])
    children = np.concatenate([own.children[: 2 * n] for own, _, n in parts])
    number = np.concatenate([own.number[:n] for own, _, n in parts])
    trees, no_bounds = HOST.arange(len(counts), "int32"), np.empty((len(ends.size), 0))
    leaves = LeafNodes(*ends, trees.repeat(counts + 1), no_bounds)
    return ByTree(
        running_total(counts), children, splits, parents, trees.repeat(counts), number, leaves
    )


def _head(nodes: Slices, count: int) -> Slices:
    return Slices(nodes.start[:count], nodes.size[:count])
