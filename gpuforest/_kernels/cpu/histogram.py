"""Filling the histograms of a group of candidate columns, laid end to end.

Running sums turn each *slot* into the left side of one cut, in order of rank:

    no missing values   slot = bucket                   the last bucket's slot closes the column
    missing values      slot = cut = 2 * bucket + side  one more slot closes the column

In a small node a bucket's place is taken by its rank among the node's rows. An empty slot only
repeats the cut before it, and so never wins.
"""

from typing import Any

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search, Table
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, filled, load, prefetch, store, width_of
from gpuforest._kernels.cpu.workspace import AHEAD, MAX_RANKED_ROWS, Workspace
from gpuforest._kernels.scalar import code_for
from gpuforest._rules.buckets import MISSING, N_BUCKETS, bucket_of
from gpuforest._rules.categories import hashed_bucket
from gpuforest._rules.primitives import select, to_int

_CACHED_VECTORS = 2**12  # Codes up to this size are still in cache from being measured.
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
    """Add the rows of a dense table."""
    if size <= MAX_RANKED_ROWS:
        _rank_buckets(table, size, n_candidates, work)
    all_have_extras = (search.min_leaf_rows > 1) | (table.responses.shape[0] > 0)
    is_far = size * table.row_width > _CACHED_VECTORS * width_of(table.codes)
    n_plain = 0
    for index in range(n_candidates):
        candidate = work.candidates[index]
        work.plain[at(n_plain)] = index
        n_plain += not (
            candidate.has_missing | candidate.is_ranked | candidate.pattern | all_have_extras
        )
    for first in range(0, size, _TILE_ROWS):
        rows = range(first, min(first + _TILE_ROWS, size))
        for batch in range(0, n_plain, 4):
            # Constant arguments give each case a loop of its own.
            fetches = is_far and (batch == 0 or table.row_width > width_of(table.codes))
            if table.n_classes and fetches:
                _fill_four(table, (True, True), rows, size, batch, n_plain, work)
            elif table.n_classes:
                _fill_four(table, (True, False), rows, size, batch, n_plain, work)
            elif fetches:
                _fill_four(table, (False, True), rows, size, batch, n_plain, work)
            else:
                _fill_four(table, (False, False), rows, size, batch, n_plain, work)
        for index in range(n_candidates if n_plain < n_candidates else 0):
            candidate, tile = work.candidates[index], index * MAX_RANKED_ROWS
            if candidate.is_ranked and not (candidate.has_missing | all_have_extras):
                base = candidate.first
                for offset in rows:
                    slot = base + work.ranks[at(tile + offset)]
                    _add(table.n_classes > 0, slot, _values(work, offset), work)
            elif candidate.pattern and not (candidate.has_missing | all_have_extras):
                _fill_hashed(table, candidate, rows, work)
            elif candidate.has_missing | all_have_extras:
                for offset in rows:
                    code = code_for(
                        candidate.pattern, code_at(table, work, offset, candidate.column)
                    )
                    slot = slot_of(candidate, code, tile + offset, work)
                    add_row(table, search, slot, offset, 1, work)


@step
def _fill_hashed(table: Table, candidate: Any, rows: range, work: Workspace) -> None:
    pattern, column, shift = candidate.pattern, candidate.column, candidate.shift
    base = candidate.first
    for offset in rows:
        bucket = hashed_bucket(pattern, to_int(code_at(table, work, offset, column))) >> shift
        _add(table.n_classes > 0, base + bucket, _values(work, offset), work)


@step
def slot_of(candidate: Any, code: int, ranked_as: int, work: Workspace) -> int:
    place = bucket_of(code, candidate.low, candidate.shift)
    if candidate.is_ranked:
        place = work.ranks[at(ranked_as)]
    last = candidate.stop - 1
    return last + (candidate.first + (place << candidate.has_missing) - last) * (code != MISSING)


@step
def add_row(
    table: Table, search: Search, slot: int, offset: int, sign: int, work: Workspace
) -> None:
    """Add a row to every channel that it belongs in; or, with a `sign` of -1, take it away."""
    units, response = _values(work, offset)
    if table.n_classes:
        _add(True, slot, (sign * units, response), work)
    elif not table.responses.shape[0]:
        _add(False, slot, (sign * units, sign * response), work)
    else:
        work.histogram[at(slot)] += sign * units
        for index in range(table.responses.shape[1]):
            cell = (index + 1) * work.channel_size + slot
            work.histogram[at(cell)] += sign * work.moments[at(response + index)]
    if search.min_leaf_rows > 1:
        work.histogram[at(rows_channel(work) + slot)] += sign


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
    table: Table,
    case: tuple[bool, bool],
    rows: range,
    size: int,
    first: int,
    stop: int,
    work: Workspace,
) -> None:
    """Up to four plain candidates together. Alone, rows of one bucket would wait for each other."""
    one, two = _reader(work, first, stop), _reader(work, first + 1, stop)
    three, four = _reader(work, first + 2, stop), _reader(work, first + 3, stop)
    by_class, fetches = case
    for offset in rows:
        if fetches:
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
def ranking_bucket(candidate: Any, code: int) -> int:
    """Missing values take the highest bucket, so that they do not count as below any other."""
    return bucket_of(code, candidate.low, candidate.shift) | (N_BUCKETS - 1) * (code == MISSING)


@step
def _rank_buckets(table: Table, size: int, n_candidates: int, work: Workspace) -> None:
    """For each row, count the rows in lower buckets."""
    for index in range(n_candidates):
        candidate, tile = work.candidates[index], index * MAX_RANKED_ROWS
        column, low, shift = candidate.column, candidate.low, candidate.shift
        if candidate.is_ranked and candidate.pattern | candidate.has_missing:
            for offset in range(size):
                code = code_for(candidate.pattern, code_at(table, work, offset, column))
                work.buckets[at(tile + offset)] = ranking_bucket(candidate, code)
        elif candidate.is_ranked:
            for offset in range(size):
                code = code_at(table, work, offset, column)
                work.buckets[at(tile + offset)] = bucket_of(code, low, shift)
    for index in range(n_candidates):
        if work.candidates[index].is_ranked:
            count_smaller(work.buckets, index * MAX_RANKED_ROWS, size, work.ranks)


@step
def count_smaller(values: Array, start: int, size: int, out: Array) -> None:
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
