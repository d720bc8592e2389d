"""Each row's nearest neighbours by leaf co-occurrence, in memory that is linear in the rows.

A row usually counts its co-occurrences by going through the members of its leaves. If those leaves
are large, it first tries a search that stops once no unseen row can be among the nearest.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cooccurrence import (
    LAST_ROW,
    ROW_BITS,
    Cooccurrences,
    Pairs,
    closeness,
    proximity_of,
)
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.cpu.vectors import prefetch

_LARGE_LEAF = 64
_SEARCH_DIVISOR = 2  # The search gives up after half of the steps that counting takes.
_STEPS_PER_FETCH = 16  # What it costs to fetch another row's leaves.
_VISITED = 2**62


class NeighbourScratch(NamedTuple):
    n_cooccurrences: Array
    """int32 (others): zero between rows."""
    seen: Array
    """int32 (others + 1): the rows whose count is not zero."""
    best: Array
    """int64: a heap of `closeness`, with the least on top."""
    smallest: Array
    """int64 (trees): a heap of the row's leaves, as `size << ROW_BITS | tree`."""
    start: Array
    stop: Array
    """int64 (trees): the row's leaf, as a slice of the tree's `members`."""


def nearest(lookup: Cooccurrences, rows: range, top_k: int) -> Pairs:
    n_trees, n_others = lookup.members.shape
    top_k = min(top_k, n_others)
    work = NeighbourScratch(
        np.zeros(n_others, np.int32),
        np.empty(n_others + 1, np.int32),
        np.empty(top_k, np.int64),
        *np.empty((3, n_trees), np.int64),
    )
    pairs = Pairs(*(np.empty(len(rows) * top_k, dtype) for dtype in (np.int32, np.int32, float)))
    n_pairs = _list_nearest(lookup, (rows.start, rows.stop), work, pairs)
    return Pairs(*(field[:n_pairs].copy() for field in pairs))


@kernel
def _list_nearest(
    lookup: Cooccurrences, rows: tuple[int, int], work: NeighbourScratch, out: Pairs
) -> int:
    n_pairs, top_k, counts = 0, work.best.shape[0], work.n_cooccurrences
    for row in range(rows[0], rows[1]):
        if lookup.is_square:
            counts[row] = 1  # This keeps the row out of its own neighbours.
        n_seen, is_settled = _search(lookup, row, _find_members(lookup, row, work), work)
        if not is_settled:
            _clear(n_seen, work)
            n_seen = _count(lookup, work)
            if n_seen > top_k:
                work.best[:] = 0
                for index in range(n_seen):
                    _offer(lookup, row, work.seen[index], work)
        for index in range(min(n_seen, top_k)):
            other = LAST_ROW - (work.best[index] & LAST_ROW) if n_seen > top_k else work.seen[index]
            out.row[n_pairs], out.other[n_pairs] = row, other
            out.proximity[n_pairs] = proximity_of(lookup, row, other, counts[at(other)])
            n_pairs += 1
        _clear(n_seen, work)
        if lookup.is_square:
            counts[row] = 0
    return n_pairs


@inline
def _find_members(lookup: Cooccurrences, row: int, work: NeighbourScratch) -> int:
    """Locate and prefetch the members of a row's leaves, and return how many there are."""
    n_members = 0
    for tree in range(lookup.leaves.shape[1]):
        leaf = lookup.leaves[at(row), at(tree)]
        position = lookup.first_leaf[at(tree)] + max(leaf, 0)
        work.start[tree] = lookup.first_member[at(position)]
        work.stop[tree] = lookup.first_member[at(position + (leaf >= 0))]
        prefetch(lookup.members[at(tree)], work.start[tree])
        n_members += work.stop[tree] - work.start[tree]
    return n_members


@inline
def _count(lookup: Cooccurrences, work: NeighbourScratch) -> int:
    """Count all of a row's co-occurrences, and return how many other rows it has seen."""
    n_seen = 0
    for tree in range(lookup.leaves.shape[1]):
        members = lookup.members[at(tree)]
        for index in range(work.start[tree], work.stop[tree]):
            work.seen[at(n_seen)] = other = members[at(index)]
            before = work.n_cooccurrences[at(other)]
            work.n_cooccurrences[at(other)] = before + 1
            n_seen += before == 0
    return n_seen


@inline
def _search(
    lookup: Cooccurrences, row: int, n_members: int, work: NeighbourScratch
) -> tuple[int, bool]:
    """Go through a row's leaves from the smallest, comparing it in full with each new member.

    A row that was in none of the leaves so far can share only the remaining ones, which bounds its
    proximity. Returns how many rows were seen, and whether the nearest are known.
    """
    n_trees = lookup.leaves.shape[1]
    # Out of bag there is no such bound, as one co-occurrence can give a proximity of 1.
    if lookup.left_out.shape[0] or n_members < n_trees * max(_LARGE_LEAF, work.best.shape[0]):
        return 0, False
    work.smallest[:], work.best[:] = 0, 0
    for tree in range(n_trees):
        size = work.stop[tree] - work.start[tree]
        _replace_least(work.smallest, size << ROW_BITS | tree)
    n_seen, steps_left = 0, n_members // _SEARCH_DIVISOR
    for n_unvisited in range(n_trees, 0, -1):
        tree = work.smallest[0] & LAST_ROW
        _replace_least(work.smallest, _VISITED)
        for index in range(work.start[tree], work.stop[tree]):
            other = lookup.members[at(tree), at(index)]
            if closeness(n_unvisited / n_trees, other) <= work.best[0]:
                break  # Later members lose ties too.
            steps_left -= 1
            if work.n_cooccurrences[at(other)] == 0:
                work.seen[at(n_seen)], n_seen = other, n_seen + 1
                steps_left -= _STEPS_PER_FETCH + _compare(lookup, row, other, work)
            if steps_left < 0:
                return n_seen, False
    return n_seen, True


@inline
def _compare(lookup: Cooccurrences, row: int, other: int, work: NeighbourScratch) -> int:
    """Offer a row to the heap, unless too many leaves differ. Return the trees compared."""
    own, theirs = lookup.leaves[at(row)], lookup.other_leaves[at(other)]
    n_trees, n_misses = own.shape[0], 0
    most_misses = n_trees - ((work.best[0] >> ROW_BITS) * n_trees >> ROW_BITS)
    for tree in range(n_trees):
        n_misses += own[at(tree)] != theirs[at(tree)]
        if n_misses > most_misses:
            work.n_cooccurrences[at(other)] = 1
            return tree
    work.n_cooccurrences[at(other)] = n_trees - n_misses
    _offer(lookup, row, other, work)
    return n_trees


@inline
def _offer(lookup: Cooccurrences, row: int, other: int, work: NeighbourScratch) -> None:
    key = closeness(proximity_of(lookup, row, other, work.n_cooccurrences[at(other)]), other)
    if key > work.best[0]:
        _replace_least(work.best, key)


@inline
def _replace_least(heap: Array, key: int) -> None:
    hole = 0
    while 2 * hole + 1 < heap.shape[0]:
        child = 2 * hole + 1
        child += child + 1 < heap.shape[0] and heap[at(child + 1)] < heap[at(child)]
        if key <= heap[at(child)]:
            break
        heap[at(hole)], hole = heap[at(child)], child
    heap[at(hole)] = key


@inline
def _clear(n_seen: int, work: NeighbourScratch) -> None:
    for index in range(n_seen):
        work.n_cooccurrences[at(work.seen[at(index)])] = 0


def sums_over_leaves(leaves: Array, most_leaves: int, values: Array) -> Array:
    totals = np.zeros(leaves.shape[1], np.int64)
    _add_leaf_sums(leaves, values, np.empty(most_leaves, np.int64), totals)
    return totals


@kernel
def _add_leaf_sums(leaves: Array, values: Array, sums: Array, totals: Array) -> None:
    for tree in range(leaves.shape[0]):
        leaf = leaves[tree]
        sums[:] = 0
        for row in range(leaf.shape[0]):
            sums[at(leaf[at(row)])] += values[at(row)]
        for row in range(leaf.shape[0]):
            totals[at(row)] += sums[at(leaf[at(row)])]
