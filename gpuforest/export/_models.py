"""What an export needs from a fitted model, and whether the model survives a cast to float32."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, check_room
from gpuforest._estimators.auto_forest import AutoForest
from gpuforest._estimators.fitted import check_leaves_predict, check_model
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._model.forest import Forest
from gpuforest._model.outline import outline_of
from gpuforest._rules.routing import MAX_SHIFT
from gpuforest._tables.matrices import as_float32

_MOST_CHANGED_ROWS = 1e-3
_TREES_MEASURED = 8
_TREES_COUNTED = 100
"""In a larger forest, more rows change in some tree, but each change matters less."""
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def averaged_forest(model: Any, target: str, takes_auto: bool = False) -> Forest:
    """The trees, on the host, whose mean the model predicts from."""
    check_model(model, takes_auto=takes_auto)
    check_leaves_predict(model)
    if isinstance(model, RandomForestQuantileRegressor):
        raise ValueError(
            f"{target} averages the trees' predictions, and a quantile is no such average. To "
            "export the mean, fit a RandomForestRegressor."
        )
    return model._averaged_forest(model._forest.at(HOST))


def check_sizes(forest: Forest, target: str, n_copies: int) -> None:
    """Check a model for a format that holds every class in every leaf, `n_copies` times."""
    n_leaves = len(forest.statistics.weight)
    check_room(HOST, n_leaves, forest.n_outputs, f"The leaves in {target}", n_copies)
    largest = float(np.abs(forest.stored_leaf_values.values).max(initial=0.0)) * forest.units.target
    if largest * forest.n_trees == np.inf:
        raise ValueError(
            f"{target} adds up the trees' predictions, and {forest.n_trees} values as large "
            f"as {largest:.3g} would overflow. Fit on smaller targets."
        )


def needs_float64(model: Any) -> bool:
    """Whether rounding to float32 could move a row like the training rows across a threshold."""
    if isinstance(model, AutoForest):  # Its additive model responds to any rounding.
        return True
    if model._rounded is None:  # Version 0.1.0 recorded nothing of its columns' precision.
        return rounding_problem(model) is not None
    return len(_sensitive_columns(model)) > 0


def rounding_problem(model: Any) -> str | None:
    """A sentence that names the worst column, if rounding would change many predictions."""
    forest, n_columns = model._forest.at(HOST), model._schema.n_encoded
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
        f"float32 is too coarse for column {model._schema.quoted(int(changed.argmax()))}: "
        f"up to about {-np.expm1(-changed.sum()):.1%} of rows would reach another leaf in some "
        "tree."
    )


def _sensitive_columns(model: Any) -> Array:
    routes = model._forest.at(HOST).routes
    is_suspect = np.isfinite(routes.numeric_threshold)
    if model._rounded is not None:
        is_suspect &= np.isin(routes.feature, model._rounded.columns)
    column, thresholds = routes.feature[is_suspect], routes.threshold[is_suspect]
    largest = np.zeros(model._schema.n_encoded)
    np.maximum.at(largest, column, np.abs(thresholds))
    # A shift is relative to the values beside the threshold, which may be several times larger.
    tolerance = 11 * MAX_SHIFT * largest[column]
    return np.unique(column[~_is_between_decimals(thresholds, tolerance)])


def _spacing(values: Array) -> Array:
    """The distance between neighbouring float32 numbers."""
    exponent = np.frexp(np.maximum(np.abs(values), np.finfo(np.float32).tiny, dtype=np.float64))[1]
    return np.ldexp(1.0, exponent - 24)


def _is_between_decimals(thresholds: Array, tolerance: Array) -> Array:
    """Whether each threshold is midway between two decimals that keep their sides in float32."""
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
    outline, routes = outline_of(tree.routes), tree.routes
    weight = outline.subtree_sums(tree.statistics.weight / tree.statistics.weight.sum())
    feature = np.where(routes.is_categorical, -1, routes.feature)
    is_measured = np.isfinite(routes.numeric_threshold) & is_sensitive[feature]
    nodes = np.flatnonzero(outline.is_split)[is_measured]
    column, threshold = feature[is_measured], routes.threshold[is_measured]
    low, high = np.minimum(least[column], threshold), np.maximum(greatest[column], threshold)
    climbing, child = np.flatnonzero(nodes > 0), nodes[nodes > 0]
    while len(climbing):
        split, is_left = (child - 1) // 2, child % 2 == 1
        is_bound = feature[split] == column[climbing]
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
