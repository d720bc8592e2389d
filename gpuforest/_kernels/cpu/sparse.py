"""The split search on a sparse table, in time proportional to the stored entries.

A column's stored entries in the node are copied to a list. Its other rows hold zero, and their bin
gets the rest of the node's totals. A large node scans each column in its random order. A small
node scans its own rows instead, and so sees only the columns in which it has entries.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import LEAF, EncodedTable, SplitParameters
from gpuforest._kernels.cpu import histogram, random_splits, search
from gpuforest._kernels.cpu.compiler import at, inline
from gpuforest._kernels.cpu.scoring import SearchedNode
from gpuforest._kernels.cpu.vectors import prefetch, trailing_zeros
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, Workspace, rows_channel
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice
from gpuforest._rules import binning, draws, gains
from gpuforest._rules.primitives import to_int

_CODE_BITS, _CODE_MASK = 16, 0xFFFF
_COLUMNS_AHEAD = 32

_Order = tuple[int, int, int]


class SparseWorkspace(NamedTuple):
    listed: Array
    """`offset << 16 | code` for the stored entries of the candidates, column after column."""
    offset_of: Array
    """For each row of the table: its offset in the node plus one, or zero."""
    columns_at: Array
    """The column at each position in the node's order, once it has been looked up."""
    is_early: Array
    """A bit for each of the table's `inverses`: whether a node's search reaches that far."""

    # The entries found by scanning rows, in a linked list for each position in the node's order.
    found: Array
    next_found: Array
    last_found: Array
    """For each position: its latest entry, if its bit is set in `is_held`."""
    is_held: Array


def bytes_needed(table: EncodedTable, params: SplitParameters, size: int) -> tuple[int, int]:
    return 24 * len(table.codes.by_row.code) + 4 * table.n_rows + 22 * table.n_columns + 2**15, 0


def make_shared(table: EncodedTable, params: SplitParameters, n_threads: int) -> Array:
    reach = min(draws.max_columns_searched(params.max_features), table.n_columns)
    return np.packbits(table.codes.inverses < reach, bitorder="little")


def make_scratch(
    table: EncodedTable, params: SplitParameters, n_samples: int, is_early: Array
) -> SparseWorkspace:
    n_stored = table.codes.by_row.code.shape[0] + 1
    return SparseWorkspace(
        listed=np.empty(n_stored, np.int64),
        offset_of=np.zeros(table.n_rows, np.int32),
        columns_at=np.empty(table.n_columns, np.uint32),
        is_early=is_early,
        found=np.empty(n_stored, np.int64),
        next_found=np.empty(n_stored, np.int64),
        last_found=np.empty(table.n_columns, np.int64),
        is_held=np.zeros(table.n_columns // 64 + 1, np.int64),
    )


def best_split(table: EncodedTable, searched: SearchedNode, work: Workspace) -> Choice:
    """Try the node's columns in its random order. Leave the winner's codes in `work.chosen`."""
    params, size = searched.params, searched.sums.n_rows
    n_columns, lists = table.n_columns, work.layout
    order = draws.column_order(searched.key, table.n_shuffles, n_columns)
    max_features = growing.columns_needed(params, size)
    by_row = _scans_rows(table, max_features, size)
    scanned = 0 if by_row else n_columns  # Rows have been scanned for positions below this.
    for offset in range(0 if by_row else size):
        lists.offset_of[at(work.row[offset])] = offset + 1

    best, best_span = Choice(gains.NO_GAIN, LEAF, 0, 0, False), (0, 0)
    position, n_varying, n_listed = 0, 0, 0
    while True:
        count = 0
        while position < n_columns and count < search.columns_at_once(searched, work):
            has_nothing = (best.column == LEAF) & (count == 0)
            if by_row:
                position = _next_held(lists, position, scanned)
            if not (draws.wants_column(position, n_varying, max_features) | has_nothing):
                break
            if position == scanned and by_row:
                reach = min(draws.max_columns_searched(max_features), n_columns)
                scanned = n_columns if scanned else reach
                _scan_rows(table, order, (position, scanned), size, work)
                continue
            if not (by_row or position % _COLUMNS_AHEAD):
                _look_ahead(table, order, position, lists.columns_at)
            column = to_int(lists.columns_at[at(position)])
            if by_row:
                stop = _list_found(lists, position, n_listed)
            else:
                stop = _list_column(table, column, lists, n_listed)
            if _describe(table, column, (n_listed, stop), size, work, count):
                count, n_varying, n_listed = count + 1, n_varying + 1, stop
            position += 1
        if count == 0:
            break
        longest = random_splits.open_ranges(table, size, count, work) if params.random_splits else 0
        search.assign_bins(table, searched, count, longest, work)
        for index in range(count):
            _build_histogram(table, searched, index, work)
        best = search.improve_choice(table, searched, count, work, best)
        for index in range(count):
            candidate = work.candidates[index]
            if candidate.column == best.column:
                best_span = candidate.first_listed, candidate.stop_listed

    for word in range((scanned >> 6) + 1 if by_row else 0):
        lists.is_held[word] = 0
    for offset in range(0 if by_row else size):
        lists.offset_of[at(work.row[offset])] = 0
    if best.column != LEAF:
        for offset in range(size):
            work.chosen[offset] = table.codes.zero_code[at(best.column)]
        for entry in range(best_span[0], best_span[1]):
            listed = lists.listed[at(entry)]
            work.chosen[at(listed >> _CODE_BITS)] = listed & _CODE_MASK
    return best


@inline
def _scans_rows(table: EncodedTable, max_features: int, size: int) -> bool:
    """Whether the node's rows hold fewer entries than the columns that it would scan.

    The fewer entries it holds, the more columns it must scan to find enough that vary.
    """
    n_stored = table.codes.by_row.code.shape[0]
    n_held = size * (n_stored / table.n_rows)
    n_scanned = max_features * (3.0 + 2.0 * table.n_columns / (n_held + 1.0))
    n_scanned = min(n_scanned, table.n_columns, draws.max_columns_searched(max_features))
    return n_held < n_scanned * (n_stored / table.n_columns + 15.0)


@inline
def _scan_rows(
    table: EncodedTable, order: _Order, window: tuple[int, int], size: int, work: Workspace
) -> None:
    """Link up the node's entries whose columns have a position in the window."""
    rows, inverses, lists, n_found = table.codes.by_row, table.codes.inverses, work.layout, 0
    for offset in range(size):
        ahead = rows.first[work.row[at(min(offset + 2, size - 1))]]
        for line in range(0, 128, 16):
            prefetch(rows.other, ahead + line)
        row = to_int(work.row[offset])
        for entry in range(rows.first[at(row)], rows.first[at(row + 1)]):
            column = to_int(rows.other[at(entry)])
            index = at(order[0] + draws.rotated_position(inverses, table.n_columns, order, column))
            if window[0] or lists.is_early[index >> at(3)] >> (index & at(7)) & at(1):
                position = to_int(inverses[index])
                if window[0] <= position < window[1]:
                    lists.found[at(n_found)] = offset << _CODE_BITS | rows.code[at(entry)]
                    lists.next_found[at(n_found)] = position << 32 | column
                    n_found += 1
    for entry in range(n_found):
        position, column = lists.next_found[entry] >> 32, lists.next_found[entry] & 0xFFFFFFFF
        lists.columns_at[at(position)] = column
        word, bit = at(position >> 6), 1 << (position & 63)
        is_held = lists.is_held[word] & bit
        lists.next_found[entry] = lists.last_found[at(position)] if is_held else -1
        lists.last_found[at(position)] = entry
        lists.is_held[word] |= bit


@inline
def _next_held(lists: SparseWorkspace, position: int, stop: int) -> int:
    while position < stop:
        bits = lists.is_held[at(position >> 6)] >> (position & 63)
        if bits:
            return position + trailing_zeros(bits)
        position = (position | 63) + 1
    return stop


@inline
def _list_found(lists: SparseWorkspace, position: int, n_listed: int) -> int:
    entry = lists.last_found[at(position)]
    while entry >= 0:
        lists.listed[at(n_listed)] = lists.found[at(entry)]
        n_listed, entry = n_listed + 1, lists.next_found[at(entry)]
    return n_listed


@inline
def _look_ahead(table: EncodedTable, order: _Order, first: int, columns_at: Array) -> None:
    """Prefetch the next columns. Most are so short that cache misses are their main cost."""
    columns, stop = table.codes.by_column, min(first + _COLUMNS_AHEAD, table.n_columns)
    for position in range(first, stop):
        column = draws.column_at(table.shuffles, table.n_columns, order, position)
        columns_at[at(position)] = column
    for position in range(first, stop):
        column = columns_at[at(position)]
        prefetch(table.codes.zero_code, column)
        prefetch(columns.other, columns.first[column])
        prefetch(columns.code, columns.first[column])


@inline
def _list_column(table: EncodedTable, column: int, lists: SparseWorkspace, n_listed: int) -> int:
    columns = table.codes.by_column
    stop = columns.first[at(column + 1)]
    for first in range(columns.first[at(column)], stop, 64):
        in_node = 0
        for lane in range(min(64, stop - first)):
            in_node |= (lists.offset_of[columns.other[at(first + lane)]] > 0) << lane
        while in_node:
            entry = at(first + trailing_zeros(in_node))
            offset = lists.offset_of[columns.other[entry]] - 1
            lists.listed[at(n_listed)] = offset << _CODE_BITS | columns.code[entry]
            n_listed, in_node = n_listed + 1, in_node & (in_node - 1)
    return n_listed


@inline
def _describe(
    table: EncodedTable, column: int, span: tuple[int, int], size: int, work: Workspace, index: int
) -> bool:
    """Write a listed column's range as candidate `index`, and say whether it varies."""
    if span[0] == span[1]:
        return False
    has_zeros = span[1] - span[0] < size
    zero = to_int(table.codes.zero_code[at(column)])
    low, high = (zero, zero) if has_zeros else (binning.NO_CODE, binning.MISSING)
    has_missing = False
    for entry in range(span[0], span[1]):
        code = work.layout.listed[at(entry)] & _CODE_MASK
        has_missing |= code == binning.MISSING
        low, high = min(low, binning.NO_CODE if code == binning.MISSING else code), max(high, code)
    candidate = work.candidates[at(index)]
    candidate.column, candidate.low, candidate.high = column, low, high
    candidate.has_missing, candidate.n_values = has_missing, span[1] - span[0] + has_zeros
    candidate.first_listed, candidate.stop_listed = span
    return binning.varies(low, high, has_missing)


@inline
def _build_histogram(table: EncodedTable, node: SearchedNode, index: int, work: Workspace) -> None:
    params, sums = node.params, node.sums
    candidate, tile, listed = work.candidates[index], index * MAX_RANKED_ROWS, work.layout.listed
    first, n_stored = candidate.first_listed, candidate.stop_listed - candidate.first_listed
    zero = to_int(table.codes.zero_code[at(candidate.column)])
    has_zeros = candidate.n_values > n_stored
    if candidate.is_ranked:  # All the zeros rank as one value, the last.
        for value in range(candidate.n_values):
            code = listed[at(first + value)] & _CODE_MASK if value < n_stored else zero
            work.bins[at(tile + value)] = histogram.ranking_bin(candidate, code)
        histogram.count_smaller(work.bins, tile, candidate.n_values, work.ranks)
    zero_at = _hist_index(candidate, zero, tile + n_stored, work) if has_zeros else 0
    for value in range(n_stored):
        entry = listed[at(first + value)]
        hist_index = _hist_index(candidate, entry & _CODE_MASK, tile + value, work)
        histogram.add_row(table, params, (hist_index, entry >> _CODE_BITS), 1, work)
        if has_zeros:
            histogram.add_row(table, params, (zero_at, entry >> _CODE_BITS), -1, work)
    if has_zeros:
        for channel in range(sums.n_channels):
            work.histogram[at(work.channel_at[channel] + zero_at)] += work.channel_total[channel]
        if params.min_leaf_rows > 1:
            work.histogram[at(rows_channel(work) + zero_at)] += sums.n_rows


@inline
def _hist_index(candidate: Any, code: int, ranked_as: int, work: Workspace) -> int:
    position = binning.bin_of(code, candidate.low, candidate.shift)
    if candidate.is_ranked:
        position = work.ranks[at(ranked_as)]
    return histogram.hist_index_of(histogram.layout_of(candidate), code, position)
