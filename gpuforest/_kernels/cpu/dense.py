"""The split search on a dense table. A node's codes are first gathered for each candidate column.

The table is held in both row-major and column-major order. Rows suit a small node, because one
cache line gives the ranges of many columns. A node that holds a large fraction of the rows, or
that needs only a few of many columns, reads far less memory from the column-major copy.

A column that is constant in a node is constant in all its descendants, so they do not read it.

A raw table is read in place, a column at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import aligned_empty, aligned_zeros
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import LEAF, EncodedTable, SplitParameters
from gpuforest._kernels.cpu import few_rows, histogram, random_splits, raw, search, vectors
from gpuforest._kernels.cpu.compiler import at, inline, inline_by_layout, noinline
from gpuforest._kernels.cpu.compress import WORD
from gpuforest._kernels.cpu.scoring import SearchedNode
from gpuforest._kernels.cpu.vectors import LANES, filled, load, load_as, prefetch, store, width_of
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, Workspace, as_matrix, sizes
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice, Node
from gpuforest._rules import binning, draws, gains
from gpuforest._rules.binning import MISSING
from gpuforest._rules.primitives import maximum, minimum, to_int

ROWS_AHEAD = 48
"""How many rows ahead a pass over a node prefetches codes."""

_SAMPLES_PER_WORD = 8  # So that `handed_down` takes two bytes for each sample.
_CODES_PER_TASK = 2**17
_CACHED_VECTORS = 2**12  # This many vectors are still in cache after the pass for ranges.

# Measured costs, in units of copying one code.
_LINE_OF_A_COLUMN, _LINE_OF_A_ROW, _STARTING_A_LOOP = 1.5, 6.0, 20.0


class DenseWorkspace(NamedTuple):
    by_column: Any
    """(columns, rows), shared by all threads; or `RawValues`."""
    goes_left: Array
    """(words, histogram size): with random splits, a bit for each row of the node."""
    gathered: Array
    """(candidates, rows of the node)"""
    hist_indices: Array
    """The histogram indices of a tile of rows, for the four candidates that are added together."""
    row_at: Array
    """Where each of the node's rows starts in the table's codes; then the first row's again."""
    extremes: Array
    """Three rows: the least code, the least `code - 1` (missing values wrap), and the greatest."""
    measured_for: Array
    """For each vector of columns: the serial number of the node whose `extremes` are held."""
    history: Array
    """The current node's serial number, and moving averages of the columns that nodes read.

    The first is of the nodes that are too small to inherit constant columns.
    """
    constant: Array
    """A bit for each column that the node or one of its ancestors found to be constant."""
    handed_down: Array
    """(blocks of samples, 2, words): `constant` of the last node to start, or to stop, in a block.

    A left child starts where its parent did, and a right child stops where its parent did. Only
    nodes of at least a block's size take part, so any two that share an entry lie on one path.
    """
    block_bits: int


def make_shared(table: EncodedTable, params: SplitParameters, n_threads: int) -> Array:
    """The column-major copy of the codes, or a view of a raw table."""
    if table.is_raw:
        return as_matrix(table.codes)
    columns = np.empty((table.n_columns, table.n_rows), table.codes.dtype)

    def copy(rows: range) -> None:
        columns[:, rows.start : rows.stop] = table.codes[rows.start : rows.stop, : len(columns)].T

    n_rows = max(_CODES_PER_TASK // table.row_width, 256)
    in_threads(copy, even_ranges(table.n_rows, n_rows), n_threads)
    return columns


def code_type(table: EncodedTable) -> np.dtype:
    return np.dtype(np.uint8) if table.is_raw else table.codes.dtype


def _gathered_layout(
    table: EncodedTable, params: SplitParameters, largest_node: int
) -> tuple[int, int, np.dtype]:
    """The shape and type of `gathered`. Its rows are padded, and start in different cache sets."""
    length = (largest_node // vectors.VECTOR_BYTES + 2 | 1) * vectors.VECTOR_BYTES
    dtype = np.promote_types(code_type(table), np.uint16)  # Recoded categories need 16 bits.
    return min(sizes(table)[1], params.max_features), length, dtype


def _goes_left_shape(params: SplitParameters, count: int, length: int) -> tuple[int, int]:
    """The shape of `goes_left`. A column with missing values has four split candidates."""
    return length // WORD if params.random_splits else 0, 4 * count + LANES


def bytes_needed(table: EncodedTable, params: SplitParameters, size: int) -> tuple[int, int]:
    """For `make_scratch` with nodes of up to `size` rows, and for `make_shared`."""
    count, length, dtype = _gathered_layout(table, params, size)
    n_words = math.prod(_goes_left_shape(params, count, length))
    n_shared = 0 if table.is_raw else table.codes.itemsize * table.n_rows * table.n_columns
    return count * length * dtype.itemsize + 8 * (size + table.is_raw * size + n_words), n_shared


def make_scratch(
    table: EncodedTable, params: SplitParameters, n_samples: int, columns: Array
) -> DenseWorkspace:
    largest_node, n_words = min(n_samples, table.n_rows), -(-table.n_columns // WORD)
    width = vectors.VECTOR_BYTES // code_type(table).itemsize
    n_vectors = -(-table.n_columns // width)
    # If one vector holds a whole row, then constant columns cost nothing and no node inherits.
    block = _SAMPLES_PER_WORD * n_words if n_vectors > 1 or table.is_raw else n_samples + 1
    block_bits = (block - 1).bit_length()
    count, length, dtype = _gathered_layout(table, params, largest_node)
    row_at = aligned_empty(largest_node + LANES, np.int64)
    if table.is_raw:
        columns = raw.RawValues(columns, row_at, aligned_empty(largest_node, np.float64))
    return DenseWorkspace(
        by_column=columns,
        goes_left=np.empty(_goes_left_shape(params, count, length), np.int64),
        gathered=aligned_empty(count * length, dtype).reshape(count, length),
        hist_indices=aligned_zeros(4 * MAX_RANKED_ROWS, np.uint32),
        row_at=row_at,
        extremes=aligned_zeros(3 * n_vectors * width, code_type(table)).reshape(3, -1),
        measured_for=aligned_zeros(n_vectors, np.float64),
        history=aligned_zeros(3, np.float64),
        constant=aligned_empty(n_words, np.int64),
        handed_down=np.zeros(((n_samples >> block_bits) + 1, 2, n_words), np.int64),
        block_bits=block_bits,
    )


@inline
def _inherits(size: int, dense: DenseWorkspace) -> bool:
    return size >> dense.block_bits > 0


@inline
def _inherit_constants(node: Node, dense: DenseWorkspace) -> bool:
    """Return whether the node inherits any."""
    start, stop = at(node.start >> dense.block_bits), at(node.stop >> dense.block_bits)
    any_known = 0
    for word in range(dense.constant.shape[0] * _inherits(node.stop - node.start, dense)):
        known = dense.handed_down[start, 0, word] | dense.handed_down[stop, 1, word]
        dense.constant[word] = known
        any_known |= known
    return any_known != 0


@inline
def _hand_down_constants(node: Node, dense: DenseWorkspace) -> None:
    start, stop = at(node.start >> dense.block_bits), at(node.stop >> dense.block_bits)
    for word in range(dense.constant.shape[0] * _inherits(node.stop - node.start, dense)):
        dense.handed_down[start, 0, word] = dense.handed_down[stop, 1, word] = dense.constant[word]


def _choose_order(
    dense: DenseWorkspace, table: EncodedTable, size: int, max_features: int, rows: Array
) -> bool:
    """Decide whether the node reads the column-major copy. The forest is the same either way."""
    dense.history[0] += 1.0
    n_tried = max(dense.history[1 + _inherits(size, dense)], max_features)
    per_line = width_of(table.codes)
    n_lines = (table.n_columns - 1) // per_line + 1
    n_lines_read = n_lines * n_tried / (n_lines + n_tried - 1)
    by_row = n_lines_read * (_LINE_OF_A_ROW * size + _STARTING_A_LOOP) + max_features * size
    lines_of_column = min(table.n_rows / per_line, size)
    if n_tried * (size + _LINE_OF_A_COLUMN * lines_of_column + _STARTING_A_LOOP) < by_row:
        return True
    for first in range(0, size, LANES):
        store(dense.row_at, first, load_as(vectors.lane_numbers(), rows, first) * table.row_width)
    store(dense.row_at, size, filled(vectors.lane_numbers(), dense.row_at[0]))
    return False


def _open_raw(
    dense: DenseWorkspace, table: EncodedTable, size: int, max_features: int, rows: Array
) -> bool:
    raw.open_node(dense.by_column, rows, size)
    return True


_open_node = inline_by_layout(_choose_order, _open_raw)
_read_column = inline_by_layout(
    lambda dense, node, column, rows, out: _from_column(
        dense.by_column[at(column)], rows, node.sums.n_rows, out
    ),
    lambda dense, node, column, rows, out: raw.side_codes(
        dense.by_column, node.key, column, node.sums.n_rows, out
    ),
)


@inline
def _eight_from(rows: Array, first: int) -> tuple[int, ...]:
    """Eight entries of a node's list of rows, which is padded to a whole vector."""
    one = rows[at(first)], rows[at(first + 1)], rows[at(first + 2)], rows[at(first + 3)]
    two = rows[at(first + 4)], rows[at(first + 5)], rows[at(first + 6)], rows[at(first + 7)]
    return one + two


@inline
def _copy(codes: Array, offset: int, starts: tuple[int, ...], out: Array, to: int) -> None:
    out.flat[at(to)] = codes.flat[at(offset + starts[0])]
    out.flat[at(to + 1)] = codes.flat[at(offset + starts[1])]
    out.flat[at(to + 2)] = codes.flat[at(offset + starts[2])]
    out.flat[at(to + 3)] = codes.flat[at(offset + starts[3])]
    out.flat[at(to + 4)] = codes.flat[at(offset + starts[4])]
    out.flat[at(to + 5)] = codes.flat[at(offset + starts[5])]
    out.flat[at(to + 6)] = codes.flat[at(offset + starts[6])]
    out.flat[at(to + 7)] = codes.flat[at(offset + starts[7])]


@inline
def _prefetch_eight(codes: Array, offset: int, starts: tuple[int, ...]) -> None:
    prefetch(codes, offset + starts[0])
    prefetch(codes, offset + starts[1])
    prefetch(codes, offset + starts[2])
    prefetch(codes, offset + starts[3])
    prefetch(codes, offset + starts[4])
    prefetch(codes, offset + starts[5])
    prefetch(codes, offset + starts[6])
    prefetch(codes, offset + starts[7])


@noinline
def _from_column(column: Array, rows: Array, size: int, out: Array) -> tuple[int, int, bool]:
    """Copy a node's codes. Return the least and the greatest, and whether any is missing."""
    for first in range(0, size, LANES):
        _copy(column, 0, _eight_from(rows, first), out, first)
    least = greatest = filled(load(out, 0), out[0])
    store(out, size, least)
    below_least_real = least - 1
    for first in range(0, size, width_of(out)):
        codes = load(out, first)
        least, greatest = minimum(least, codes), maximum(greatest, codes)
        below_least_real = minimum(below_least_real, codes - 1)
    low, high = to_int(vectors.least_of(below_least_real)) + 1, vectors.greatest_of(greatest)
    return low, to_int(high), vectors.least_of(least) == MISSING


@noinline
def _from_rows(
    codes: Array, row_at: Array, size: int, wanted: tuple[Array, int], out: Array
) -> None:
    """Gather a node's codes for some candidates, from the row-major table."""
    (candidates, count), width = wanted, codes.shape[1]
    is_far = size > ROWS_AHEAD and size * width > _CACHED_VECTORS * width_of(codes)
    n_lines = (width - 1) // width_of(codes) + 1
    n_fetched = is_far * min(count, n_lines)
    # The inner loops have the same length in every node, so their exits are predicted.
    for first in range(0, size, LANES):
        for index in range(n_fetched):
            column = candidates[index].column if count < n_lines else index * width_of(codes)
            ahead = min(first + ROWS_AHEAD, size - LANES)
            _prefetch_eight(codes, column, _eight_from(row_at, ahead))
        starts = _eight_from(row_at, first)
        for index in range(count):
            _copy(codes, candidates[index].column, starts, out, index * out.shape[1] + first)


@inline
def _range_by_rows(
    table: EncodedTable, size: int, column: int, dense: DenseWorkspace
) -> tuple[int, int, bool]:
    """A column's least and greatest code in the node, and whether any value is missing."""
    width = width_of(table.codes)
    vector = at(column) // at(width)
    if dense.measured_for[vector] != dense.history[0]:
        dense.measured_for[vector] = dense.history[0]
        _measure(table, size, column & -width, dense)
    low, high = to_int(dense.extremes[1, at(column)]) + 1, to_int(dense.extremes[2, at(column)])
    return low, high, dense.extremes[0, at(column)] == MISSING


@inline
def _measure(table: EncodedTable, size: int, first_column: int, dense: DenseWorkspace) -> None:
    codes, row_at, out = table.codes, dense.row_at, dense.extremes
    if 2 * table.row_width <= width_of(codes):  # A whole load would touch two lines.
        bits = _measure_like(vectors.load_half(codes, 0), codes, row_at, size, first_column, out)
    else:
        bits = _measure_like(load(codes, 0), codes, row_at, size, first_column, out)
    dense.constant[at(first_column >> 6)] |= bits << (first_column & 63)


@inline
def _measure_like(
    like: Array, codes: Array, row_at: Array, size: int, column: int, out: Array
) -> int:
    """Write the `extremes` of a vector of columns, and return a bit for each that is constant."""
    greatest = filled(like, 0)
    least = below_least_real = greatest - 1
    for first in range(0, size, 2):
        ahead = at(first + ROWS_AHEAD if first + ROWS_AHEAD < size else first)
        prefetch(codes, row_at[ahead] + column)
        prefetch(codes, row_at[ahead + at(1)] + column)
        if codes.shape[1] == 2 * width_of(codes):  # The row's second cache line is almost free.
            prefetch(codes, row_at[ahead] + (column ^ width_of(codes)))
            prefetch(codes, row_at[ahead + at(1)] + (column ^ width_of(codes)))
        one = load_as(like, codes, row_at[at(first)] + column)
        two = load_as(like, codes, row_at[at(first + 1)] + column)
        least, greatest = minimum(least, minimum(one, two)), maximum(greatest, maximum(one, two))
        below_least_real = minimum(below_least_real, minimum(one - 1, two - 1))
    store(out, column, least)
    store(out, column + out.shape[1], below_least_real)
    store(out, column + 2 * out.shape[1], greatest)
    return vectors.as_bits(least == greatest)


def best_split(table: EncodedTable, searched: SearchedNode, work: Workspace) -> Choice:
    """Try the node's columns in its random order. Leave the winner's codes in `work.chosen`."""
    params, size, dense = searched.params, searched.sums.n_rows, work.layout
    at_once = min(search.columns_at_once(searched, work), dense.gathered.shape[0])
    order = draws.column_order(searched.key, table.n_shuffles, table.n_columns)
    max_features = growing.columns_needed(params, size)
    by_column = _open_node(dense, table, size, max_features, work.row)
    best = Choice(gains.NO_GAIN, LEAF, 0, 0, False)
    position, n_varying, n_skipped = 0, 0, 0
    has_constants = _inherit_constants(searched.constraints.node, dense)
    while True:
        count = 0
        while position < table.n_columns and count < at_once:
            has_nothing = (best.column == LEAF) & (count == 0)
            if not (draws.wants_column(position, n_varying, max_features) | has_nothing):
                break
            column = draws.column_at(table.shuffles, table.n_columns, order, position)
            position += 1
            if has_constants and dense.constant[at(column >> 6)] >> (column & 63) & 1:
                n_skipped += 1
                continue
            if by_column:
                out = dense.gathered[at(count)]
                low, high, has_missing = _read_column(dense, searched, column, work.row, out)
                is_constant = to_int(not binning.varies(low, high, has_missing))
                dense.constant[at(column >> 6)] |= is_constant << (column & 63)
            else:
                low, high, has_missing = _range_by_rows(table, size, column, dense)
            varies = binning.varies(low, high, has_missing)
            candidate = work.candidates[at(count)]
            candidate.column, candidate.has_missing = column, has_missing
            candidate.low, candidate.high, candidate.n_values = low, high, size
            count, n_varying = count + varies, n_varying + varies
        if count == 0:
            break
        longest = random_splits.open_ranges(table, size, count, work) if params.random_splits else 0
        if not by_column:
            _from_rows(table.codes, dense.row_at, size, (work.candidates, count), dense.gathered)
        for index in range(count if table.order_start.shape[0] else 0):
            _look_up_ranks(table, searched, work.candidates[index], dense.gathered[index])
        if few_rows.applies(table, searched, count, work):
            best = few_rows.improve_choice(searched.sums, count, work, best)
        else:
            search.assign_bins(table, searched, count, longest, work)
            histogram.build(table, params, searched.sums, count, work)
            best = search.improve_choice(table, searched, count, work, best)
        _keep_codes(best.column, size, count, work)
    for offset in range(size if best.pattern < 0 else 0):  # Recode for the chosen subset.
        work.chosen[offset] = growing.code_for(best.pattern, work.chosen[offset])
    _hand_down_constants(searched.constraints.node, dense)
    if max_features == params.max_features:
        average = 1 + _inherits(size, dense)
        dense.history[average] += 0.25 * (position - n_skipped - dense.history[average])
    return best


@inline
def _look_up_ranks(
    table: EncodedTable, searched: SearchedNode, candidate: Any, codes: Array
) -> None:
    """Replace gathered codes by their ranks, if the tree has an order of their column."""
    start = growing.order_start(table, searched.tree, candidate.column)
    if start >= 0:
        ranks = table.category_rank[start:]
        candidate.low, candidate.high = _to_ranks(ranks, searched.sums.n_rows, codes)


@noinline
def _to_ranks(ranks: Array, size: int, codes: Array) -> tuple[int, int]:
    below_low, high = at(-1), at(0)
    for row in range(size):
        rank = at(ranks[codes[at(row)]])
        codes[at(row)] = rank
        below_low, high = min(below_low, rank - at(1)), max(high, rank)  # Missing values wrap.
    return to_int(below_low) + 1, to_int(high)


@inline
def _keep_codes(column: int, size: int, count: int, work: Workspace) -> None:
    """Save the winning column's codes for the partition step, if it is among the candidates."""
    found, gathered = -1, work.layout.gathered
    for index in range(count):
        found += (index + 1) * (work.candidates[index].column == column)
    for first in range(0, size if found >= 0 else 0, width_of(work.chosen)):
        codes = load_as(load(work.chosen, 0), gathered, found * gathered.shape[1] + first)
        store(work.chosen, first, codes)
