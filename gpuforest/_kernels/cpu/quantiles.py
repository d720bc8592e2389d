"""Quantiles, row by row. The leaves' members are sorted by marking their ranks in a bitmap.

One sort serves any number of quantiles. Where leaves are large, bisection is quicker.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.cpu.vectors import prefetch, trailing_zeros
from gpuforest._kernels.scalar import quantiles
from gpuforest._kernels.scalar.quantiles import Found, Query
from gpuforest._model.members import WHOLE, Members

_LEAVES_WORTH_A_THREAD = 50_000
_MEMBERS_PER_BISECTION = 100  # Sorting this many in each tree takes as long as one bisection.


class RankScratch(NamedTuple):
    """One thread's scratch arrays. The first three are all zero between rows."""

    weight: Array
    """By rank."""
    ranks_used: Array
    """A bit for each rank."""
    words_used: Array
    """A bit for each word of `ranks_used`."""
    entries: Array
    """The entries of `Members.leaf`, for the trees that predict the row."""
    words: Array
    """The words in use, in order."""
    rank: Array
    """The ranks in use, in order."""
    reach: Array
    """The cumulative weight at each of those ranks."""


def find_ranks(kernels: Kernels, members: Members, query: Query) -> Found:
    (n_rows, n_trees), n_values = query.leaves.shape, len(members.values)
    n_words, width = n_values // 64 + 1, 2 * len(query.quantiles)
    found = Found(np.empty((n_rows, width), np.int32), np.empty(n_rows, np.int64))

    def find_part(rows: range) -> None:
        zeros = (np.zeros(size, np.int64) for size in (n_values, n_words, n_words // 64 + 1))
        lists = (np.empty(size, np.int64) for size in (n_trees, n_words, n_values, n_values))
        work = RankScratch(*zeros, *lists)
        _find_ranks(members, query, (rows.start, rows.stop), _MEMBERS_PER_BISECTION, work, found)

    n_threads = max(1, min(kernels.n_threads, query.leaves.size // _LEAVES_WORTH_A_THREAD))
    in_threads(find_part, even_ranges(n_rows, n_rows, n_threads), n_threads)
    return found


@kernel
def _find_ranks(
    members: Members, query: Query, rows: tuple[int, int], limit: int, work: RankScratch, out: Found
) -> None:
    width = out.ranks.shape[1]
    for row in range(rows[0], rows[1]):
        n_members, n_trees = _gather(members, query, row, min(row + 1, rows[1] - 1), work)
        out.n_members[row], n_sorted = n_members, 0
        if n_members <= limit * n_trees * width:
            _mark(members, n_trees, work)
            n_sorted = _list_ranks(_list_words(work), work)
        for column in range(width):
            wanted = query.quantiles[column >> 1]
            position = quantiles.grid_position(wanted, n_members, query.margin)
            needed = quantiles.weight_needed(position, column & 1, n_members, n_trees)
            if n_sorted:
                out.ranks[row, column] = _first_reaching(needed, n_sorted, work)
            else:
                out.ranks[row, column] = quantiles.least_rank(members, query, row, needed)


@inline
def _gather(
    members: Members, query: Query, row: int, ahead: int, work: RankScratch
) -> tuple[int, int]:
    """List a row's entries, and count its members and trees. Prefetch for the row `ahead`."""
    n_trees = 0
    for tree in range(query.leaves.shape[1]):
        first_leaf, leaf = query.first_leaf[at(tree)], query.leaves[at(row), at(tree)]
        prefetch(members.leaf, first_leaf + max(query.leaves[at(ahead), at(tree)], 0))
        work.entries[at(n_trees)] = members.leaf[at(first_leaf + max(leaf, 0))]
        n_trees += leaf != quantiles.LEFT_OUT
    n_members = n_trees
    for entry in work.entries[:n_trees]:
        if entry < 0:
            first = members.first[at(~entry)]
            n_members += members.first[at(~entry + 1)] - first - 1
            prefetch(members.rank, first)
            prefetch(members.reach, first)
    return n_members, n_trees


@inline
def _mark(members: Members, n_trees: int, work: RankScratch) -> None:
    for entry in work.entries[:n_trees]:
        if entry >= 0:
            _add(entry, WHOLE, work)
            continue
        before = 0
        for member in range(members.first[at(~entry)], members.first[at(~entry + 1)]):
            _add(members.rank[at(member)], members.reach[at(member)] - before, work)
            before = members.reach[at(member)]


@inline
def _add(rank: int, weight: int, work: RankScratch) -> None:
    work.weight[at(rank)] += weight
    work.ranks_used[at(rank >> 6)] |= 1 << (rank & 63)
    work.words_used[at(rank >> 12)] |= 1 << (rank >> 6 & 63)


@inline
def _list_words(work: RankScratch) -> int:
    n_words = 0
    for upper in range(work.words_used.shape[0]):
        bits, work.words_used[at(upper)] = work.words_used[at(upper)], 0
        while bits:
            work.words[at(n_words)] = 64 * upper + trailing_zeros(bits)
            bits, n_words = _without_lowest(bits), n_words + 1
    return n_words


@inline
def _list_ranks(n_words: int, work: RankScratch) -> int:
    n_sorted = reach = 0
    for word in work.words[:n_words]:
        bits, work.ranks_used[at(word)] = work.ranks_used[at(word)], 0
        while bits:
            rank = 64 * word + trailing_zeros(bits)
            reach, work.weight[at(rank)] = reach + work.weight[at(rank)], 0
            work.rank[at(n_sorted)], work.reach[at(n_sorted)] = rank, reach
            bits, n_sorted = _without_lowest(bits), n_sorted + 1
    return n_sorted


@inline
def _without_lowest(bits: int) -> int:
    return bits ^ (1 << trailing_zeros(bits))


@inline
def _first_reaching(needed: int, n_sorted: int, work: RankScratch) -> int:
    first, span = 0, n_sorted
    while span > 1:
        half = span >> 1
        first, span = first + half * (work.reach[at(first + half - 1)] < needed), span - half
    return work.rank[at(first)]
