"""Values to codes."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Codebook, padded_width
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._kernels.cpu.matrix import Matrix, as_matrix
from gpuforest._kernels.cpu.workspace import aligned_zeros
from gpuforest._rules.buckets import MISSING

_SEARCHES_AT_ONCE = 64
_VALUES_PER_TASK = 2**20


def encode(X: Array, codebook: Codebook, dtype: str, n_threads: int) -> Array:
    width = padded_width(X.shape[1], dtype)
    codes = aligned_zeros(X.shape[0] * width, dtype).reshape(-1, width)
    matrix = as_matrix(X)

    def encode_part(rows: range) -> None:
        scratch = np.empty(_SEARCHES_AT_ONCE), np.empty(_SEARCHES_AT_ONCE, np.int64)
        _encode_rows(matrix, codebook, rows.start, rows.stop, scratch, codes)

    parts = even_ranges(X.shape[0], max(_VALUES_PER_TASK // X.shape[1], 1024))
    in_threads(encode_part, parts, n_threads)
    return codes


@kernel
def _encode_rows(
    X: Matrix, codebook: Codebook, start: int, stop: int, scratch: tuple[Array, Array], out: Array
) -> None:
    """Many binary searches advance together, so that their loads overlap."""
    values, found = scratch
    for column in range(codebook.first.shape[0] - 1):
        first = codebook.first[column]
        for block in range(start, stop, _SEARCHES_AT_ONCE):
            size = min(_SEARCHES_AT_ONCE, stop - block)
            for lane in range(size):
                values[lane] = X.values[at((block + lane) * X.row_step + column * X.column_step)]
                found[lane] = first
            span = codebook.first[column + 1] - first
            while span > 1:
                half = span >> 1
                for lane in range(size):
                    beyond = codebook.greatest[at(found[lane] + half - 1)] < values[lane]
                    found[lane] += half * beyond
                span -= half
            for lane in range(size):
                is_missing = values[lane] != values[lane]
                out[at(block + lane), column] = MISSING if is_missing else found[lane] - first + 1
