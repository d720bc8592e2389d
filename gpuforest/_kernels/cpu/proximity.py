"""The closest rows to each row, in working memory that grows with the rows and not their square.

A row usually counts its meetings by going through its leaves' members. Where those leaves are
large, it first tries a search that stops once no row that it has not met can be among the closest.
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
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.vectors import prefetch

_LARGE_LEAF = 64
_SEARCH_DIVISOR = 2  # The search gives up after half of the steps that counting takes.
_STEPS_PER_FETCH = 16  # What it costs to fetch another row's leaves.
_SPENT = 2**62


class Work(NamedTuple):
    n_cooccurrences: Array
    """int32 (others): zero between rows."""
    met: Array
    """int32 (others + 1): those with a count."""
    best: Array
    """int64: a heap of `closeness`, with the least on top."""
    smallest: Array
    """int64 (trees): a heap of the row's leaves, as `size << ROW_BITS | tree`."""
    start: Array
    stop: Array
    """int64 (trees): the row's leaf, as a slice of the tree's `members`."""


def nearest(meetings: Cooccurrences, rows: range, top_k: int) -> Pairs:
    n_trees, n_others = meetings.members.shape
    top_k = min(top_k, n_others)
    work = Work(
        np.zeros(n_others, np.int32),
        np.empty(n_others + 1, np.int32),
        np.empty(top_k, np.int64),
        *np.empty((3, n_trees), np.int64),
    )
    pairs = Pairs(*(np.empty(len(rows) * top_k, dtype) for dtype in (np.int32, np.int32, float)))
    n_pairs = _list_nearest(meetings, (rows.start, rows.stop), work, pairs)
    return Pairs(*(field[:n_pairs].copy() for field in pairs))


@kernel
def _list_nearest(meetings: Cooccurrences, rows: tuple[int, int], work: Work, out: Pairs) -> int:
    n_pairs, top_k = 0, work.best.shape[0]
    for row in range(rows[0], rows[1]):
        if meetings.is_square:
            work.n_cooccurrences[row] = 1  # So that it is never listed as newly met.
        n_met, is_settled = _search(meetings, row, _find_members(meetings, row, work), work)
        if not is_settled:
            _forget(n_met, work)
            n_met = _count(meetings, work)
            if n_met > top_k:
                work.best[:] = 0
                for index in range(n_met):
                    _offer(meetings, row, work.met[index], work)
        for index in range(min(n_met, top_k)):
            other = LAST_ROW - (work.best[index] & LAST_ROW) if n_met > top_k else work.met[index]
            out.row[n_pairs], out.other[n_pairs] = row, other
            out.proximity[n_pairs] = proximity_of(
                meetings, row, other, work.n_cooccurrences[at(other)]
            )
            n_pairs += 1
        _forget(n_met, work)
        if meetings.is_square:
            work.n_cooccurrences[row] = 0
    return n_pairs


@step
def _find_members(meetings: Cooccurrences, row: int, work: Work) -> int:
    """Note where the members of a row's leaves are, start to fetch them, and say how many."""
    n_members = 0
    for tree in range(meetings.leaves.shape[1]):
        leaf = meetings.leaves[at(row), at(tree)]
        slot = meetings.first_leaf[at(tree)] + max(leaf, 0)
        work.start[tree] = meetings.first_member[at(slot)]
        work.stop[tree] = meetings.first_member[at(slot + (leaf >= 0))]
        prefetch(meetings.members[at(tree)], work.start[tree])
        n_members += work.stop[tree] - work.start[tree]
    return n_members


@step
def _count(meetings: Cooccurrences, work: Work) -> int:
    """Count all of a row's meetings, and say how many rows it met."""
    n_met = 0
    for tree in range(meetings.leaves.shape[1]):
        members = meetings.members[at(tree)]
        for index in range(work.start[tree], work.stop[tree]):
            work.met[at(n_met)] = other = members[at(index)]
            before = work.n_cooccurrences[at(other)]
            work.n_cooccurrences[at(other)] = before + 1
            n_met += before == 0
    return n_met


@step
def _search(meetings: Cooccurrences, row: int, n_members: int, work: Work) -> tuple[int, bool]:
    """Go through a row's leaves from the smallest, comparing it in full with each new member.

    A row that was in none of the leaves so far can meet it only in the rest. Returns how many rows
    it met, and whether the closest are known.
    """
    n_trees = meetings.leaves.shape[1]
    # Out of bag there is no such bound, as a single meeting can be a share of 1.
    if meetings.left_out.shape[0] or n_members < n_trees * max(_LARGE_LEAF, work.best.shape[0]):
        return 0, False
    work.smallest[:], work.best[:] = 0, 0
    for tree in range(n_trees):
        _replace_least(work.smallest, (work.stop[tree] - work.start[tree]) << ROW_BITS | tree)
    n_met, steps_left = 0, n_members // _SEARCH_DIVISOR
    for n_unvisited in range(n_trees, 0, -1):
        tree = work.smallest[0] & LAST_ROW
        _replace_least(work.smallest, _SPENT)
        for index in range(work.start[tree], work.stop[tree]):
            other = meetings.members[at(tree), at(index)]
            if closeness(n_unvisited / n_trees, other) <= work.best[0]:
                break  # Later members lose ties too.
            steps_left -= 1
            if work.n_cooccurrences[at(other)] == 0:
                work.met[at(n_met)], n_met = other, n_met + 1
                steps_left -= _STEPS_PER_FETCH + _compare(meetings, row, other, work)
            if steps_left < 0:
                return n_met, False
    return n_met, True


@step
def _compare(meetings: Cooccurrences, row: int, other: int, work: Work) -> int:
    """Offer a row, unless it soon misses too often to be kept. Returns the trees looked at."""
    own, theirs = meetings.leaves[at(row)], meetings.other_leaves[at(other)]
    n_trees, n_misses = own.shape[0], 0
    most_misses = n_trees - ((work.best[0] >> ROW_BITS) * n_trees >> ROW_BITS)
    for tree in range(n_trees):
        n_misses += own[at(tree)] != theirs[at(tree)]
        if n_misses > most_misses:
            work.n_cooccurrences[at(other)] = 1
            return tree
    work.n_cooccurrences[at(other)] = n_trees - n_misses
    _offer(meetings, row, other, work)
    return n_trees


@step
def _offer(meetings: Cooccurrences, row: int, other: int, work: Work) -> None:
    key = closeness(proximity_of(meetings, row, other, work.n_cooccurrences[at(other)]), other)
    if key > work.best[0]:
        _replace_least(work.best, key)


@step
def _replace_least(heap: Array, key: int) -> None:
    hole = 0
    while 2 * hole + 1 < heap.shape[0]:
        child = 2 * hole + 1
        child += child + 1 < heap.shape[0] and heap[at(child + 1)] < heap[at(child)]
        if key <= heap[at(child)]:
            break
        heap[at(hole)], hole = heap[at(child)], child
    heap[at(hole)] = key


@step
def _forget(n_met: int, work: Work) -> None:
    for index in range(n_met):
        work.n_cooccurrences[at(work.met[at(index)])] = 0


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
