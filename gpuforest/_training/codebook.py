"""Finding the distinct values of each column, from every row and at the input's own precision."""

import math
from collections.abc import Sequence

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import (
    contiguous,
    float_bits,
    running_total,
    take,
    where_true,
)
from gpuforest._arrays.threads import even_slices, in_threads
from gpuforest._kernels.contract import Codebook
from gpuforest._rules.binning import MAX_CODE
from gpuforest._rules.draws import value_rank
from gpuforest._rules.primitives import to_float

VALUES_SORTED_TOGETHER = 2**18
_GPU_VALUES_AT_ONCE = 2**26
_GPU_BYTES_PER_VALUE = 64
_GPU_ROWS_SORTED_TOGETHER = 2**21
"""CuPy merge-sorts a matrix 2**22 values at a time. Longer columns gain from a radix sort each."""
_CACHED_ROWS = 1024
_N_EXTREMES = 2048
_N_INTERVALS = 4096
_N_HASHED = MAX_CODE - 2 * _N_EXTREMES - _N_INTERVALS


def make_codebook(
    X: Array, categorical: Sequence[int], n_threads: int, budget: int = 0
) -> Codebook:
    n_rows, n_columns = X.shape
    # The host takes a long column alone. Short ones go together, to save calls.
    together = 1 if n_rows > MAX_CODE else VALUES_SORTED_TOGETHER // n_rows
    if not backend_of(X).is_host and n_rows <= _GPU_ROWS_SORTED_TOGETHER:
        # Each block costs a few waits, so it takes up to an eighth of the budget.
        at_once = min(budget // 8 // _GPU_BYTES_PER_VALUE, _GPU_VALUES_AT_ONCE)
        together = max(together, at_once // n_rows)
    may_merge = np.full(n_columns, n_rows > MAX_CODE)
    may_merge[list(categorical)] = False

    def block_codebook(block: slice) -> Codebook:
        return _block_codebook(X[:, block], may_merge[block])

    blocks = even_slices(n_columns, together)
    parts, xp = in_threads(block_codebook, blocks, n_threads), backend_of(X).xp
    least = greatest = xp.concat([part.least for part in parts])
    if any(part.least is not part.greatest for part in parts):  # Else one array serves as both.
        greatest = xp.concat([part.greatest for part in parts])
    return Codebook(running_total(xp.concat([part.first for part in parts])), least, greatest)


def code_dtype(codebook: Codebook) -> str:
    xp = backend_of(codebook.first).xp
    n_codes = int(xp.max(xp.diff(codebook.first)))
    return "uint8" if n_codes < 2**8 else "uint16" if n_codes < 2**16 else "uint32"


def _block_codebook(columns: Array, may_merge: Array) -> Codebook:
    """A codebook for some columns, with their numbers of codes in place of `first`."""
    backend = backend_of(columns)
    xp = backend.xp
    values, counts = _sorted_distinct(columns)
    if values.shape[0] <= MAX_CODE or not may_merge.any():
        return Codebook(counts, values, values)
    bounds = running_total(to_host(counts))
    is_merged = may_merge & (np.diff(bounds) > MAX_CODE)
    if not is_merged.any():
        return Codebook(counts, values, values)
    last = code_ends(values, np.column_stack([bounds[:-1], bounds[1:]])[is_merged].tolist())
    counts = xp.diff(xp.searchsorted(last, backend.put(bounds)))
    first = xp.concat([backend.zeros(1, "int64"), last[:-1] + 1])
    return Codebook(counts, take(values, first), take(values, last))


def _sorted_distinct(columns: Array) -> tuple[Array, Array]:
    """The distinct values of each column, end to end as float64, and how many each has."""
    backend = backend_of(columns)
    xp = backend.xp
    n_columns = columns.shape[1]
    if n_columns == 1:  # A flat sort is much the faster on a GPU.
        ordered = xp.sort(columns[:, 0], stable=False)[None, :]
    else:
        ordered = xp.sort(transposed(columns), axis=1, stable=False)
    if not backend.is_host:  # CuPy would compare tiny float32 values as zeros.
        ordered = to_float(ordered)
    changes = [ordered[:, :-1] != ordered[:, 1:], backend.full((n_columns, 1), True, "bool")]
    is_last = xp.concat(changes, axis=1) & ~xp.isnan(ordered)
    values = to_float(ordered[is_last]) + 0.0  # Adding zero turns -0.0 into 0.0.
    if n_columns == 1:
        return values, backend.full(1, values.shape[0], "int64")
    return values, xp.count_nonzero(is_last, axis=1)


def transposed(columns: Array) -> Array:
    """A few rows at a time, so that the host still has them in cache for the next column."""
    backend = backend_of(columns)
    if not backend.is_host:
        return contiguous(columns.T)
    out = backend.xp.empty(columns.shape[::-1], dtype=columns.dtype, device=backend.device)
    for rows in even_slices(columns.shape[0], _CACHED_ROWS):
        out[:, rows] = columns[rows, :].T
    return out


def code_ends(
    values: Array, spans: Sequence[Sequence[int]] = (), n_hashed: int = _N_HASHED
) -> Array:
    """Choose at most `MAX_CODE` of a column's sorted, distinct values to end a code each.

    The extremes keep the tails exact. The last value in each interval of an even grid keeps any
    wide gap between two codes. The values of least hash follow the density.

    If `values` holds several columns, `spans` has the start and the stop of each long one.
    """
    backend, spans = backend_of(values), spans or [(0, values.shape[0])]
    middles = [(start + _N_EXTREMES, stop - _N_EXTREMES) for start, stop in spans]
    bounds = running_total(np.diff(middles)[:, 0])
    inner = to_float(backend.xp.concat([values[start:stop] for start, stop in middles]))
    ends = _ends_in_middles(inner, bounds, n_hashed)
    is_end = backend.full(values.shape[0], True, "bool")
    for (start, stop), first in zip(middles, bounds.tolist(), strict=False):
        is_end[start : stop - 1] = ends[first : first + stop - 1 - start]
    return where_true(is_end)


def deciding_values(values: Array) -> Array:
    """The subset of one partition's sorted, distinct values that `code_ends` needs to see.

    Pooled over the parts, they number over `MAX_CODE` if the whole column's values do, and give
    the same ends: a part's grid is never coarser than the column's, nor its hash limit lower.
    """
    if values.shape[0] <= MAX_CODE + _N_INTERVALS:
        return values
    chosen = code_ends(values, n_hashed=MAX_CODE - _N_EXTREMES)
    xp = backend_of(values).xp
    first = values[: _N_EXTREMES + 1]  # The last of these is where the grid starts.
    return xp.concat([first, take(values, chosen[chosen > _N_EXTREMES])])


def _ends_in_middles(values: Array, bounds: Array, n_hashed: int) -> Array:
    """Whether each value but a column's last ends a code, by the grid or by its hash.

    `values` holds what lies between the extremes of one or more columns, end to end. `bounds`, on
    the host, says where each column starts and where the last one stops.
    """
    backend = backend_of(values)
    xp, starts, stops = backend.xp, bounds[:-1], bounds[1:]
    column = None
    if len(starts) > 1:
        column = xp.searchsorted(backend.put(stops), backend.arange(values.shape[0]), side="right")

    def for_each_value(per_column: Array, stop: int | None = None) -> Array:
        return per_column[0] if column is None else take(per_column, column[:stop])

    low, high = to_host(take(values, backend.put(np.stack([starts, stops - 1])))).tolist()
    width = for_each_value(backend.put(np.array(list(map(_interval_width, low, high)))))
    # A tiny negative quotient may round to zero, and its interval would then depend on the width.
    interval, is_negative = xp.floor(values / width), values < 0.0
    ends = (interval[:-1] != interval[1:]) | (is_negative[:-1] != is_negative[1:])
    del interval, width

    rank = value_rank(float_bits(values[:-1]))
    if column is not None:
        # One flat sort then keeps the columns apart, with each one's last value after its others.
        rank = ((column[:-1] + column[1:]) << 32) + rank
    limit = take(xp.sort(rank, stable=False), backend.put(starts + n_hashed))
    return ends | (rank < for_each_value(limit, -1))


def _interval_width(low: float, high: float) -> float:
    """A power of two, with which `_N_INTERVALS` intervals cover the range."""
    return 2.0 ** math.frexp(high / (_N_INTERVALS - 2) - low / (_N_INTERVALS - 2))[1]
