"""The inputs of the level loop: a thread encodes one value, or makes one bootstrap draw."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.contract import Codebook, blank_codes
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._rules.binning import MISSING
from gpuforest._rules.draws import drawn_row
from gpuforest._rules.primitives import element, to_float


def encode(X: Array, codebook: Codebook, dtype: str) -> Array:
    n_rows, n_columns = X.shape
    codes = blank_codes(backend_of(X), n_rows, n_columns, dtype)
    launch_each(_encode_values, n_rows * n_columns, contiguous(X), codebook, codes)
    return codes


@kernel
def _encode_values(X: Array, codebook: Codebook, out: Array) -> None:
    row = cuda.grid(1) // X.shape[1]
    column = cuda.grid(1) - row * X.shape[1]
    if row >= X.shape[0]:
        return
    value, first = to_float(X[row, column]), codebook.first[column]
    found, span = first, codebook.first[column + 1] - first
    while span > 1:
        half = span >> 1
        found += half if element(codebook.greatest, found + half - 1) < value else 0
        span -= half
    out[row, column] = MISSING if value != value else found - first + 1


def draw_counts(keys: Array, n_rows: int, n_draws: int) -> Array:
    counts = backend_of(keys).zeros((keys.shape[0], n_rows), "int32")
    launch_each(_count_draws, keys.shape[0] * n_draws, keys, n_draws, counts)
    return counts


@kernel
def _count_draws(keys: Array, n_draws: int, counts: Array) -> None:
    """Threads go tree by tree, so the counts being written stay in the L2 cache."""
    tree = cuda.grid(1) // n_draws
    if tree < keys.shape[0]:
        row = drawn_row(keys[tree], cuda.grid(1) - tree * n_draws, counts.shape[1])
        cuda.atomic.add(counts[tree], row, np.int32(1))
