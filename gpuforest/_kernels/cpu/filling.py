"""From a node's gathered codes to its slots. Only the adding itself goes row by row."""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu import histogram, sides
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.quantising import Sums
from gpuforest._kernels.cpu.vectors import (
    LANES,
    lane_numbers,
    load,
    load_as,
    store,
    width_of,
)
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, Workspace
from gpuforest._rules.binning import bin_of
from gpuforest._rules.categories import recode

_TILE_ROWS = MAX_RANKED_ROWS


@step
def fill(
    table: EncodedTable, search: SplitParameters, sums: Sums, n_candidates: int, work: Workspace
) -> None:
    size, slots = sums.n_rows, work.layout.slots
    if table.kinds.shape[0]:
        _recode_levels(size, n_candidates, work)
    if sums.are_left:
        sides.fill(table, search, sums, n_candidates, work)
        return
    if size <= MAX_RANKED_ROWS:
        _rank_buckets(size, n_candidates, work)
    # Four candidates go together. Alone, the rows of one bucket would wait for each other.
    for first_candidate in range(0, n_candidates, 4):
        count = min(n_candidates - first_candidate, 4)
        for first in range(0, size, _TILE_ROWS):
            n_rows = min(size - first, _TILE_ROWS)
            for index in range(count):
                _find_slots(first_candidate + index, (first, n_rows), index * _TILE_ROWS, work)
            if table.responses.shape[0]:
                for index in range(count):
                    for row in range(n_rows):
                        slot = slots[at(index * _TILE_ROWS + row)]
                        histogram.add_row(table, search, slot, first + row, 1, work)
                continue
            case, rows = (table.n_classes > 0, count), (work.units, work.response, first, n_rows)
            _add_tile(case, slots, rows, (work.histogram, work.channel_size))
            for row in range(n_rows if search.min_leaf_rows > 1 else 0):
                for index in range(count):
                    slot = slots[at(index * _TILE_ROWS + row)]
                    work.histogram[at(histogram.rows_channel(work) + slot)] += 1


@step
def _recode_levels(size: int, n_candidates: int, work: Workspace) -> None:
    gathered = work.layout.gathered
    for index in range(n_candidates):
        pattern, start = work.candidates[index].pattern, index * gathered.shape[1]
        for first in range(start, start + size if pattern else start, LANES):
            store(gathered, first, recode(pattern, load_as(lane_numbers(), gathered, first)))


@step
def _rank_buckets(size: int, n_candidates: int, work: Workspace) -> None:
    """For each row, count the rows in lower buckets."""
    gathered, slots = work.layout.gathered, work.layout.slots
    for first in range(0, size, width_of(slots)):
        for index in range(n_candidates):
            codes = load_as(load(slots, 0), gathered, index * gathered.shape[1] + first)
            buckets = histogram.ranking_bucket(work.candidates[index], codes)
            store(work.buckets, index * MAX_RANKED_ROWS + first, buckets)
    for index in range(n_candidates):
        if work.candidates[index].is_ranked:
            histogram.count_smaller(work.buckets, index * MAX_RANKED_ROWS, size, work.ranks)


@step
def _find_slots(index: int, tile: tuple[int, int], to: int, work: Workspace) -> None:
    """A candidate's slots for a tile, given as its first row and its number of rows."""
    (first, n_rows), record = tile, work.candidates[at(index)]
    slots, gathered = work.layout.slots, work.layout.gathered
    low, shift, start = record.low, record.shift, index * gathered.shape[1] + first
    layout, is_ranked = histogram.layout_of(record), record.is_ranked
    for row in range(0, n_rows, width_of(slots)):
        codes = load_as(load(slots, 0), gathered, start + row)
        if is_ranked:
            places = load_as(codes, work.ranks, index * MAX_RANKED_ROWS + row)
        else:
            places = bin_of(codes, low, shift)
        store(slots, to + row, histogram.slot_of(layout, codes, places))


_Rows = tuple[Array, Array, int, int]
"""The workspace's units and responses, a tile's first row, and its number of rows."""


@routine
def _add_tile(case: tuple[bool, int], slots: Array, rows: _Rows, out: tuple[Array, int]) -> None:
    """Constant arguments give each case a loop of its own."""
    if case[0]:
        _add_by_count((True, case[1]), slots, rows, out)
    else:
        _add_by_count((False, case[1]), slots, rows, out)


@step
def _add_by_count(
    case: tuple[bool, int], slots: Array, rows: _Rows, out: tuple[Array, int]
) -> None:
    by_class, count = case
    if count == 4:
        _add_rows((by_class, 4), slots, rows, out)
    elif count == 3:
        _add_rows((by_class, 3), slots, rows, out)
    elif count == 2:
        _add_rows((by_class, 2), slots, rows, out)
    else:
        _add_rows((by_class, 1), slots, rows, out)


@step
def _add_rows(case: tuple[bool, int], slots: Array, rows: _Rows, out: tuple[Array, int]) -> None:
    (by_class, count), (units, responses, first, n_rows) = case, rows
    for row in range(n_rows):
        values = units[at(first + row)], responses[at(first + row)]
        one, two = slots[at(row)], slots[at(row + _TILE_ROWS)]  # No load waits behind a store.
        three, four = slots[at(row + 2 * _TILE_ROWS)], slots[at(row + 3 * _TILE_ROWS)]
        histogram.add(by_class, one, values, out)
        if count > 1:
            histogram.add(by_class, two, values, out)
        if count > 2:
            histogram.add(by_class, three, values, out)
        if count > 3:
            histogram.add(by_class, four, values, out)
