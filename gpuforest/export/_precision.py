"""Whether a model predicts the same when rows like its training rows are rounded to float32."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._model.forest import Forest
from gpuforest._model.outline import outline_of
from gpuforest._tables.matrices import as_float32
from gpuforest.export._models import column_name

_MOST_CHANGED_ROWS = 1e-3
_TREES_MEASURED = 8
_TREES_COUNTED = 100
"""In a larger forest, more rows change in some tree, but each change matters less."""
_LEANING = 1e-11
"""How far `threshold_between` may move from the middle, relative to the column's values."""
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def needs_float64(model: Any) -> bool:
    """Whether rounding could move such a row across a threshold."""
    if model._rounded is None:  # All that is known of a model from version 0.1.0 is its trees.
        return rounding_problem(model) is not None
    return len(_sensitive_columns(model)) > 0


def rounding_problem(model: Any) -> str | None:
    """A sentence that names the worst column, if rounding would change many predictions."""
    forest, n_columns = model._forest.at(HOST), model.n_features_in_
    is_sensitive = np.isin(np.arange(n_columns), _sensitive_columns(model))
    least, greatest = np.full(n_columns, -np.inf), np.full(n_columns, np.inf)
    if (rounded := model._rounded) is not None:
        least[rounded.columns], greatest[rounded.columns] = rounded.least, rounded.greatest
    trees = np.unique(np.linspace(0, forest.n_trees - 1, _TREES_MEASURED).astype(int))
    moved = [_moved_rows(forest.tree(at), is_sensitive, least, greatest) for at in trees]
    changed = np.mean(moved, axis=0) * min(forest.n_trees, _TREES_COUNTED)
    if changed.sum() <= _MOST_CHANGED_ROWS:
        return None
    return (
        f"float32 is too coarse for column {column_name(model._schema, int(changed.argmax()))}: "
        f"up to about {-np.expm1(-changed.sum()):.1%} of rows would reach another leaf in some "
        "tree."
    )


def _sensitive_columns(model: Any) -> Array:
    routes = model._forest.at(HOST).routes
    is_suspect = (routes.column >= 0) & np.isfinite(routes.threshold)
    if model._rounded is not None:
        is_suspect &= np.isin(routes.column, model._rounded.columns)
    column, thresholds = routes.column[is_suspect], routes.threshold[is_suspect]
    largest = np.zeros(model.n_features_in_)
    np.maximum.at(largest, column, np.abs(thresholds))
    return np.unique(column[~_is_between_decimals(thresholds, _LEANING * largest[column])])


def _spacing(values: Array) -> Array:
    """The distance between neighbouring float32 numbers."""
    exponent = np.frexp(np.maximum(np.abs(values), np.finfo(np.float32).tiny, dtype=np.float64))[1]
    return np.ldexp(1.0, exponent - 24)


def _is_between_decimals(thresholds: Array, tolerance: Array) -> Array:
    """Whether each is the middle of two decimals, short enough for float32 to keep their sides."""
    places = np.floor(-np.log10(_spacing(thresholds) * 2))
    scale = 2.0 * 10.0 ** np.maximum(places, 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = np.round(thresholds * scale) / scale
        is_near = np.abs(nearest - thresholds) <= tolerance
    # The middle may be a value too, as 0.2 is for 0.1 and 0.3.
    keeps_side = (nearest <= thresholds) == (as_float32(nearest) <= thresholds)
    return (places >= 0) & is_near & keeps_side


def _moved_rows(tree: Forest, is_sensitive: Array, least: Array, greatest: Array) -> Array:
    """For each column, the expected fraction of rows that rounding moves across its thresholds.

    A node's rows are taken to be spread evenly between the nearest thresholds above the node.
    """
    outline, routes = outline_of(tree), tree.routes
    weight = np.zeros(len(outline.parent))
    weight[~outline.is_split] = tree.statistics.weight / tree.statistics.weight.sum()
    levels = np.split(np.arange(len(weight)), np.flatnonzero(np.diff(outline.depth)) + 1)
    for level in levels[:0:-1]:
        np.add.at(weight, outline.parent[level], weight[level])

    is_measured = (routes.column >= 0) & np.isfinite(routes.threshold)
    is_measured[is_measured] = is_sensitive[routes.column[is_measured]]
    nodes = np.flatnonzero(outline.is_split)[is_measured]
    column, threshold = routes.column[is_measured], routes.threshold[is_measured]
    low, high = np.minimum(least[column], threshold), np.maximum(greatest[column], threshold)
    climbing, child = np.flatnonzero(nodes > 0), nodes[nodes > 0]
    while len(climbing):
        split, is_left = (child - 1) // 2, child % 2 == 1
        is_bound = routes.column[split] == column[climbing]
        for side, bound, tighter in ((is_left, high, np.minimum), (~is_left, low, np.maximum)):
            own = climbing[is_bound & side]
            bound[own] = tighter(bound[own], routes.threshold[split[is_bound & side]])
        child = outline.parent[child]
        climbing, child = climbing[child > 0], child[child > 0]

    # On average, a threshold is a quarter of the spacing away from where rounding changes side.
    with np.errstate(over="ignore", divide="ignore"):
        fraction = np.minimum(_spacing(threshold) / 4 / (high - low), 0.5)
    fraction[np.abs(threshold) > _FLOAT32_MAX] = 0.5
    return np.bincount(column, weight[nodes] * fraction, len(is_sensitive))
