"""Copying a node's codes out of a dense table, into one run for each candidate column.

The table is held twice. Rows serve a small node best: one cache line has many columns, whose
ranges come at the price of one. A node with a good share of the rows, or one that needs few of
many columns, reads far less from the copy that lies column by column.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.sifting import WORD
from gpuforest._kernels.cpu.vectors import (
    LANES,
    VECTOR_BYTES,
    filled,
    greatest_of,
    lane_numbers,
    least_of,
    load,
    load_as,
    load_half,
    prefetch,
    store,
    width_of,
)
from gpuforest._kernels.cpu.workspace import (
    MAX_RANKED_ROWS,
    Workspace,
    aligned_zeros,
    most_candidates,
)
from gpuforest._rules.binning import MISSING
from gpuforest._rules.primitives import maximum, minimum, to_int

AHEAD = 48
"""How many rows ahead a pass over a node asks for codes."""

_CODES_PER_TASK = 2**17
_CACHED_VECTORS = 2**12  # Codes up to this size are still in cache from being measured.

# Measured costs, in units of copying one code.
_LINE_OF_A_COLUMN, _LINE_OF_A_ROW, _STARTING_A_LOOP = 1.5, 6.0, 20.0


class DenseWorkspace(NamedTuple):
    by_column: Array
    """(columns, rows), shared by all threads."""
    goes_left: Array
    """(words, slots): with random cuts, a bit for each row of the node."""
    gathered: Array
    """(candidates, rows of the node)"""
    slots: Array
    """Those of a tile of rows, for the candidates that are being added together."""
    row_at: Array
    """Where each of the node's rows starts in the table's codes; then the first row's again."""
    extremes: Array
    """Three rows: the least code, the least `code - 1` (where missing wraps), the greatest code."""
    measured_for: Array
    """For each vector of columns: the count of the node whose `extremes` are held."""
    history: Array
    """How many nodes there have been, and how many columns the latest looked at on average."""


def by_column(table: EncodedTable, n_threads: int) -> Array:
    columns = np.empty((table.n_columns, table.n_rows), table.codes.dtype)

    def copy(rows: range) -> None:
        columns[:, rows.start : rows.stop] = table.codes[rows.start : rows.stop, : len(columns)].T

    in_threads(
        copy, even_ranges(table.n_rows, max(_CODES_PER_TASK // table.row_width, 256)), n_threads
    )
    return columns


def _gathered(
    table: EncodedTable, search: SplitParameters, largest_node: int
) -> tuple[int, int, np.dtype]:
    """A run ends in a vector of slack, and runs start in different cache sets."""
    length = (largest_node // VECTOR_BYTES + 2 | 1) * VECTOR_BYTES
    dtype = np.promote_types(table.codes.dtype, np.uint16)  # Room for recoded levels.
    return min(most_candidates(table), search.max_features), length, dtype


def _marks(search: SplitParameters, count: int, length: int) -> tuple[int, int]:
    """A candidate with missing values has four cuts."""
    return length // WORD if search.random_splits else 0, 4 * count + LANES


def dense_workspace_bytes(table: EncodedTable, search: SplitParameters, largest_node: int) -> int:
    count, length, dtype = _gathered(table, search, largest_node)
    return count * length * dtype.itemsize + 8 * (
        largest_node + math.prod(_marks(search, count, length))
    )


def make_dense_workspace(
    table: EncodedTable, search: SplitParameters, largest_node: int, columns: Array
) -> DenseWorkspace:
    count, length, dtype = _gathered(table, search, largest_node)
    width = VECTOR_BYTES // columns.itemsize
    n_vectors = -(-table.n_columns // width)
    return DenseWorkspace(
        by_column=columns,
        goes_left=np.empty(_marks(search, count, length), np.int64),
        gathered=aligned_zeros(count * length, dtype).reshape(count, length),
        slots=aligned_zeros(4 * MAX_RANKED_ROWS, np.uint32),
        row_at=aligned_zeros(largest_node + LANES, np.int64),
        extremes=aligned_zeros(3 * n_vectors * width, columns.dtype).reshape(3, -1),
        measured_for=np.zeros(n_vectors),
        history=np.zeros(2),
    )


@step
def open_node(table: EncodedTable, size: int, max_features: int, work: Workspace) -> bool:
    """Say whether a node is to read by column. The forest is the same either way."""
    dense = work.layout
    dense.history[0] += 1.0
    n_tried, per_line = max(dense.history[1], max_features), width_of(table.codes)
    n_lines = (table.n_columns - 1) // per_line + 1
    n_lines_read = n_lines * n_tried / (n_lines + n_tried - 1)
    by_row = n_lines_read * (_LINE_OF_A_ROW * size + _STARTING_A_LOOP) + max_features * size
    lines_of_column = min(table.n_rows / per_line, size)
    if n_tried * (size + _LINE_OF_A_COLUMN * lines_of_column + _STARTING_A_LOOP) < by_row:
        return True
    for first in range(0, size, LANES):
        store(dense.row_at, first, load_as(lane_numbers(), work.row, first) * table.row_width)
    store(dense.row_at, size, filled(lane_numbers(), dense.row_at[0]))
    return False


@step
def note_tried(n_tried: int, dense: DenseWorkspace) -> None:
    dense.history[1] += 0.25 * (n_tried - dense.history[1])


@step
def _eight_from(rows: Array, first: int) -> tuple[int, ...]:
    """The list of a node's rows goes on to the end of a vector."""
    one = rows[at(first)], rows[at(first + 1)], rows[at(first + 2)], rows[at(first + 3)]
    two = rows[at(first + 4)], rows[at(first + 5)], rows[at(first + 6)], rows[at(first + 7)]
    return one + two


@step
def _copy(codes: Array, offset: int, starts: tuple[int, ...], out: Array, to: int) -> None:
    out.flat[at(to)] = codes.flat[at(offset + starts[0])]
    out.flat[at(to + 1)] = codes.flat[at(offset + starts[1])]
    out.flat[at(to + 2)] = codes.flat[at(offset + starts[2])]
    out.flat[at(to + 3)] = codes.flat[at(offset + starts[3])]
    out.flat[at(to + 4)] = codes.flat[at(offset + starts[4])]
    out.flat[at(to + 5)] = codes.flat[at(offset + starts[5])]
    out.flat[at(to + 6)] = codes.flat[at(offset + starts[6])]
    out.flat[at(to + 7)] = codes.flat[at(offset + starts[7])]


@step
def _fetch(codes: Array, offset: int, starts: tuple[int, ...]) -> None:
    prefetch(codes, offset + starts[0])
    prefetch(codes, offset + starts[1])
    prefetch(codes, offset + starts[2])
    prefetch(codes, offset + starts[3])
    prefetch(codes, offset + starts[4])
    prefetch(codes, offset + starts[5])
    prefetch(codes, offset + starts[6])
    prefetch(codes, offset + starts[7])


@routine
def from_column(column: Array, rows: Array, size: int, out: Array) -> tuple[int, int, bool]:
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
    low, high = to_int(least_of(below_least_real)) + 1, to_int(greatest_of(greatest))
    return low, high, least_of(least) == MISSING


@routine
def from_rows(codes: Array, row_at: Array, size: int, group: tuple[Array, int], out: Array) -> None:
    """Copy a node's codes for some candidates."""
    (candidates, count), width = group, codes.shape[1]
    is_far = size > AHEAD and size * width > _CACHED_VECTORS * width_of(codes)
    n_lines = (width - 1) // width_of(codes) + 1
    n_fetched = is_far * min(count, n_lines)
    # The inner loops are as long in every node, so their ends are foreseen.
    for first in range(0, size, LANES):
        for index in range(n_fetched):
            column = candidates[index].column if count < n_lines else index * width_of(codes)
            _fetch(codes, column, _eight_from(row_at, min(first + AHEAD, size - LANES)))
        starts = _eight_from(row_at, first)
        for index in range(count):
            _copy(codes, candidates[index].column, starts, out, index * out.shape[1] + first)


@step
def range_by_rows(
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


@step
def _measure(table: EncodedTable, size: int, first_column: int, dense: DenseWorkspace) -> None:
    codes, row_at, out = table.codes, dense.row_at, dense.extremes
    if 2 * table.row_width <= width_of(codes):  # A whole load would touch two lines.
        _measure_like(load_half(codes, 0), codes, row_at, size, first_column, out)
    else:
        _measure_like(load(codes, 0), codes, row_at, size, first_column, out)


@step
def _measure_like(
    like: Array, codes: Array, row_at: Array, size: int, column: int, out: Array
) -> None:
    greatest = filled(like, 0)
    least = below_least_real = greatest - 1
    for first in range(0, size, 2):
        ahead = at(first + AHEAD if first + AHEAD < size else first)
        prefetch(codes, row_at[ahead] + column)
        prefetch(codes, row_at[ahead + at(1)] + column)
        if codes.shape[1] == 2 * width_of(codes):  # The row's other line comes almost free.
            prefetch(codes, row_at[ahead] + (column ^ width_of(codes)))
            prefetch(codes, row_at[ahead + at(1)] + (column ^ width_of(codes)))
        one = load_as(like, codes, row_at[at(first)] + column)
        two = load_as(like, codes, row_at[at(first + 1)] + column)
        least, greatest = minimum(least, minimum(one, two)), maximum(greatest, maximum(one, two))
        below_least_real = minimum(below_least_real, minimum(one - 1, two - 1))
    store(out, column, least)
    store(out, column + out.shape[1], below_least_real)
    store(out, column + 2 * out.shape[1], greatest)
