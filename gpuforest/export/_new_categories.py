"""The columns in which a model tells a new category from a missing value.

In the others an export gets NaN for both, so that its trees need no branch for a new category.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.forest import Forest

_FOUND: WeakKeyDictionary[Forest, Array] = WeakKeyDictionary()


def tells_new_from_missing(model: Any) -> Array:
    """bool (columns): whether a split sends the two different ways. False but for categories."""
    forest, schema = model._forest, model._schema
    if forest not in _FOUND:
        routes, new = forest.at(HOST).routes, np.full(len(schema.columns), np.nan)
        for at in schema.categorical:
            new[at] = len(schema.columns[at].categories)
        on_categories = routes.column < 0
        column = np.where(on_categories, ~routes.column, routes.column)
        new_left = new[column] <= routes.threshold
        new_left[on_categories] = ~routes.categories_left
        counts = np.bincount(column[new_left != routes.missing_left], minlength=len(new))
        _FOUND[forest] = (counts > 0) & ~np.isnan(new)
    return _FOUND[forest]


def with_new_as_missing(model: Any, matrix: Array) -> Array:
    """An encoded table, changed in place. One that has categories is never the caller's memory."""
    for at in model._schema.categorical:
        is_new = matrix[:, at] == len(model._schema.columns[at].categories)
        if is_new.any() and not tells_new_from_missing(model)[at]:
            matrix[is_new, at] = np.nan
    return matrix
