"""Building the histograms of some candidate columns, which lie end to end in one array.

A running sum turns each entry into the left side of one split candidate. The histogram index is:

    without missing values   bin               and the last bin's entry closes the column
    with missing values      2 * bin + side    and one more entry closes the column

A small node uses a bin's rank among its rows in place of the bin. An empty entry only repeats the
split candidate before it, and so never wins. Random splits on a dense table need none of this.
"""

from typing import Any

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu import random_splits, vectors
from gpuforest._kernels.cpu.compiler import at, inline, noinline
from gpuforest._kernels.cpu.node_sums import NodeSums
from gpuforest._kernels.cpu.vectors import LANES, filled, load, load_as, store, width_of
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, Workspace, rows_channel
from gpuforest._rules.binning import MISSING, N_BINS, bin_of
from gpuforest._rules.categories import recode
from gpuforest._rules.primitives import where

_TILE_ROWS = MAX_RANKED_ROWS


@inline
def build(
    table: EncodedTable, params: SplitParameters, sums: NodeSums, n_candidates: int, work: Workspace
) -> None:
    size, indices = sums.n_rows, work.layout.hist_indices
    if table.kinds.shape[0]:
        _recode_categories(size, n_candidates, work)
    if sums.are_left:
        random_splits.sum_left_sides(table, params, sums, n_candidates, work, work.thresholds)
        return
    if size <= MAX_RANKED_ROWS:
        _rank_bins(size, n_candidates, work)
    # Four candidates are interleaved, or additions to one bin would wait for each other.
    for first_candidate in range(0, n_candidates, 4):
        count = min(n_candidates - first_candidate, 4)
        for first in range(0, size, _TILE_ROWS):
            n_rows = min(size - first, _TILE_ROWS)
            for index in range(count):
                _find_indices(first_candidate + index, (first, n_rows), index * _TILE_ROWS, work)
            if table.responses.shape[0]:
                for index in range(count):
                    for row in range(n_rows):
                        hist_index = indices[at(index * _TILE_ROWS + row)]
                        add_row(table, params, (hist_index, first + row), 1, work)
                continue
            case, rows = (table.n_classes > 0, count), (work.units, work.response, first, n_rows)
            _add_tile(case, indices, rows, (work.histogram, work.channel_size))
            for row in range(n_rows if params.min_leaf_rows > 1 else 0):
                for index in range(count):
                    hist_index = indices[at(index * _TILE_ROWS + row)]
                    work.histogram[at(rows_channel(work) + hist_index)] += 1


@inline
def _recode_categories(size: int, n_candidates: int, work: Workspace) -> None:
    gathered = work.layout.gathered
    for index in range(n_candidates):
        pattern, start = work.candidates[index].pattern, index * gathered.shape[1]
        for first in range(start, start + size if pattern else start, LANES):
            codes = load_as(vectors.lane_numbers(), gathered, first)
            store(gathered, first, recode(pattern, codes))


@inline
def _rank_bins(size: int, n_candidates: int, work: Workspace) -> None:
    """Rank each row of a small node, by counting the rows in lower bins."""
    gathered, indices = work.layout.gathered, work.layout.hist_indices
    for first in range(0, size, width_of(indices)):
        for index in range(n_candidates):
            codes = load_as(load(indices, 0), gathered, index * gathered.shape[1] + first)
            bins = ranking_bin(work.candidates[index], codes)
            store(work.bins, index * MAX_RANKED_ROWS + first, bins)
    for index in range(n_candidates):
        if work.candidates[index].is_ranked:
            count_smaller(work.bins, index * MAX_RANKED_ROWS, size, work.ranks)


@inline
def _find_indices(index: int, tile: tuple[int, int], to: int, work: Workspace) -> None:
    """Compute a candidate's histogram indices for a tile, given as (first row, number of rows)."""
    (first, n_rows), record = tile, work.candidates[at(index)]
    indices, gathered = work.layout.hist_indices, work.layout.gathered
    low, shift, start = record.low, record.shift, index * gathered.shape[1] + first
    layout, is_ranked = layout_of(record), record.is_ranked
    for row in range(0, n_rows, width_of(indices)):
        codes = load_as(load(indices, 0), gathered, start + row)
        if is_ranked:
            positions = load_as(codes, work.ranks, index * MAX_RANKED_ROWS + row)
        else:
            positions = bin_of(codes, low, shift)
        store(indices, to + row, hist_index_of(layout, codes, positions))


_Rows = tuple[Array, Array, int, int]
"""The workspace's units and responses, a tile's first row, and its number of rows."""
_Out = tuple[Array, int]
"""The histogram and its channel size."""


@noinline
def _add_tile(case: tuple[bool, int], indices: Array, rows: _Rows, out: _Out) -> None:
    """Add a tile's rows. Passing constants down gives each case a specialised loop."""
    if case[0]:
        _add_by_count((True, case[1]), indices, rows, out)
    else:
        _add_by_count((False, case[1]), indices, rows, out)


@inline
def _add_by_count(case: tuple[bool, int], indices: Array, rows: _Rows, out: _Out) -> None:
    by_class, count = case
    if count == 4:
        _add_rows((by_class, 4), indices, rows, out)
    elif count == 3:
        _add_rows((by_class, 3), indices, rows, out)
    elif count == 2:
        _add_rows((by_class, 2), indices, rows, out)
    else:
        _add_rows((by_class, 1), indices, rows, out)


@inline
def _add_rows(case: tuple[bool, int], indices: Array, rows: _Rows, out: _Out) -> None:
    (by_class, count), (units, responses, first, n_rows) = case, rows
    for row in range(n_rows):
        values = units[at(first + row)], responses[at(first + row)]
        one, two = indices[at(row)], indices[at(row + _TILE_ROWS)]  # Loads before stores.
        three, four = indices[at(row + 2 * _TILE_ROWS)], indices[at(row + 3 * _TILE_ROWS)]
        add_values(by_class, one, values, out)
        if count > 1:
            add_values(by_class, two, values, out)
        if count > 2:
            add_values(by_class, three, values, out)
        if count > 3:
            add_values(by_class, four, values, out)


@inline
def layout_of(candidate: Any) -> tuple[int, int, int]:
    return candidate.first, candidate.stop, candidate.has_missing


@inline
def hist_index_of(layout: tuple[int, int, int], code: Array, position: Array) -> Array:
    """`position` is the code's bin, or that bin's rank."""
    first, stop, has_missing = layout
    if has_missing:
        return where(code == MISSING, stop - 1, position + position + first)
    return position + first


@inline
def add_row(
    table: EncodedTable, params: SplitParameters, row: tuple[int, int], sign: int, work: Workspace
) -> None:
    """Add a row, given as (histogram index, offset), to its channels. A `sign` of -1 subtracts."""
    hist_index, offset = row
    units, response = work.units[at(offset)], work.response[at(offset)]
    if table.n_classes or not table.responses.shape[0]:
        by_class = table.n_classes > 0
        values = sign * units, response if by_class else sign * response
        add_values(by_class, hist_index, values, (work.histogram, work.channel_size))
    else:
        work.histogram[at(hist_index)] += sign * units
        for index in range(table.responses.shape[1]):
            entry = (index + 1) * work.channel_size + hist_index
            work.histogram[at(entry)] += sign * work.moments[at(response + index)]
    if params.min_leaf_rows > 1:
        work.histogram[at(rows_channel(work) + hist_index)] += sign


@inline
def add_values(by_class: bool, hist_index: int, values: tuple[int, int], out: _Out) -> None:
    """Add a row's units and response, with one output."""
    (units, response), (entries, channel_size) = values, out
    if by_class:
        entries[at(response + hist_index)] += units
    else:
        entries[at(hist_index)] += units
        entries[at(channel_size + hist_index)] += response


@inline
def ranking_bin(candidate: Any, code: Array) -> Array:
    """Missing values take the highest bin, so that they do not count as below any other value."""
    return where(code == MISSING, N_BINS - 1, bin_of(code, candidate.low, candidate.shift))


@inline
def count_smaller(values: Array, start: int, size: int, out: Array) -> None:
    for first in range(start, start + size, vectors.VECTOR_BYTES):
        own = load(values, first)
        count = filled(own, 0)
        for other in range(start, start + size):
            count = where(own > values[at(other)], count + 1, count)
        store(out, first, count)


@inline
def close_columns(params: SplitParameters, sums: NodeSums, count: int, work: Workspace) -> None:
    """Make running sums return to zero at each column's end, and try missing on both sides."""
    for channel in range(sums.n_channels):
        _close(work.channel_at[channel], work.channel_total[channel], count, work)
    if params.min_leaf_rows > 1:
        _close(rows_channel(work), sums.n_rows, count, work)


@inline
def _close(channel_at: int, total: int, n_candidates: int, work: Workspace) -> None:
    histogram = work.histogram
    for index in range(n_candidates):
        candidate = work.candidates[index]
        last = channel_at + candidate.stop - 1
        if candidate.has_missing:
            missing = histogram[at(last)]
            for hist_index in range(channel_at + candidate.first, last, 2):
                histogram[at(hist_index)] += missing
                histogram[at(hist_index + 1)] = -missing
        histogram[at(last)] -= total
