"""Random cuts: the last code that each candidate sends left.

A threshold is a value, and the codebook that places it among the codes is seldom in cache. So all
the candidates look things up together, and their loads overlap.
"""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Codebook, Table
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.vectors import prefetch
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import cuts
from gpuforest._rules.draws import column_key
from gpuforest._rules.primitives import larger, select, smaller, to_int
from gpuforest._rules.thresholds import half_of_run, random_threshold

_FEW_ROWS = 8
"""Up to this many, looking up each row's value is quicker than a long search."""

_TIER_BITS = 3


def tiers_of(codebook: Codebook) -> tuple[Array, Array]:
    """The first value in each cache line of the codebook, and the first in each line of those."""
    fine = np.ascontiguousarray(codebook.least[:: 1 << _TIER_BITS])
    return fine, np.ascontiguousarray(fine[:: 1 << _TIER_BITS])


@step
def open_runs(table: Table, size: int, count: int, work: Workspace) -> int:
    """Give each candidate the run of the codebook that its cut falls in. Return the longest."""
    book, longest = table.codebook, 1
    for index in range(count):
        own = work.candidates[index]
        own.zero = zero = book.first[at(own.column)] - 1
        needs_draw = (size > 2) & ~cuts.is_categorical(table, own.column)  # Any cut parts two rows.
        own.found, own.span = zero + own.low, max((own.high - own.low) * needs_draw, 1)
        prefetch(book.least, own.found)
        prefetch(book.least, own.found + own.span)
        longest = max(longest, own.span)
    return longest


@step
def find_among_rows(table: Table, key: int, size: int, count: int, work: Workspace) -> None:
    """Find the cuts of a dense table's candidates, whose codes have been gathered."""
    least, gathered, longest = (
        table.codebook.least,
        work.layout.gathered,
        open_runs(table, size, count, work),
    )
    if longest == 1:
        return
    by_rows = size <= _FEW_ROWS and longest > 1 << size
    for row in range(size if by_rows else 0):
        for index in range(count):
            prefetch(least, work.candidates[index].zero + gathered[index, row])
    draw_thresholds(least, key, work.candidates, count)
    if by_rows:
        _find_by_rows(least, work.candidates, count, gathered, size)
        return
    if longest > 1 << 3 * _TIER_BITS:
        fine, coarse = work.layout.tiers
        _narrow(coarse, 2 * _TIER_BITS, work.candidates, count)
        _narrow(fine, _TIER_BITS, work.candidates, count)
        longest = 1 << _TIER_BITS
    find_by_search(least, work.candidates, count, longest)


@routine
def draw_thresholds(least: Array, key: int, candidates: Array, count: int) -> None:
    for index in range(count):
        own = candidates[index]
        last = own.found + own.span * (own.span > 1)
        own.threshold = random_threshold(column_key(key, own.column), least, own.found, last)


@routine
def find_by_search(ordered: Array, candidates: Array, count: int, longest: int) -> None:
    while longest > 1:
        for index in range(count):
            own = candidates[index]
            own.found, own.span = half_of_run(own.threshold, ordered, own.found, own.span)
        longest -= longest >> 1


@routine
def _narrow(tier: Array, bits: int, candidates: Array, count: int) -> None:
    """Shorten each run to one entry's worth of a tier."""
    longest = 1
    for index in range(count):
        own = candidates[index]
        own.run_start, own.run_stop = own.found, own.found + own.span
        own.found >>= bits
        own.span = (own.run_stop - 1 >> bits) + 1 - own.found
        longest = max(longest, own.span)
    find_by_search(tier, candidates, count, longest)
    for index in range(count):
        own = candidates[index]
        stop = min(own.found + 1 << bits, own.run_stop)
        own.found = max(own.found << bits, own.run_start)
        own.span = stop - own.found


@routine
def _find_by_rows(least: Array, candidates: Array, count: int, gathered: Array, size: int) -> None:
    """Settle for the last code that a row has. It parts the rows as the search's code would."""
    for index in range(count):
        own = candidates[index]
        zero, first, found = own.zero, own.found, own.found
        for row in range(size if own.span > 1 else 0):
            entry = larger(zero + to_int(gathered[index, row]), first)
            found = larger(found, select(least[at(entry)] <= own.threshold, entry, 0))
        own.found = smaller(found, first + own.span - 1)
