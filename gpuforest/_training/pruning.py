"""Cutting back trees that were grown level by level: `max_leaf_nodes` and `ccp_alpha`."""

import heapq
import itertools

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of
from gpuforest._arrays.operations import interleave, running_total, take, where_true
from gpuforest._model.forest import Forest
from gpuforest._rules.primitives import to_int
from gpuforest._training.grown import Grown

_Link = tuple[float, float, int]
"""Splits that are cut together: minus their mean gain, their total gain, and their number."""


def within_reach(levels: list[Grown], newest: Grown, max_leaf_nodes: int) -> Array:
    """Which nodes of the newest level best-first growth splits, among the splits known so far.

    Deeper levels can only add competing splits, so the other nodes need never be grown.
    """
    is_split = best_first_splits(Grown.join([*levels, newest]), max_leaf_nodes)
    return is_split[is_split.shape[0] - newest.nodes.tree.shape[0] :]


def best_first_splits(grown: Grown, max_leaf_nodes: int) -> Array:
    """For each node, whether best-first growth splits it."""
    backend = backend_of(grown.nodes.tree)
    xp = backend.xp
    node = where_true(grown.nodes.is_split)
    if node.shape[0] < max_leaf_nodes:
        return grown.nodes.is_split
    n_trees = int(xp.max(grown.nodes.tree)) + 1
    parent = xp.where(node < n_trees, backend.arange(node.shape[0]), (node - n_trees) // 2)
    tree = to_int(take(grown.nodes.tree, node))
    made = _first_reached(tree, parent, grown.splits.gain, max_leaf_nodes - 1)
    made = xp.concat([backend.zeros(1, "bool"), made])
    return grown.nodes.is_split & take(made, running_total(grown.nodes.is_split)[1:])


def _first_reached(tree: Array, parent: Array, gain: Array, budget: int) -> Array:
    """Mark the first `budget` splits of each tree. A root is its own parent.

    Best-first growth always splits the open leaf of greatest gain (the earlier, on a tie). So it
    reaches splits in the order of the worst rank on their path from the root. The splits that share
    a worst rank hang below one split, the *gate*, and follow the same rule once that is made.
    """
    backend = backend_of(tree)
    xp = backend.xp
    n_splits = tree.shape[0]
    rank = xp.argsort(xp.argsort(-gain, stable=True)) + 1  # Rank 0 marks a split that is made.
    first_key = tree * (n_splits + 1)
    while True:
        worst = _worst_on_path(rank, parent)
        key = first_key + worst
        keys = xp.concat([xp.sort(key), backend.full(1, 2**62, "int64")])
        first = xp.searchsorted(keys, first_key)
        cutoff = take(keys, xp.minimum(first + budget, n_splits))
        made = key < cutoff
        has_room = xp.searchsorted(keys, cutoff) - first < budget
        gate = (key == cutoff) & (rank == worst) & has_room
        if not bool(xp.any(gate)):
            return made
        rank = xp.where(made | gate, 0, rank)


def _worst_on_path(rank: Array, ancestor: Array) -> Array:
    """Each round doubles the length of the path that a split has looked up."""
    xp = backend_of(rank).xp
    while True:
        rank = xp.maximum(rank, take(rank, ancestor))
        further = take(ancestor, ancestor)
        if bool(xp.all(further == ancestor)):
            return xp.maximum(rank, take(rank, ancestor))
        ancestor = further


def by_cost_complexity(grown: Grown, price: Array) -> Grown:
    """Keep the subtree that gains most when each split costs its tree's `price`.

    A branch that only breaks even is pruned.
    """
    backend = backend_of(price)
    xp, nodes = backend.xp, grown.nodes
    profit = backend.zeros(nodes.tree.shape, "float64")
    profit[nodes.is_split] = grown.splits.gain - take(price, nodes.tree[nodes.is_split])
    bounds = [0, price.shape[0]]
    while bounds[-1] < nodes.tree.shape[0]:
        n_splits = int(xp.count_nonzero(nodes.is_split[bounds[-2] : bounds[-1]]))
        bounds.append(bounds[-1] + 2 * n_splits)
    levels = [slice(*pair) for pair in itertools.pairwise(bounds)]

    pays: list[Array] = []
    below = backend.zeros(0, "float64")
    for level in reversed(levels):
        total, is_split = xp.asarray(profit[level], copy=True), nodes.is_split[level]
        if below.shape[0]:
            total[is_split] = total[is_split] + (below[0::2] + below[1::2])
        pays.insert(0, total > 0.0)
        below = xp.maximum(total, 0.0)
    kept = [pays[0]]
    for level, own in zip(levels, pays[1:], strict=False):
        parent_kept = kept[-1][nodes.is_split[level]]
        kept.append(own & interleave(parent_kept, parent_kept))
    return grown.cut_back(xp.concat(kept))


def weakest_links(tree: Forest) -> tuple[Array, Array]:
    """The mean and the total gain of each group of splits that pruning cuts, in order.

    A split that gains no more than the strongest link below it stands or falls with that link, so
    the two merge. Each subtree keeps its links in a heap, and the smaller heap moves into the
    larger: the time is near-linear, where cutting one link after another is quadratic.
    """
    tree = tree.at(HOST)
    children, gains = tree.routes.children.tolist(), tree.statistics.gain.tolist()
    heaps: dict[int, list[_Link]] = {}
    for split in reversed(range(len(gains))):
        heap, other = heaps.pop(children[2 * split], []), heaps.pop(children[2 * split + 1], [])
        if len(heap) < len(other):
            heap, other = other, heap
        for link in other:
            heapq.heappush(heap, link)
        total, count = gains[split], 1
        while heap and -heap[0][0] >= total / count:
            _, gain, n_splits = heapq.heappop(heap)
            total, count = total + gain, count + n_splits
        heapq.heappush(heap, (-total / count, total, count))
        heaps[split] = heap
    links = np.array(sorted(heaps.get(0, []), reverse=True)).reshape(-1, 3)
    return -links[:, 0], links[:, 1]
