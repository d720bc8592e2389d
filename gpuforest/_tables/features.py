"""The feature matrix."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from gpuforest._arrays import Array
from gpuforest._arrays.place import HOST, place_of
from gpuforest._rules.packing import MAX_ROWS


def read_features(X: Any, estimator: Any) -> Array:
    """`X` as a float32 or float64 matrix, in its own library and on its own device."""
    place = place_of(X)
    if place is HOST:
        if isinstance(X, np.ma.MaskedArray):
            X = X.astype(np.float64).filled(np.nan)
        X = check_array(X, ensure_all_finite=False, estimator=estimator, input_name="X")
    elif X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be a 2D array with rows and columns, but has shape {X.shape}.")
    if X.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows, and the limit is {MAX_ROWS:,}.")
    with place.made_current():
        return _as_floats(X)


def _as_floats(X: Array) -> Array:
    """The narrower of the two float types that holds every value of `X`'s type."""
    xp = place_of(X).xp
    if X.dtype in (xp.float32, xp.float64):
        return X
    if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    narrow = X.dtype in (xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16)
    return xp.astype(X, xp.float32 if narrow else xp.float64)
