"""Values to codes, one thread to a value."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.contract import Codebook, padded_width
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._rules.binning import MISSING
from gpuforest._rules.primitives import element, to_float


def encode(X: Array, codebook: Codebook, dtype: str) -> Array:
    n_rows, n_columns = X.shape
    codes = backend_of(X).zeros((n_rows, padded_width(n_columns, dtype)), dtype)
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
