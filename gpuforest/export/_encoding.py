"""A table as the numbers that exported models take."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of, to_host
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.fitted import check_model
from gpuforest._model.forest import Forest
from gpuforest._tables.features import read_features

_FOUND: WeakKeyDictionary[Forest, Array] = WeakKeyDictionary()


@on_snapshot
def encode(model: Any, X: Any) -> Array:
    """`X` as the numeric matrix that an export of `model` takes.

    Columns come in the order of training. Numbers stand for themselves, a category becomes its
    code, and a time or a wide integer is measured from the column's origin. Missing values are
    NaN. So is a new category, in an unordered column where the model treats the two alike.
    Otherwise a new category is a code that no known category has. The calendar features of any
    dates follow the table's own columns, and `encoded_names` names them all.

    Parameters
    ----------
    model : fitted gpuforest estimator
    X : anything that `model.predict` takes

    Returns
    -------
    matrix : NumPy array of shape (rows, encoded columns), or a CSR array for sparse `X`
        float32 where that is sure to lose nothing, else float64. It may share `X`'s memory.
    """
    check_model(model, takes_auto=True)
    matrix = read_features(model._schema, X, type(model).__name__).matrix
    if sparse.issparse(matrix):
        return _with_narrow_indices(matrix)
    with backend_of(matrix).made_current():
        matrix = to_host(matrix)
    for at in model._schema.categorical:  # A matrix with categories is never the caller's memory.
        is_new = matrix[:, at] == len(model._schema.columns[at].categories)
        if is_new.any() and not tells_new_from_missing(model)[at]:
            matrix[is_new, at] = np.nan
    return matrix


@on_snapshot
def encoded_names(model: Any) -> list[str]:
    """The names of the columns of `encode`, which `tree_.feature` and the exports number.

    They are the training table's names, and then any such as "weekday of date".
    """
    check_model(model, takes_auto=True)
    return model._schema.encoded_names(model._schema.labels)


def _with_narrow_indices(matrix: Any) -> Any:
    """scikit-learn's trees refuse 64-bit indices."""
    if max(matrix.nnz, *matrix.shape) > np.iinfo(np.int32).max:
        return matrix
    indices = (array.astype(np.int32, copy=False) for array in (matrix.indices, matrix.indptr))
    return sparse.csr_array((matrix.data, *indices), shape=matrix.shape)


def tells_new_from_missing(model: Any) -> Array:
    """bool (columns): whether some split separates a new category from a missing value.

    In the other categorical columns an export gets NaN for both, and needs no branch for new ones.
    """
    forest, schema = model._forest, model._schema
    if forest not in _FOUND:
        routes, new = forest.at(HOST).routes, np.full(schema.n_encoded, np.nan)
        for at in schema.categorical:
            new[at] = len(schema.columns[at].categories)
        new_left = new[routes.feature] <= routes.numeric_threshold
        new_left[routes.is_categorical] = ~routes.categories_left
        counts = np.bincount(routes.feature[new_left != routes.missing_left], minlength=len(new))
        _FOUND[forest] = (counts > 0) & ~np.isnan(new)
    return _FOUND[forest]
