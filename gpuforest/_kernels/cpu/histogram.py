"""Filling the histograms of a group of candidate columns, laid end to end.

Running sums turn each *slot* into the left side of one cut, in order of rank:

    no missing values   slot = bucket                   the last bucket's slot closes the column
    missing values      slot = cut = 2 * bucket + side  one more slot closes the column

In a small node a bucket's place is taken by its rank among the node's rows. An empty slot only
repeats the cut before it, and so never wins.
"""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search, Table
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, filled, load, prefetch, store
from gpuforest._kernels.cpu.workspace import AHEAD, MAX_RANKED_ROWS, Workspace
from gpuforest._rules.buckets import MISSING, N_BUCKETS, bucket_of
from gpuforest._rules.primitives import select

_CACHED_ROWS, _CACHED_BYTES = 2**12, 2**22
_TILE_ROWS = 128  # Their codes stay in cache from one candidate to the next.


@step
def rows_channel(work: Workspace) -> int:
    """Where the channel that counts rows starts. It is filled only under `min_samples_leaf`."""
    return work.histogram.shape[0] - work.channel_size


@step
def code_at(table: Table, work: Workspace, offset: int, column: int) -> int:
    return table.codes.flat[at(work.row_at[at(offset)] + column)]


@step
def fill(table: Table, search: Search, size: int, n_candidates: int, work: Workspace) -> None:
    if size <= MAX_RANKED_ROWS:
        _rank_buckets(table, size, n_candidates, work)
    n_plain = 0
    for index in range(n_candidates):
        candidate = work.candidates[index]
        work.plain[at(n_plain)] = index
        n_plain += not (candidate.has_missing | candidate.is_ranked | (search.min_leaf_rows > 1))
    for first in range(0, size, _TILE_ROWS):
        rows = range(first, min(first + _TILE_ROWS, size))
        for batch in range(0, n_plain, 4):
            if table.n_classes:  # A constant argument gives each task a loop of its own.
                _fill_four(table, True, rows, size, batch, n_plain, work)
            else:
                _fill_four(table, False, rows, size, batch, n_plain, work)
        for index in range(n_candidates):
            candidate = work.candidates[index]
            if candidate.has_missing or search.min_leaf_rows > 1:
                _fill_with_extras(table, search, rows, index, work)
            elif candidate.is_ranked:
                base, tile = candidate.first, index * MAX_RANKED_ROWS
                for offset in rows:
                    slot = base + work.ranks[at(tile + offset)]
                    _add(table.n_classes > 0, slot, _values(work, offset), work)


@step
def _values(work: Workspace, offset: int) -> tuple[int, int]:
    return work.units[at(offset)], work.response[at(offset)]


@step
def _add(by_class: bool, slot: int, values: tuple[int, int], work: Workspace) -> None:
    units, response = values
    if by_class:
        work.histogram[at(response + slot)] += units
    else:
        work.histogram[at(slot)] += units
        work.histogram[at(work.channel_size + slot)] += response


@step
def _fill_four(
    table: Table, by_class: bool, rows: range, size: int, first: int, stop: int, work: Workspace
) -> None:
    """Up to four plain candidates together. Alone, rows of one bucket would wait for each other."""
    one, two = _reader(work, first, stop), _reader(work, first + 1, stop)
    three, four = _reader(work, first + 2, stop), _reader(work, first + 3, stop)
    is_far = size > _CACHED_ROWS and table.codes.size * table.codes.itemsize > _CACHED_BYTES
    for offset in rows:
        if is_far:
            row_at = work.row_at[at(min(offset + AHEAD, size - 1))]
            prefetch(table.codes, row_at + one[0])
            prefetch(table.codes, row_at + two[0])
            prefetch(table.codes, row_at + three[0])
            prefetch(table.codes, row_at + four[0])
        row_at, values = work.row_at[at(offset)], _values(work, offset)
        _add(by_class, _slot(table, row_at, one), values, work)
        if first + 1 < stop:
            _add(by_class, _slot(table, row_at, two), values, work)
            if first + 2 < stop:
                _add(by_class, _slot(table, row_at, three), values, work)
                if first + 3 < stop:
                    _add(by_class, _slot(table, row_at, four), values, work)


@step
def _reader(work: Workspace, index: int, stop: int) -> tuple[int, int, int]:
    """A column, its shift, and a `low` lowered so that buckets come out as slots."""
    candidate = work.candidates[at(work.plain[at(min(index, stop - 1))])]
    return candidate.column, candidate.low - (candidate.first << candidate.shift), candidate.shift


@step
def _slot(table: Table, row_at: int, reader: tuple[int, int, int]) -> int:
    column, low, shift = reader
    return bucket_of(table.codes.flat[at(row_at + column)], low, shift)


@step
def _fill_with_extras(
    table: Table, search: Search, rows: range, index: int, work: Workspace
) -> None:
    """One candidate's tile, minding missing values and counting rows."""
    candidate = work.candidates[at(index)]
    column, low, shift = candidate.column, candidate.low, candidate.shift
    base, last, doubling = candidate.first, candidate.stop - 1, candidate.has_missing
    is_ranked = candidate.is_ranked
    for offset in rows:
        code = code_at(table, work, offset, column)
        place = bucket_of(code, low, shift)
        if is_ranked:
            place = work.ranks[at(index * MAX_RANKED_ROWS + offset)]
        slot = last + (base + (place << doubling) - last) * (code != MISSING)
        _add(table.n_classes > 0, slot, _values(work, offset), work)
        if search.min_leaf_rows > 1:
            work.histogram[at(rows_channel(work) + slot)] += 1


@step
def _rank_buckets(table: Table, size: int, n_candidates: int, work: Workspace) -> None:
    """For each row, count the rows in lower buckets. Missing values count as the highest."""
    for index in range(n_candidates):
        candidate, tile = work.candidates[index], index * MAX_RANKED_ROWS
        column, low, shift = candidate.column, candidate.low, candidate.shift
        if candidate.is_ranked:
            for offset in range(size):
                code = code_at(table, work, offset, column)
                if_missing = (N_BUCKETS - 1) * (code == MISSING)
                work.buckets[at(tile + offset)] = bucket_of(code, low, shift) | if_missing
    for index in range(n_candidates):
        if work.candidates[index].is_ranked:
            _count_smaller(work.buckets, index * MAX_RANKED_ROWS, size, work.ranks)


@step
def _count_smaller(values: Array, start: int, size: int, out: Array) -> None:
    for first in range(start, start + size, VECTOR_BYTES):
        own = load(values, first)
        count = filled(own, 0)
        for other in range(start, start + size):
            count = select(own > values[at(other)], count + 1, count)
        store(out, first, count)


@step
def close_columns(search: Search, sums: Sums, n_candidates: int, work: Workspace) -> None:
    """Make running sums return to zero at each column's end, and try missing on both sides."""
    for channel in range(sums.n_channels):
        _close(work.channel_at[channel], work.channel_total[channel], n_candidates, work)
    if search.min_leaf_rows > 1:
        _close(rows_channel(work), sums.n_rows, n_candidates, work)


@step
def _close(channel_at: int, total: int, n_candidates: int, work: Workspace) -> None:
    histogram = work.histogram
    for index in range(n_candidates):
        candidate = work.candidates[index]
        last = channel_at + candidate.stop - 1
        if candidate.has_missing:
            missing = histogram[at(last)]
            for slot in range(channel_at + candidate.first, last, 2):
                histogram[at(slot)] += missing
                histogram[at(slot + 1)] = -missing
        histogram[at(last)] -= total
