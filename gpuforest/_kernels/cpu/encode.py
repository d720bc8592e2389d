"""Values to codes, by a search that compares a vector of the codebook at each step.

Above the codebook's values stands a tier of the last in each vector, above that another, and so on.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Codebook, padded_width
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._kernels.cpu.matrix import Matrix, as_matrix
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, count_leading, load, prefetch, width_of
from gpuforest._kernels.cpu.workspace import aligned_zeros
from gpuforest._rules.binning import MISSING
from gpuforest._rules.routing import rounded_down

_SEARCHES_AT_ONCE = 64
_VALUES_PER_TASK, _LEAST_ROWS, _MOST_ROWS = 2**19, 2**10, 2**15


class Index(NamedTuple):
    first: Array
    """As in `Codebook`."""
    values: Array
    """In the table's own type: tier after tier, and a vector of slack."""
    tier_at: Array


def _index(codebook: Codebook, dtype: np.dtype) -> Index:
    tiers, width = [rounded_down(codebook.greatest, dtype)], VECTOR_BYTES // dtype.itemsize
    while len(tiers[-1]) >= width:
        tiers.append(tiers[-1][width - 1 :: width])
    tier_at = np.cumsum([0, *map(len, tiers)])
    return Index(codebook.first, np.concatenate([*tiers, np.zeros(width, dtype)]), tier_at)


def encode(X: Array, codebook: Codebook, dtype: str, n_threads: int) -> Array:
    width = padded_width(X.shape[1], dtype)
    codes = aligned_zeros(X.shape[0] * width, dtype).reshape(-1, width)
    matrix, index = as_matrix(X), _index(codebook, X.dtype)

    def encode_part(part: tuple[range, range]) -> None:
        scratch = np.empty(_SEARCHES_AT_ONCE, X.dtype), np.empty(_SEARCHES_AT_ONCE, np.int64)
        rows, columns = ((each.start, each.stop) for each in part)
        _encode_block(matrix, index, rows, columns, scratch, codes)

    # A block is longer where a codebook is, so that it meets each line of that many times.
    # It is narrow, so that the lines of its rows stay in cache from one column to the next.
    n_rows = max(len(codebook.least) // 2, _VALUES_PER_TASK) // max(X.shape[1], 1)
    rows = even_ranges(X.shape[0], min(max(n_rows, _LEAST_ROWS), _MOST_ROWS))
    width = max(_VALUES_PER_TASK // max(map(len, rows), default=1) & -32, 32)
    columns = [range(X.shape[1])[first : first + width] for first in range(0, X.shape[1], width)]
    in_threads(encode_part, list(itertools.product(rows, columns)), n_threads)
    return codes


@kernel
def _encode_block(
    X: Matrix,
    index: Index,
    rows: tuple[int, int],
    columns: tuple[int, int],
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    """Many searches advance together, so that their loads overlap."""
    (values, found), (start, stop) = scratch, rows
    width = width_of(index.values)
    bits = trailing_zeros(width)
    for column in range(columns[0], columns[1]):
        first = index.first[column]
        last, top = max(index.first[column + 1] - 1, first), 0
        while (last >> bits * top) - (first >> bits * top) > width:
            top += 1
        for block in range(start, stop, _SEARCHES_AT_ONCE):
            size = min(_SEARCHES_AT_ONCE, stop - block)
            for lane in range(size):
                cell = (block + lane) * X.row_step + column * X.column_step
                values[lane] = X.values[at(cell)]
                prefetch(X.values, cell + _SEARCHES_AT_ONCE * X.row_step)
                prefetch(out, (block + lane) * out.shape[1] + column)
                found[lane] = 0
            for tier in range(top, -1, -1):
                low, high = first >> bits * tier, last >> bits * tier
                tier_at = index.tier_at[at(tier)]
                for lane in range(size):
                    position = max(found[lane] << bits, low)
                    position += count_leading(load(index.values, tier_at + position) < values[lane])
                    found[lane] = min(position, high)
            for lane in range(size):
                is_missing = values[lane] != values[lane]
                out[at(block + lane), column] = MISSING if is_missing else found[lane] - first + 1
