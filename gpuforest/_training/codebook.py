"""Finding the distinct values of each column, from every row and at the input's own precision."""

import math
from collections.abc import Sequence

from gpuforest._arrays import Array
from gpuforest._arrays.operations import (
    contiguous,
    float_bits,
    running_total,
    take,
    where_true,
)
from gpuforest._arrays.place import place_of, to_host
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Codebook
from gpuforest._rules.buckets import MAX_CODE
from gpuforest._rules.draws import value_rank
from gpuforest._rules.primitives import to_float

VALUES_SORTED_TOGETHER = 2**18
_GPU_VALUES_AT_ONCE = 2**26
_CACHED_ROWS = 1024
_N_EXTREMES = 2048
_N_GRID_CELLS = 4096


def make_codebook(
    X: Array, categorical: Sequence[int], n_threads: int, budget: int = 0
) -> Codebook:
    n_rows, n_columns = X.shape
    at_once = VALUES_SORTED_TOGETHER
    if not place_of(X).is_host:  # Each block costs a wait, so take up to an eighth of the budget.
        at_once = max(at_once, min(budget // 256, _GPU_VALUES_AT_ONCE))
    # A column that may need merging goes alone. Short ones go together, to save calls.
    together = 1 if n_rows > MAX_CODE else at_once // n_rows
    never_merged = set(categorical)

    def block_levels(block: range) -> Codebook:
        return _levels(X[:, block.start : block.stop], block.start not in never_merged)

    blocks = even_ranges(n_columns, together)
    parts, xp = in_threads(block_levels, blocks, n_threads), place_of(X).xp
    least = greatest = xp.concat([part.least for part in parts])
    if any(part.least is not part.greatest for part in parts):  # Else one array serves as both.
        greatest = xp.concat([part.greatest for part in parts])
    return Codebook(running_total(xp.concat([part.first for part in parts])), least, greatest)


def distinct_values(X: Array) -> Codebook:
    """A codebook in which no column is merged, however long."""
    return make_codebook(X, range(X.shape[1]), 1)


def code_dtype(codebook: Codebook) -> str:
    xp = place_of(codebook.first).xp
    n_codes = int(xp.max(xp.diff(codebook.first)))
    return "uint8" if n_codes < 2**8 else "uint16" if n_codes < 2**16 else "uint32"


def _levels(columns: Array, may_merge: bool) -> Codebook:
    """A codebook for some columns, with their numbers of codes in place of `first`."""
    place = place_of(columns)
    xp = place.xp
    n_columns = columns.shape[1]
    if n_columns == 1:  # A flat sort is much the faster on a GPU.
        ordered = xp.sort(columns[:, 0], stable=False)[None, :]
    else:
        ordered = xp.sort(_transposed(columns), axis=1, stable=False)
    if not place.is_host:  # CuPy would compare tiny float32 values as zeros.
        ordered = to_float(ordered)
    changes = [ordered[:, :-1] != ordered[:, 1:], place.full((n_columns, 1), True, "bool")]
    is_last = xp.concat(changes, axis=1) & ~xp.isnan(ordered)
    values = to_float(ordered[is_last]) + 0.0  # Adding zero turns -0.0 into 0.0.
    if n_columns > 1 or values.shape[0] <= MAX_CODE or not may_merge:
        return Codebook(xp.count_nonzero(is_last, axis=1), values, values)
    last = code_ends(values)
    first = xp.concat([place.zeros(1, "int64"), last[:-1] + 1])
    return Codebook(place.full(1, last.shape[0], "int64"), take(values, first), take(values, last))


def _transposed(columns: Array) -> Array:
    """A few rows at a time, so that the host still has them in cache for the next column."""
    place = place_of(columns)
    if not place.is_host:
        return contiguous(columns.T)
    out = place.xp.empty(columns.shape[::-1], dtype=columns.dtype, device=place.device)
    for rows in even_ranges(columns.shape[0], _CACHED_ROWS):
        out[:, rows.start : rows.stop] = columns[rows.start : rows.stop, :].T
    return out


def code_ends(values: Array) -> Array:
    """Choose at most `MAX_CODE` of the sorted, distinct values to end a code each.

    The extremes keep the tails exact. The last value in each cell of an even grid keeps any wide
    gap between two codes. The values of least hash follow the density.
    """
    return _notable(values, MAX_CODE - 2 * _N_EXTREMES - _N_GRID_CELLS)


def deciding_values(values: Array) -> Array:
    """As few of a part's sorted, distinct values as `code_ends` needs to see of that part.

    Pooled over the parts, they number over `MAX_CODE` if the whole column's values do, and give
    the same ends: a part's grid is never coarser than the column's, nor its hash limit lower.
    """
    if values.shape[0] <= MAX_CODE + _N_GRID_CELLS:
        return values
    chosen = _notable(values, MAX_CODE - _N_EXTREMES)
    xp = place_of(values).xp
    first = values[: _N_EXTREMES + 1]  # The last of these is where the grid starts.
    return xp.concat([first, take(values, chosen[chosen > _N_EXTREMES])])


def _notable(values: Array, n_hashed: int) -> Array:
    place = place_of(values)
    xp = place.xp
    middle = values[_N_EXTREMES : values.shape[0] - _N_EXTREMES]
    low, high = to_host(xp.stack([middle[0], middle[-1]])).tolist()
    width = 2.0 ** math.frexp(high / (_N_GRID_CELLS - 2) - low / (_N_GRID_CELLS - 2))[1]
    # A tiny negative quotient may round to zero, and its cell would then depend on the width.
    cell, is_negative = xp.floor(middle / width), middle < 0.0
    ends = (cell[:-1] != cell[1:]) | (is_negative[:-1] != is_negative[1:])

    rank = value_rank(float_bits(middle[:-1]))
    ends = ends | (rank < xp.sort(rank, stable=False)[n_hashed])
    extremes = place.full(_N_EXTREMES + 1, True, "bool")
    return where_true(xp.concat([extremes[1:], ends, extremes]))
