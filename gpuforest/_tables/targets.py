"""Targets and sample weights, on the host."""

import enum
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from gpuforest._arrays import Array
from gpuforest._arrays.backend import adopted, backend_of, to_host
from gpuforest._model.schema import Value, kind_of
from gpuforest._rules.packing import MAX_CLASSES
from gpuforest._tables.libraries import library_of
from gpuforest._tables.libraries.numpy import factorize, from_lists
from gpuforest._tables.values import ColumnError, as_value


def on_host(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError("Targets and weights must have no masked entries.")
    library = library_of(values)
    if library == "cudf":
        values = values.to_pandas()
    if library == "pyarrow" and hasattr(values, "__len__"):
        from gpuforest._tables.libraries.arrow import as_numpy

        return as_numpy(values)
    if library == "polars" and hasattr(values, "alias"):
        values = values.alias("y")  # Polars takes a name such as ^y$ for a pattern.
    if library is not None:
        return np.asarray(values)
    values = adopted(values)
    with backend_of(values).made_current():
        return from_lists(to_host(values))


def read_target(y: Any, n_rows: int, warn_of_column: bool = True) -> Array:
    """`y` in NumPy: (rows), or (rows, outputs) for more than one."""
    if y is None:
        raise ValueError("A forest requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("A sparse multilabel-indicator for y is not supported. Use y.toarray().")
    y = on_host(y)
    if y.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: y has dtype {y.dtype}.")
    if y.ndim != 1 and not (y.ndim == 2 and y.shape[1] > 1):
        y = column_or_1d(y, warn=warn_of_column)
    if not y.dtype.isnative:
        y = y.astype(y.dtype.newbyteorder("="))
    if y.shape[0] != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {y.shape[0]}."
        )
    return y


def read_numbers(y: Array) -> Array:
    """Regression targets as finite float64."""
    if y.dtype.kind in "mM":
        raise ValueError(f"y must hold numbers, but its dtype is {y.dtype}.")
    try:
        y = np.asarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for regression: {error}") from error
    if not np.isfinite(y).all():
        row = np.argwhere(~np.isfinite(y))[0, 0]
        raise ValueError(f"y contains NaN or infinity: row {row} is {y[row]}.")
    return y


def read_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them."""
    try:
        classes, index = _sorted_classes(y)
        has_missing = bool(np.any(classes != classes)) or classes[0] is None
    except TypeError as error:
        raise ValueError(
            f"y has missing labels, or labels of types that cannot be ordered: {error}"
        ) from error
    if has_missing:
        raise ValueError("y contains NaN or another missing label.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    numbers = np.array(classes.tolist()) if classes.dtype == object else classes
    if numbers.dtype.kind == "f" and np.any(read_numbers(numbers) % 1):
        raise ValueError("Unknown label type: continuous. For such a target, use a regressor.")
    return _in_own_type(classes), index


def _in_own_type(classes: Array) -> Array:
    """Give numbers a numeric dtype, because scikit-learn's metrics refuse them as objects."""
    numbers = int | float | np.number | np.bool_
    if classes.dtype == object and all(isinstance(label, numbers) for label in classes):
        typed = np.array(classes.tolist())
        is_plain = not any(isinstance(label, enum.Enum) for label in classes)
        if is_plain and typed.tolist() == classes.tolist():
            return typed
    return classes


def indices_among(y: Array, known: Array) -> Array:
    """Each row's index among the classes of a fit, or -1. `y` is checked as in a fit."""
    classes, index = read_labels(y)
    examples = comparable(classes[0]), comparable(known[0])
    kinds = [kind_of(each) if isinstance(each, Value) else type(each).__name__ for each in examples]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"y has {kinds[0]} labels such as {classes[:1].tolist()[0]!r}, but the model was "
            f"fitted with {kinds[1]} labels such as {known[:1].tolist()[0]!r}."
        )
    position = {comparable(label): at for at, label in enumerate(known)}
    return np.array([position.get(comparable(label), -1) for label in classes])[index]


def comparable(label: Any) -> Any:
    """A label in a form that belongs to no library, or None if it is missing."""
    try:
        return as_value(label)
    except ColumnError:  # A label may be any object that can be sorted.
        return label


def match_labels(y: Array, known: Array) -> Array:
    """Each row's index among the classes of an earlier fit."""
    indices = indices_among(y, known)
    if (indices < 0).any():
        new = np.unique(y[indices < 0]).tolist()
        raise ValueError(f"warm_start cannot add classes, and the earlier trees lack {new}.")
    return indices


def _sorted_classes(y: Array) -> tuple[Array, Array]:
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < len(y):  # Counting beats sorting.
        is_present = np.bincount(y.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(is_present).astype(y.dtype), (np.cumsum(is_present) - 1)[y]
    if y.dtype != object:
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y)
    codes, distinct = factorize(y.tolist())  # Sorting every row's Python object would be slow.
    classes, rank = np.unique(np.fromiter(distinct, object), return_inverse=True)
    return classes, rank[codes]


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """One finite, non-negative float64 per row, not all zero."""
    if sample_weight is None:
        return None
    weights = on_host(sample_weight)
    try:
        weights = weights.astype(float, casting="unsafe" if weights.dtype == "O" else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers, none missing: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not np.isfinite(weights).all():
        row = np.isfinite(weights).argmin()
        raise ValueError(f"sample_weight contains NaN or infinity: row {row} is {weights[row]}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative: row {weights.argmin()} is.")
    if weights.max() == 0:
        raise ValueError("sample_weight must have at least one value that is not zero.")
    return weights
