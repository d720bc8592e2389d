"""Random cuts: the last code that each candidate sends left, and the sums on its two sides.

A threshold is a value, and the codebook that places it among the codes is seldom in cache. So all
the candidates look things up together, and their loads overlap.
"""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search, Table
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.vectors import (
    LANES,
    filled,
    lane_numbers,
    load,
    load_as,
    prefetch,
    sum_of,
)
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import cuts
from gpuforest._rules.buckets import bucket_of
from gpuforest._rules.primitives import select, to_int
from gpuforest._rules.thresholds import half_of_run

FEW_ROWS = 16
"""Up to this many, looking up each row's value takes fewer loads than a search."""


@step
def draw_thresholds(table: Table, key: int, size: int, count: int, work: Workspace) -> None:
    """Give each candidate a threshold, and the run of the codebook in which it falls."""
    book = table.codebook
    for index in range(count):
        candidate = work.candidates[index]
        candidate.zero = zero = book.first[at(candidate.column)] - 1
        candidate.found, candidate.span = zero + candidate.low, 1
        if size > 2:  # Any threshold parts two rows alike.
            prefetch(book.least, zero + candidate.low)
            prefetch(book.greatest, zero + candidate.high)
    for index in range(count if size > 2 else 0):
        candidate = work.candidates[index]
        column, low, high = candidate.column, candidate.low, candidate.high
        if high > low + 1 and not cuts.is_categorical(table, column):
            candidate.threshold = cuts.drawn_threshold(table, key, column, low, high)[0]
            candidate.span = high - low


@routine
def find_by_search(least: Array, candidates: Array, count: int) -> None:
    longest = 0
    for index in range(count):
        longest = max(longest, candidates[index].span)
    while longest > 1:
        for index in range(count):
            own = candidates[index]
            own.found, own.span = half_of_run(own.threshold, least, own.found, own.span)
        longest -= longest >> 1


@routine
def find_by_rows(least: Array, candidates: Array, count: int, gathered: Array, size: int) -> None:
    """Settle for the last code that a row has. It parts the rows as the search's code would."""
    for row in range(size if size > 2 else 0):
        for index in range(count):
            own = candidates[index]
            low = own.zero + own.low
            entry = own.zero + to_int(gathered[index, row])
            entry = low + ((entry - low) & -to_int(at(entry - low) < at(own.span)))
            own.found = max(own.found, entry & -to_int(least[at(entry)] <= own.threshold))


@step
def are_plain(table: Table, search: Search, sums: Sums, count: int, work: Workspace) -> bool:
    """Whether `fill_two_buckets` can stand in for adding the rows one by one."""
    has_missing = 0
    for index in range(count):
        has_missing |= work.candidates[index].has_missing
    is_usual = search.min_leaf_rows == 1 and not table.responses.shape[0]
    return is_usual and sums.n_channels == 2 and not has_missing


@step
def fill_two_buckets(table: Table, sums: Sums, count: int, work: Workspace) -> None:
    gathered, zeros = work.layout.gathered, filled(lane_numbers(), 0)
    for index in range(count):
        candidate, units, second = work.candidates[index], zeros, zeros
        low, shift = candidate.low, candidate.shift
        for first in range(0, sums.n_rows, LANES):  # Beyond the node, rows have no units.
            codes = load_as(zeros, gathered, index * gathered.shape[1] + first)
            is_left = bucket_of(codes, low, shift) == 0
            own, response = select(is_left, load(work.units, first), 0), load(work.response, first)
            units += own
            if table.n_classes:
                second += select(response == work.channel_at[1], own, 0)
            else:
                second += select(own == 0, 0, response)
        left_second = sum_of(second)
        left_first = sum_of(units) - (left_second if table.n_classes else 0)
        for channel, left in enumerate((left_first, left_second)):
            cell = work.channel_at[channel] + candidate.first
            work.histogram[at(cell)] = left
            work.histogram[at(cell + 1)] = work.channel_total[channel] - left
