"""A table as the numbers that exported models take."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.fitted import check_model
from gpuforest._tables.features import read_features
from gpuforest.export._new_categories import with_new_as_missing


@on_snapshot
def encode(model: Any, X: Any) -> Array:
    """`X` as the numeric matrix that an export of `model` takes.

    Columns come in the order of training. Numbers stand for themselves, a category is its level's
    number, and a time or a wide integer is measured from the column's origin. Missing values are
    NaN. So is a new category, in an unordered column where the model treats the two alike.
    Otherwise a new category is a number that no level has.

    Parameters
    ----------
    model : fitted gpuforest estimator
    X : anything that `model.predict` takes

    Returns
    -------
    matrix : NumPy array of shape (rows, columns), or a CSR array for sparse `X`
        float32 where that is sure to lose nothing, else float64. It may share `X`'s memory.
    """
    check_model(model)
    matrix = read_features(model._schema, X, type(model).__name__).matrix
    if sparse.issparse(matrix):
        return _with_narrow_indices(matrix)
    with backend_of(matrix).made_current():
        return with_new_as_missing(model, to_host(matrix))


def _with_narrow_indices(matrix: Any) -> Any:
    """scikit-learn's trees refuse 64-bit indices."""
    if max(matrix.nnz, *matrix.shape) > np.iinfo(np.int32).max:
        return matrix
    indices = (array.astype(np.int32, copy=False) for array in (matrix.indices, matrix.indptr))
    return sparse.csr_array((matrix.data, *indices), shape=matrix.shape)
