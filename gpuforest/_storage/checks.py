"""Checks that the parts of a loaded model agree. The kernels do not check bounds, so these must.

They read the record's plain parts where they can, and so do not depend on private classes.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias, get_args

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators.auto_forest import AutoForest
from gpuforest._estimators.base import BaseTrees, TableEstimator
from gpuforest._estimators.causal_forest import CausalForest
from gpuforest._estimators.decision_tree import BaseDecisionTree
from gpuforest._estimators.ensemble import SampledTrees
from gpuforest._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from gpuforest._estimators.imputer import ForestImputer
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._estimators.recipes import make_sampler
from gpuforest._estimators.stored import GROUPS, parts_of
from gpuforest._estimators.survival_forest import RandomSurvivalForest
from gpuforest._estimators.tasks import Classifier
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.members import WHOLE
from gpuforest._model.schema import CalendarFeature, Column, Kind, Schema, Value, Zone
from gpuforest._rules.packing import MAX_ROWS
from gpuforest._storage.packing import require
from gpuforest._storage.trees import bounds_of

Fields: TypeAlias = dict[str, Any]

_FIT_TYPES = {
    int: "max_features min_samples_split min_samples_leaf n_draws",
    int | None: "max_depth max_leaf_nodes",
    float: "min_weight_fraction_leaf min_impurity_decrease ccp_alpha",
    bool: "random_splits balance_each_tree with_replacement",
    list: "monotonic_cst categorical_features",
    "int64": "seeds",
}


def check_names(kind: type, record: Fields, is_old: bool = False) -> None:
    """An old file may hold a user's attribute whose public name the class has since taken."""
    parts = parts_of(kind)
    private = {part.attribute for part in parts.values()}
    for name in (name for group in GROUPS for name in record[group]):
        is_free = not hasattr(kind, name) and name not in private
        is_free |= is_old and name == name.strip("_")
        require(is_free, f"the attribute {name!r} hides one of its class")
    require(not record["parts"] or set(record["parts"]) == set(parts), "a part is missing")


def check_parts(model: Any, parts: Fields) -> None:
    for kind, check in CHECKS.items():
        if parts and isinstance(model, kind):  # An unfitted model has no parts.
            check(model, parts)


def check_types(fields: Fields, types: dict[Any, str]) -> None:
    """`types` lists the keys of each type. The name of a dtype stands for a flat array."""
    for wanted, keys in types.items():
        for key in keys.split():
            has_type: Any = _is_array if isinstance(wanted, str) else isinstance
            require(has_type(fields[key], wanted), f"{key} has the wrong type")


def _is_count(value: Any, *counts: int) -> bool:
    return type(value) is int and all(value == count for count in counts)


def _is_array(value: Any, dtype: str) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == dtype


def _is_within(indices: Array, least: int, stop: int) -> bool:
    return not len(indices) or (indices.min() >= least and indices.max() < stop)


def _is_sorted_within(values: Array, bounds: Array) -> bool:
    rises = values[1:] >= values[:-1]
    rises[bounds[1:-1] - 1] = True
    return bool(rises.all())


def _check_columns(model: Any, parts: Fields) -> None:
    schema = model._schema
    require(_is_count(model.n_features_in_, len(schema.columns)), "the columns are miscounted")
    require(schema.columns, "there are no columns")
    if schema.names is not None:
        require(len(schema.names) == len(schema.columns), "the names do not match the columns")
        require(set(map(type, schema.names)) <= {str, int}, "a name is neither text nor a number")
    require(all(map(_is_valid_column, set(schema.columns))), "a column's description is wrong")
    if (profile := parts["profile"]) is not None:
        types = {int: "n_rows n_sampled", "int64": "n_missing", "float64": "least greatest"}
        check_types(profile, types)
        is_whole = len(profile["least"]) == len(profile["greatest"]) <= len(profile["n_missing"])
        require(is_whole and profile["n_sampled"] > 0, "the columns' profile is wrong")


def _check_trees(model: Any, parts: Fields) -> None:
    forest = model._forest.at(HOST)
    if parts["rounded_columns"] is not None:
        check_types(parts["rounded_columns"], {"int64": "columns"})
    _check_routes(forest.routes, model._schema)
    _check_leaf_values(model, forest)
    # An isolation forest's leaf for new categories holds no training row.
    least_rows = 0 if isinstance(model, IsolationForest) else 1
    require(forest.statistics.n_rows.min() >= least_rows, "a leaf has no rows")


def _is_valid_column(column: Column) -> bool:
    value_types = set(map(type, column.categories + column.strays))
    return (
        column.kind in get_args(Kind)
        and type(column.origin) is type(column.step) is int
        and column.step >= 1
        and (column.anchors is None or _are_anchors(column.anchors))
        and type(column.isolates_new) is bool
        and all(issubclass(kind, get_args(Value)) for kind in value_types)
        and set(column.calendar) <= set(get_args(CalendarFeature) if column.kind == "time" else ())
        and len(set(column.calendar)) == len(column.calendar)
        and (column.zone is None or _is_valid_zone(column.zone))
    )


def _is_valid_zone(zone: Zone) -> bool:
    return (
        type(zone.name) is str
        and _is_array(zone.changes, "int64")
        and _is_array(zone.offsets, "int64")
        and len(zone.offsets) == len(zone.changes) + 1
        and bool((zone.changes[1:] > zone.changes[:-1]).all())
        and _is_within(zone.offsets, -86_400, 86_400)
    )


def _are_anchors(anchors: Array) -> bool:
    if _is_array(anchors, "object"):
        return set(map(type, anchors)) in ({int}, {Fraction}, {int, Fraction})
    return (_is_array(anchors, "int64") or _is_array(anchors, "uint64")) and len(anchors) > 0


def _check_routes(routes: Routes, schema: Schema) -> None:
    n_columns, bounds = schema.n_encoded, routes.first_category
    require(_is_within(routes.column, -n_columns, n_columns), "a split is on no column")
    require(len(routes.categories_left) == len(bounds) - 1, "a category set has no side")
    if not len(routes.categories):
        return
    n_categories = np.zeros(n_columns, np.int32)
    for at in schema.categorical:
        n_categories[at] = len(schema.columns[at].categories)
    require(_is_sorted_within(routes.categories, bounds), "a category set is not sorted")
    limit = n_categories.take(~routes.column.compress(routes.column < 0))
    is_known = (routes.categories.take(bounds[1:] - 1) < limit).all()
    require(is_known and routes.categories.min() >= 0, "a split has an unknown category")


def _check_leaf_values(model: Any, forest: Forest) -> None:
    label, n_outputs = forest.arrays["label"], getattr(model, "n_outputs_", 1)
    require(isinstance(model, IsolationForest) or _is_count(model.n_outputs_), "no outputs")
    if not isinstance(model, Classifier):
        require(not len(label) and len(forest.statistics.impurity), "a regressor has classes")
        n_values = 4 if isinstance(model, CausalForest) else n_outputs
        require(forest.n_outputs == n_values, "the leaves do not match the outputs")
        return
    counts = [model.n_classes_] if n_outputs == 1 else model.n_classes_
    require(len(model._classes) == n_outputs, "the classes do not match the outputs")
    for classes, count in zip(model._classes, counts, strict=True):
        is_flat = isinstance(classes, np.ndarray) and classes.ndim == 1
        require(is_flat and _is_count(count, len(classes)) and count, "the classes are miscounted")
    require(forest.n_outputs == sum(counts), "the leaves do not match the classes")
    require(label.max(initial=-1) < (counts[0] if n_outputs == 1 else 0), "a class is unknown")


def _check_decision_tree(model: Any, parts: Fields) -> None:
    require(model._forest.n_trees == 1, "a decision tree is not one tree")
    require(model._parameters["criterion"].accepts(parts["criterion"]), "the criterion is unknown")


def _check_ensemble(model: Any, parts: Fields) -> None:
    """Out-of-bag results draw each tree's rows again from the record of its fit."""
    for fit in parts["fits"]:
        check_types(fit, _FIT_TYPES)
        criteria = getattr(model, "_tree_class", model)._parameters["criterion"]
        require(criteria.accepts(fit["criterion"]), "the criterion is unknown")
        require(("pool" in fit) == isinstance(model, IsolationForest), "a fit has no rows")
        rows = fit["pool"] if "pool" in fit else fit["rows"]
        require(_is_count(rows["n_rows"]) and 1 <= rows["n_rows"] <= MAX_ROWS, "no rows")
        n_rows = _check_pool(rows, model.n_features_in_) if "pool" in fit else _check_rows(rows)
        n_units = n_rows if fit["groups"] is None else _check_groups(fit["groups"], fit["rows"])
        require(1 <= fit["n_draws"] * n_rows // n_units < 2**31, "the draws are miscounted")
        make_sampler(
            fit["n_draws"] * (2 if fit.get("honest") else 1), fit["with_replacement"], n_units
        )
    n_trees, n_seeds = model._forest.n_trees, sum(len(fit["seeds"]) for fit in parts["fits"])
    require(_is_count(model.n_estimators_, n_trees, n_seeds), "the trees are miscounted")
    require(_is_count(parts["seed"]) and 0 <= parts["seed"] < 2**63, "the seed is out of range")


def _check_rows(rows: Fields) -> int:
    """Returns the number of rows that can be drawn, as `_check_pool` does."""
    check_types(rows, {int: "checksum groups_checksum", "int64": "zero_weight"})
    require(_is_within(rows["zero_weight"], 0, rows["n_rows"]), "the rows are miscounted")
    return rows["n_rows"] - len(rows["zero_weight"])


def _check_pool(pool: Fields, n_columns: int) -> int:
    check_types(pool, {int: "n_columns columns_per_tree", dict: "n_categories"})
    is_counted = 1 <= pool["columns_per_tree"] <= pool["n_columns"] == n_columns
    require(is_counted, "the columns are miscounted")
    for array, dtype in ((pool["positions"], "int64"), (pool["weights"], "float64")):
        is_valid = array is None or (_is_array(array, dtype) and len(array) == pool["n_rows"])
        require(is_valid, "the rows are miscounted")
    return pool["n_rows"]


def _check_groups(groups: Fields, rows: Fields) -> int:
    check_types(groups, {int: "n_groups", "int32": "of_weighted of_zero_weight"})
    n_groups, weighted, others = groups["n_groups"], groups["of_weighted"], groups["of_zero_weight"]
    is_counted = len(others) == len(rows["zero_weight"]) == rows["n_rows"] - len(weighted)
    is_known = _is_within(weighted, 0, n_groups) and _is_within(others, 0, n_groups + 1)
    require(is_counted and is_known and 2 <= n_groups <= len(weighted), "the groups are wrong")
    return n_groups


def _check_imputer(model: Any, parts: Fields) -> None:
    """Each of its forests is an estimator, which has had its own checks."""
    columns = model._schema.columns
    for at, own, least, greatest, _ in (*model._drafts, *model._forests):
        require(_is_count(at) and 0 <= at < len(columns), "a forest is for no column")
        require(math.isfinite(least) and least <= greatest < math.inf, "a range is wrong")
        kind = ExtraTreesClassifier if columns[at].categories else ExtraTreesRegressor
        fits = type(own) is kind and own.n_features_in_ == len(columns) and own.n_outputs_ == 1
        require(fits, "a forest does not match its column")
        if columns[at].categories:
            is_known = _is_within(own.classes_, 0, len(columns[at].categories))
            require(_is_array(own.classes_, "int64") and is_known, "a class is no category")
    for _, own, *_, cells in model._forests:
        require(len(cells) == getattr(own, "n_classes_", 1), "the cells are miscounted")


def _check_auto_forest(model: Any, parts: Fields) -> None:
    blend, width = parts["blend"], model._forest.n_outputs
    per_term = "low high if_missing centres"
    check_types(
        blend,
        {float: "forest_weight smoothing", "int64": "column", "float64": f"intercept {per_term}"},
    )
    coefficients, n_terms = blend["coefficients"], len(blend["column"])
    is_counted = all(len(blend[key]) == n_terms for key in per_term.split())
    has_shape = len(coefficients) and coefficients.shape[1:] == (width, n_terms)
    require(
        is_counted and has_shape and coefficients.dtype == np.float64, "the terms are miscounted"
    )
    require(_is_within(blend["column"], 0, model._schema.n_encoded), "a term is on no column")
    require(len(blend["intercept"]) == width, "the intercept does not match the outputs")
    require((blend["smoothing"] > 0) == isinstance(model, Classifier), "the link is wrong")
    if (boosted := model._blend.boosted) is not None:
        _check_routes(boosted.routes, model._schema)
        has_values = not len(boosted.arrays["label"]) and boosted.sparse_values is None
        require(has_values and boosted.n_outputs == width, "the leaves do not match the outputs")
        require(boosted.n_trees % len(coefficients) == 0, "the trees are miscounted")


def _check_isolation_forest(model: Any, parts: Fields) -> None:
    require(math.isfinite(model.offset_ + parts["mean_path_length"]), "offset_ is not finite")


def _check_quantile_forest(model: Any, parts: Fields) -> None:
    require(len(parts["leaf_targets"]) == model.n_outputs_, "an output has no targets")
    require(len(parts["calibrations"]) in (0, model.n_outputs_), "an output is not calibrated")
    for targets in parts["leaf_targets"]:
        _check_leaf_targets(targets, len(parts["forest"]["arrays"]["weight"]))
    for own in parts["calibrations"]:
        check_types(own, {float: "padding", "float64": "stretches", int: "n_groups"})
        least = min(own["padding"], own["stretches"].min(), own["n_groups"])
        require(least >= 0, "a calibration is negative")


def _check_survival_forest(model: Any, parts: Fields) -> None:
    check_types(vars(model), {"float64": "unique_times_", "bool": "is_event_time_"})
    times = model.unique_times_
    is_sorted = len(times) == len(model.is_event_time_) and (times[1:] > times[:-1]).all()
    require(is_sorted and len(parts["leaf_targets"]) == 1, "the times are wrong")
    _check_leaf_targets(parts["leaf_targets"][0], len(parts["forest"]["arrays"]["weight"]))


def _check_causal_forest(model: Any, parts: Fields) -> None:
    check_types(parts, {float: "effect_unit"})
    residuals, (fit,) = parts["residuals"], parts["fits"]
    by_row = [residuals[key] for key in ("outcome", "treatment", "variance")]
    weights = [] if residuals["weights"] is None else [residuals["weights"]]
    for each in (model.oob_prediction_, model.propensity_, *by_row, *weights):
        is_whole = _is_array(each, "float64") and len(each) == fit["rows"]["n_rows"]
        require(is_whole, "the rows are miscounted")


def _check_leaf_targets(targets: Fields, n_leaves: int) -> None:
    types = {"float64": "values", "int64": "first", "int32": "leaf rank cumulative_weight"}
    check_types(targets, types)
    values, first, leaf, rank, weight = (targets[key] for key in " ".join(types.values()).split())
    require(len(leaf) == n_leaves and len(rank) == len(weight), "the targets are miscounted")
    require(np.array_equal(bounds_of(np.diff(first), 1, len(rank)), first), "a leaf is misplaced")
    is_known = _is_within(leaf, 1 - len(first), len(values)) and _is_within(rank, 0, len(values))
    require(is_known, "a leaf has an unknown target")
    is_sorted = (values[1:] > values[:-1]).all() and _is_sorted_within(rank, first)
    require(is_sorted and np.isfinite(values).all(), "the targets are not sorted")
    is_whole = weight.min(initial=0) >= 0 and (weight.take(first[1:] - 1) == WHOLE).all()
    require(is_whole and _is_sorted_within(weight, first), "a leaf's weights do not add up")


CHECKS: dict[type, Callable[[Any, Fields], None]] = {
    TableEstimator: _check_columns,
    ForestImputer: _check_imputer,
    BaseTrees: _check_trees,
    BaseDecisionTree: _check_decision_tree,
    SampledTrees: _check_ensemble,
    AutoForest: _check_auto_forest,
    IsolationForest: _check_isolation_forest,
    RandomForestQuantileRegressor: _check_quantile_forest,
    RandomSurvivalForest: _check_survival_forest,
    CausalForest: _check_causal_forest,
}
