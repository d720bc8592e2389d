"""Tables that are one matrix of numbers, dense or sparse, and so are converted whole."""

from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of, to_host
from gpuforest._arrays.operations import as_float64, take

EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53


def is_machine_numbers(dtype: Any) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def is_sparse(X: Any) -> bool:
    return type(X) is scipy.sparse.csr_array


def has_infinity(X: Array) -> bool:
    values = X.data if is_sparse(X) else X
    if not isinstance(values, np.ndarray):
        xp = backend_of(values).xp
        return bool(xp.any(xp.isinf(values)))
    in_blocks = np.nditer(values, ["external_loop", "buffered", "zerosize_ok"], buffersize=2**16)
    return any(np.isinf(block).any() for block in in_blocks)


def canonical_sparse(X: Any) -> Any:
    """Float CSR with sorted indices and no duplicates. It may share `X`'s memory."""
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    matrix = scipy.sparse.csr_array(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    narrow = np.can_cast(matrix.dtype, np.float32)
    return matrix.astype(np.float32 if narrow else np.float64, copy=False)


def float_type(X: Array) -> str | None:
    """The narrowest float type that is sure to hold every value of `X`, if there is one."""
    xp = backend_of(X).xp
    if X.dtype == xp.float64:
        return "float64"
    if X.dtype not in (xp.int32, xp.uint32, xp.int64, xp.uint64):
        return "float32"
    largest = max(-int(xp.min(X)), int(xp.max(X)))
    if largest > EXACT_IN_FLOAT64:
        return None
    return "float32" if largest <= EXACT_IN_FLOAT32 else "float64"


def as_floats(X: Array, dtype: str) -> Array:
    xp = backend_of(X).xp
    return X if X.dtype == getattr(xp, dtype) else xp.astype(X, getattr(xp, dtype))


def as_float32(X: Array) -> Array:
    """A value beyond the range of float32 becomes infinite."""
    with np.errstate(all="ignore"):  # R's missing value is a signalling NaN, and so is "invalid".
        narrow = X.astype(np.float32, copy=False) if is_sparse(X) else as_floats(X, "float32")
    if narrow is X or not array_api_compat.is_cupy_array(X):
        return narrow
    # CuPy's own conversion flushes tiny values to zero, so their bits are worked out here.
    xp, bits = backend_of(X).xp, narrow.view("int32")
    subnormal = xp.astype(xp.round(abs(X) * 2.0**149), xp.int32) | bits & -(2**31)
    return xp.where(abs(X) < 2.0**-126, subnormal, bits).view("float32")


def with_float32_columns(X: Array, columns: list[int]) -> Array:
    """A float matrix with some columns rounded to float32."""
    if not columns:
        return X
    narrow = as_float32(X)
    if narrow is X or len(columns) == X.shape[1]:
        return narrow
    is_rounded = np.zeros(X.shape[1], bool)
    is_rounded[columns] = True
    if is_sparse(X):
        data = np.where(is_rounded[X.indices], as_float32(X.data), X.data)
        return scipy.sparse.csr_array((data, X.indices, X.indptr), X.shape)
    backend = backend_of(X)
    return backend.xp.where(backend.put(is_rounded), as_float64(narrow), X)


def put_matrix(backend: Backend, X: Array) -> Array:
    """`X` as kernels in `backend` take it: a sparse matrix stays on the host."""
    return X if is_sparse(X) else backend.put(X)


def matrix_rows(X: Array, rows: Array) -> Array:
    if isinstance(X, np.ndarray) and not X.flags.c_contiguous:  # `take` would copy it whole.
        return X.T.take(rows, axis=1).T if X.flags.f_contiguous else X[rows]
    return X[rows] if is_sparse(X) else take(X, backend_of(X).put(rows))


def host_rows(X: Array, rows: Array) -> Array:
    with backend_of(X).made_current():
        return to_host(matrix_rows(X, rows))


def stack_matrices(parts: list[Array]) -> Array:
    """Host matrices, one below the other."""
    return scipy.sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.concatenate(parts)
