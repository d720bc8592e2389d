"""Quantiles, row by row. Members are sorted by marking their ranks in a bitmap.

That serves any number of levels at once. Where leaves are large, bisection is quicker.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.vectors import prefetch
from gpuforest._kernels.scalar.quantiles import (
    LEFT_OUT,
    Found,
    Query,
    grid_position,
    least_rank,
    weight_needed,
)
from gpuforest._model.members import WHOLE, Members

_LEAVES_WORTH_A_THREAD = 50_000
_MEMBERS_PER_BISECTION = 100  # In each tree: about as many are sorted in the time that one takes.


class Tally(NamedTuple):
    """One thread's workspace. The first three are all zero between rows."""

    weight: Array
    """By rank."""
    ranks_used: Array
    """A bit for each rank."""
    words_used: Array
    """A bit for each word of `ranks_used`."""
    entries: Array
    """Of `Members.leaf`, for the trees that have a say."""
    words: Array
    """The words in use, in order."""
    rank: Array
    """The ranks in use, in order."""
    reach: Array
    """The weight up to each of those."""


def find_ranks(kernels: Kernels, members: Members, query: Query) -> Found:
    (n_rows, n_trees), n_values = query.leaves.shape, len(members.values)
    found = Found(
        np.empty((n_rows, 2 * len(query.quantiles)), np.int32), np.empty(n_rows, np.int64)
    )
    n_words = n_values // 64 + 1

    def find_part(rows: range) -> None:
        zeros = (np.zeros(size, np.int64) for size in (n_values, n_words, n_words // 64 + 1))
        lists = (np.empty(size, np.int64) for size in (n_trees, n_words, n_values, n_values))
        tally = Tally(*zeros, *lists)
        _find_ranks(members, query, (rows.start, rows.stop), _MEMBERS_PER_BISECTION, tally, found)

    n_threads = max(1, min(kernels.n_threads, query.leaves.size // _LEAVES_WORTH_A_THREAD))
    in_threads(find_part, even_ranges(n_rows, n_rows, n_threads), n_threads)
    return found


@kernel
def _find_ranks(
    members: Members, query: Query, rows: tuple[int, int], limit: int, tally: Tally, found: Found
) -> None:
    width = found.ranks.shape[1]
    for row in range(rows[0], rows[1]):
        n_members, n_trees = _gather(members, query, row, min(row + 1, rows[1] - 1), tally)
        found.n_members[row], n_sorted = n_members, 0
        if n_members <= limit * n_trees * width:
            _mark(members, n_trees, tally)
            n_sorted = _list_ranks(_list_words(tally), tally)
        for column in range(width):
            position = grid_position(query.quantiles[column >> 1], n_members, query.margin)
            needed = weight_needed(position, column & 1, n_members, n_trees)
            if n_sorted:
                found.ranks[row, column] = _first_reaching(needed, n_sorted, tally)
            else:
                found.ranks[row, column] = least_rank(members, query, row, needed)


@step
def _gather(members: Members, query: Query, row: int, ahead: int, tally: Tally) -> tuple[int, int]:
    """List a row's entries, and count its members and trees. Fetch those of the row `ahead`."""
    n_trees = 0
    for tree in range(query.leaves.shape[1]):
        first_leaf, leaf = query.first_leaf[at(tree)], query.leaves[at(row), at(tree)]
        prefetch(members.leaf, first_leaf + max(query.leaves[at(ahead), at(tree)], 0))
        tally.entries[at(n_trees)] = members.leaf[at(first_leaf + max(leaf, 0))]
        n_trees += leaf != LEFT_OUT
    n_members = n_trees
    for entry in tally.entries[:n_trees]:
        if entry < 0:
            first = members.first[at(~entry)]
            n_members += members.first[at(~entry + 1)] - first - 1
            prefetch(members.rank, first)
            prefetch(members.reach, first)
    return n_members, n_trees


@step
def _mark(members: Members, n_trees: int, tally: Tally) -> None:
    for entry in tally.entries[:n_trees]:
        if entry >= 0:
            _add(entry, WHOLE, tally)
            continue
        before = 0
        for member in range(members.first[at(~entry)], members.first[at(~entry + 1)]):
            _add(members.rank[at(member)], members.reach[at(member)] - before, tally)
            before = members.reach[at(member)]


@step
def _add(rank: int, weight: int, tally: Tally) -> None:
    tally.weight[at(rank)] += weight
    tally.ranks_used[at(rank >> 6)] |= 1 << (rank & 63)
    tally.words_used[at(rank >> 12)] |= 1 << (rank >> 6 & 63)


@step
def _list_words(tally: Tally) -> int:
    n_words = 0
    for group in range(tally.words_used.shape[0]):
        bits, tally.words_used[at(group)] = tally.words_used[at(group)], 0
        while bits:
            tally.words[at(n_words)] = 64 * group + trailing_zeros(bits)
            bits, n_words = _without_lowest(bits), n_words + 1
    return n_words


@step
def _list_ranks(n_words: int, tally: Tally) -> int:
    n_sorted = reach = 0
    for word in tally.words[:n_words]:
        bits, tally.ranks_used[at(word)] = tally.ranks_used[at(word)], 0
        while bits:
            rank = 64 * word + trailing_zeros(bits)
            reach, tally.weight[at(rank)] = reach + tally.weight[at(rank)], 0
            tally.rank[at(n_sorted)], tally.reach[at(n_sorted)] = rank, reach
            bits, n_sorted = _without_lowest(bits), n_sorted + 1
    return n_sorted


@step
def _without_lowest(bits: int) -> int:
    return bits ^ (1 << trailing_zeros(bits))


@step
def _first_reaching(needed: int, n_sorted: int, tally: Tally) -> int:
    first, span = 0, n_sorted
    while span > 1:
        half = span >> 1
        first, span = first + half * (tally.reach[at(first + half - 1)] < needed), span - half
    return tally.rank[at(first)]
