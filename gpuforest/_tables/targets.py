"""Targets and sample weights, on the host."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from gpuforest._arrays import Array
from gpuforest._arrays.place import place_of, to_host
from gpuforest._rules.packing import MAX_CLASSES


def _on_host(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError("Targets and weights must have no masked entries.")
    with place_of(values).made_current():
        return to_host(values)


def read_target(y: Any, n_rows: int) -> Array:
    """`y` as one NumPy value per row."""
    if y is None:
        raise ValueError("A forest requires y to be passed, but the target y is None.")
    y = column_or_1d(_on_host(y), warn=True)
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
        row = np.flatnonzero(~np.isfinite(y))[0]
        raise ValueError(f"y contains NaN or infinity: row {row} is {y[row]}.")
    return y


def read_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them."""
    try:
        classes = np.unique(y)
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
    return classes, np.searchsorted(classes, y)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """One finite, non-negative float64 per row, not all zero."""
    if sample_weight is None:
        return None
    weights = _on_host(sample_weight)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative: row {weights.argmin()} is.")
    if weights.max() == 0:
        raise ValueError("sample_weight must have at least one value that is not zero.")
    return weights
