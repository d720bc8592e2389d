"""Tables that are one matrix of numbers, dense or sparse, and so convert in one piece."""

from typing import Any

import numpy as np
import scipy.sparse

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._arrays.place import Place, place_of

EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53


def is_machine_numbers(dtype: Any) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def is_sparse(X: Any) -> bool:
    return isinstance(X, scipy.sparse.csr_array)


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
    xp = place_of(X).xp
    if X.dtype == xp.float64:
        return "float64"
    if X.dtype not in (xp.int32, xp.uint32, xp.int64, xp.uint64):
        return "float32"
    largest = max(-int(xp.min(X)), int(xp.max(X)))
    if largest > EXACT_IN_FLOAT64:
        return None
    return "float32" if largest <= EXACT_IN_FLOAT32 else "float64"


def as_floats(X: Array, dtype: str) -> Array:
    xp = place_of(X).xp
    return X if X.dtype == getattr(xp, dtype) else xp.astype(X, getattr(xp, dtype))


def put_matrix(place: Place, X: Array) -> Array:
    """`X` as kernels in `place` take it: a sparse matrix stays on the host."""
    return X if is_sparse(X) else place.put(X)


def matrix_rows(X: Array, rows: Array) -> Array:
    return X[rows] if is_sparse(X) else take(X, place_of(X).put(rows))
