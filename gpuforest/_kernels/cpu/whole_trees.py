"""Growing trees from root to leaves within a kernel. A tree's nodes wait in a queue, by level."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays.backend import HOST
from gpuforest._arrays.operations import concat_each, running_total
from gpuforest._kernels.contract import ByTree, Frontier, LeafNodes, Slices, Splits
from gpuforest._kernels.cpu.compiler import at, inline
from gpuforest._kernels.scalar import growing


class TreeProgress(NamedTuple):
    first: int
    stop: int
    """These two bound the next level, in the queue."""
    depth: int
    n_splits: int
    """Of all the trees so far."""
    n_started: int
    """The number of trees that have been started."""


class WholeTrees(NamedTuple):
    """Trees to grow one after another, and the arrays to write them to."""

    roots: Frontier
    max_depth: int
    samples_per_call: int
    """A call ends with the level in which it has split this many, so that Ctrl-C can act."""
    out: ByTree


def empty_output(n_trees: int, n_leaves: int, is_raw: bool) -> ByTree:
    """There are fewer splits than leaves, so a spare entry takes the write of a node that fails."""
    start, size, tree, number, *leaves = HOST.empty_fields(n_leaves, ("int32",) * 7)
    return ByTree(
        first_split=np.empty(n_trees + 1, np.int64),
        children=np.empty(2 * n_leaves, np.int32),
        splits=Splits.unset(HOST, n_leaves, is_raw),
        parents=Slices(start, size),
        tree=tree,
        number=number,
        leaves=LeafNodes._make([*leaves, np.empty((n_leaves, 0))]),
    )


@inline
def begin_tree(trees: WholeTrees, tree: int, n_splits: int, queue: Frontier) -> None:
    roots, trees.out.first_split[tree] = trees.roots, n_splits
    queue.start[0], queue.size[0] = roots.start[tree], roots.size[tree]
    queue.tree[0], queue.key[0] = roots.tree[tree], roots.key[tree]


@inline
def record_node(out: ByTree, queue: Frontier, node: tuple[int, int, int], is_split: bool) -> None:
    """`node` holds its tree, its number in the tree, and the number of all the earlier splits."""
    tree, number, n_splits = node
    first_split = out.first_split[at(tree)]
    start, size = queue.start[at(number)], queue.size[at(number)]
    own_splits = n_splits - first_split
    if is_split:
        to, reference = at(n_splits), own_splits
        out.parents.start[to], out.parents.size[to] = start, size
        out.tree[to], out.number[to] = queue.tree[0], number
        growing.write_children(queue, number, out.splits.left_size[to], queue, 2 * own_splits + 1)
    else:
        leaf, first_leaf = number - own_splits, first_split + tree  # A tree has one leaf more.
        to, reference = at(first_leaf + leaf), ~leaf
        out.leaves.start[to], out.leaves.size[to], out.leaves.tree[to] = start, size, queue.tree[0]
    if number:
        out.children[at(2 * first_split + number - 1)] = reference


def filled_part(out: ByTree, n_splits: int) -> ByTree:
    out.first_split[-1], n_leaves = n_splits, n_splits + len(out.first_split) - 1
    return ByTree(
        out.first_split,
        out.children[: 2 * n_splits],
        Splits(*(field[:n_splits] for field in out.splits)),
        Slices(*(field[:n_splits] for field in out.parents)),
        out.tree[:n_splits],
        out.number[:n_splits],
        LeafNodes(*(field[:n_leaves] for field in out.leaves)),
    )


def join(parts: list[ByTree]) -> ByTree:
    if len(parts) == 1:
        return parts[0]
    first_split, *others = zip(*parts, strict=True)
    fields = (concat_each(own) if isinstance(own[0], tuple) else np.concat(own) for own in others)
    return ByTree._make([running_total(np.concat(list(map(np.diff, first_split)))), *fields])
