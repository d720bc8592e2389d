"""Reading a raw table for random splits. See `EncodedTable.is_raw`."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.compiler import inline
from gpuforest._kernels.cpu.compress import gathering
from gpuforest._kernels.cpu.vectors import LANES, filled, lane_numbers, load, load_as, store
from gpuforest._kernels.cpu.workspace import Matrix
from gpuforest._kernels.scalar.growing import Choice
from gpuforest._rules.draws import column_key
from gpuforest._rules.primitives import maximum, minimum, to_float, to_int, where
from gpuforest._rules.routing import side_code, side_limits

_gather = gathering(LANES)


class RawValues(NamedTuple):
    matrix: Matrix
    row_at: Array
    """Where each of the node's rows starts in the matrix, padded like the list of rows."""
    values: Array
    """float64 scratch, for the node's values in one column."""


@inline
def open_node(raw: RawValues, rows: Array, size: int) -> None:
    for first in range(0, size, LANES):
        store(raw.row_at, first, load_as(lane_numbers(), rows, first) * raw.matrix.row_step)


@inline
def _values(raw: RawValues, column: int, first: int) -> Array:
    offset = column * raw.matrix.column_step
    return to_float(_gather(raw.matrix.values, offset, 1, raw.row_at, first))


@inline
def side_codes(
    raw: RawValues, key: int, column: int, size: int, out: Array
) -> tuple[int, int, bool]:
    """Draw a column's threshold, and write the node's codes.

    Returns the least and the greatest code, and whether any value is missing.
    """
    least = filled(to_float(lane_numbers()), math.inf)
    greatest, missing = 0.0 - least, 0
    for first in range(0, size, LANES):
        values = _values(raw, column, first)
        least, greatest = minimum(values, least), maximum(values, greatest)  # These skip NaN.
        missing |= vectors.as_bits(values != values)
        store(raw.values, first, values)
    low, high = vectors.least_of(least), vectors.greatest_of(greatest)
    limits = side_limits(column_key(key, column), low, high)
    for first in range(0, size, LANES):
        store(out, first, side_code(load(raw.values, first), limits))
    n_codes = to_int(low <= high) + to_int(low < high)  # There is none if every value is missing.
    return 1, n_codes, missing != 0


@inline
def gap_ends(raw: RawValues, choice: Choice, codes: Array, size: int) -> tuple[float, float]:
    """The greatest value on the left of the chosen split, and the least on its right, or inf."""
    right = filled(to_float(lane_numbers()), math.inf)
    left = 0.0 - right
    for first in range(0, size, LANES):
        values = _values(raw, choice.column, first)
        is_right = load_as(lane_numbers(), codes, first) > choice.last_left
        left = maximum(where(is_right, left, values), left)
        right = minimum(where(is_right, values, right), right)
    return vectors.greatest_of(left), vectors.least_of(right)
