"""That the parts of a loaded model agree. Kernels do not check bounds, so this must."""

import math
from fractions import Fraction
from typing import Any, get_args

import numpy as np

from gpuforest._analysis.intervals import Calibration
from gpuforest._analysis.isolation import Pool
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._estimators import parameters
from gpuforest._estimators.ensemble import Ensemble, Round
from gpuforest._estimators.forest import Rows
from gpuforest._estimators.isolation_forest import IsolationForest
from gpuforest._estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest._estimators.recipes import make_sampling
from gpuforest._estimators.tasks import Classifier
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.members import WHOLE, Members
from gpuforest._model.schema import Column, Kind, Schema, Value
from gpuforest._rules.packing import MAX_ROWS
from gpuforest._storage.packing import require
from gpuforest._storage.trees import bounds_of
from gpuforest._training.recipe import Groups


def check_settings(model: Any) -> None:
    parameters.check(type(model).__name__, vars(model), model._parameters())


def check_names(kind: type, state: dict[str, Any]) -> None:
    for name in state:
        require(not hasattr(kind, name), f"the attribute {name!r} hides one of its class")


def check_fit(model: Any) -> None:
    forest, schema = model._forest, model._schema
    require(type(forest) is Forest and type(schema) is Schema, "there is no forest")
    forest = forest.at(HOST)
    require(_is_count(model.n_features_in_, len(schema.columns)), "the columns are miscounted")
    _check_schema(schema)
    _check_routes(forest.routes, schema)
    _check_answers(model, forest)
    least_rows = 0 if isinstance(model, IsolationForest) else 1  # Its leaves for new categories.
    require(forest.statistics.n_rows.min() >= least_rows, "a leaf has no rows")
    if not isinstance(model, Ensemble):
        require(forest.n_trees == 1, "a decision tree is not one tree")
        require(model._fitted_criterion in model._criteria, "the criterion is unknown")
        return
    for record in model._rounds:
        _check_round(record, model)
    n_seeds = sum(len(record.recipe.seeds) for record in model._rounds)
    require(_is_count(model.n_estimators_, forest.n_trees, n_seeds), "the trees are miscounted")
    require(type(model._seed) is int and 0 <= model._seed < 2**63, "the seed is out of range")
    if isinstance(model, IsolationForest):
        require(math.isfinite(model.offset_ + model._usual_length), "offset_ is not finite")
    if isinstance(model, RandomForestQuantileRegressor):
        require(len(model._members) == forest.n_outputs, "an output has no targets")
        require(len(model._calibrations) in (0, forest.n_outputs), "an output is not calibrated")
        for members in model._members:
            _check_members(members, len(forest.statistics.weight))
        require(all(map(_is_calibration, model._calibrations)), "a calibration is wrong")


def _is_count(value: Any, *counts: int) -> bool:
    return type(value) is int and all(value == count for count in counts)


def _is_array(value: Any, dtype: str) -> bool:
    return type(value) is np.ndarray and value.ndim == 1 and value.dtype == dtype


def _is_within(indices: Array, least: int, stop: int) -> bool:
    return not len(indices) or (indices.min() >= least and indices.max() < stop)


def _rises_in_groups(values: Array, bounds: Array) -> bool:
    rises = values[1:] >= values[:-1]
    rises[bounds[1:-1] - 1] = True
    return bool(rises.all())


def _check_schema(schema: Schema) -> None:
    require(schema.columns, "there are no columns")
    if schema.names is not None:
        require(len(schema.names) == len(schema.columns), "the names do not match the columns")
        require(set(map(type, schema.names)) <= {str, int}, "a name is neither text nor a number")
    for column in set(schema.columns):
        require(_is_sound(column), "a column's description is wrong")


def _is_sound(column: Column) -> bool:
    return (
        column.kind in get_args(Kind)
        and type(column.origin) is type(column.step) is int
        and column.step >= 1
        and (column.anchors is None or _are_anchors(column.anchors))
        and type(column.is_strict) is type(column.isolates_new) is bool
        and all(
            issubclass(kind, get_args(Value))
            for kind in set(map(type, column.categories + column.strays))
        )
    )


def _are_anchors(anchors: Array) -> bool:
    if _is_array(anchors, "object"):
        return set(map(type, anchors)) in ({int}, {Fraction}, {int, Fraction})
    return (_is_array(anchors, "int64") or _is_array(anchors, "uint64")) and len(anchors) > 0


def _check_routes(routes: Routes, schema: Schema) -> None:
    n_columns = len(schema.columns)
    require(_is_within(routes.column, -n_columns, n_columns), "a split is on no column")
    if not len(routes.categories):
        return
    n_levels = np.zeros(n_columns, np.int32)
    n_levels[list(schema.categorical)] = [
        len(schema.columns[c].categories) for c in schema.categorical
    ]
    require(
        _rises_in_groups(routes.categories, routes.first_category), "a set of levels is not sorted"
    )
    greatest = routes.categories.take(routes.first_category[1:] - 1)
    limit = n_levels.take(~routes.column.compress(routes.column < 0))
    require(
        routes.categories.min() >= 0 and (greatest < limit).all(), "a split has an unknown level"
    )


def _check_answers(model: Any, forest: Forest) -> None:
    label, n_outputs = forest.stored_leaf_values.label, getattr(model, "n_outputs_", 1)
    require(isinstance(model, IsolationForest) or _is_count(model.n_outputs_), "no outputs")
    if not isinstance(model, Classifier):
        require(not len(label) and len(forest.statistics.impurity), "a regressor has classes")
        require(forest.n_outputs == n_outputs, "the leaves do not match the outputs")
        return
    classes = model._classes
    counts = [model.n_classes_] if n_outputs == 1 else model.n_classes_
    require(len(classes) == n_outputs, "the classes do not match the outputs")
    for own, count in zip(classes, counts, strict=True):
        is_flat = type(own) is np.ndarray and own.ndim == 1
        require(is_flat and _is_count(count, len(own)) and count, "the classes are miscounted")
    require(forest.n_outputs == sum(counts), "the leaves do not match the classes")
    require(label.max(initial=-1) < (counts[0] if n_outputs == 1 else 0), "a class is unknown")


def _check_round(record: Round, model: Any) -> None:
    """Out-of-bag work draws each tree's rows again from this."""
    recipe, rows = record.recipe, record.rows
    require(_is_array(recipe.seeds, "int64"), "the trees have no seeds")
    require(record.criterion in model._tree_class._criteria, "the criterion is unknown")
    require(type(rows) is (Pool if isinstance(model, IsolationForest) else Rows), "no rows")
    require(1 <= rows.n_rows <= MAX_ROWS, "the rows are miscounted")
    n_drawable = rows.n_rows
    if isinstance(rows, Rows):
        n_drawable -= len(rows.weightless)
        is_sound = _is_array(rows.weightless, "int64") and _is_within(
            rows.weightless, 0, rows.n_rows
        )
    else:
        optional = (rows.kept, "int64"), (rows.weights, "float64")
        is_sound = 1 <= rows.columns_per_tree <= rows.n_columns == model.n_features_in_ and all(
            array is None or (_is_array(array, dtype) and len(array) == n_drawable)
            for array, dtype in optional
        )
    require(is_sound and recipe.sampling.n_draws >= 1, "the rows are miscounted")
    n_draws, with_replacement, groups = recipe.sampling
    if groups is not None:
        require(isinstance(rows, Rows) and _are_groups(groups, rows), "the groups are wrong")
    make_sampling(n_draws, with_replacement, n_drawable, groups)


def _are_groups(groups: Groups, rows: Rows) -> bool:
    n_groups, of_row, of_weightless = groups
    return (
        _is_array(of_row, "int32")
        and _is_array(of_weightless, "int32")
        and len(of_weightless) == len(rows.weightless) == rows.n_rows - len(of_row)
        and 2 <= n_groups <= len(of_row)
        and _is_within(of_row, 0, n_groups)
        and _is_within(of_weightless, 0, n_groups + 1)
    )


def _check_members(members: Members, n_leaves: int) -> None:
    dtypes = "float64", "int32", "int64", "int32", "int32"
    require(type(members) is Members and all(map(_is_array, members, dtypes)), "no targets")
    values, leaf, first, rank, reach = members
    require(len(leaf) == n_leaves and len(rank) == len(reach), "the targets are miscounted")
    require(np.array_equal(bounds_of(np.diff(first), 1, len(rank)), first), "a leaf is misplaced")
    require(
        _is_within(leaf, 1 - len(first), len(values)) and _is_within(rank, 0, len(values)),
        "a leaf has an unknown target",
    )
    is_sorted = (values[1:] > values[:-1]).all() and _rises_in_groups(rank, first)
    require(is_sorted and np.isfinite(values).all(), "the targets are not sorted")
    is_whole = reach.min(initial=0) >= 0 and (reach.take(first[1:] - 1) == WHOLE).all()
    require(is_whole and _rises_in_groups(reach, first), "a leaf's weights do not add up")


def _is_calibration(calibration: Calibration) -> bool:
    stretches = calibration.stretches
    is_listed = type(calibration) is Calibration and _is_array(stretches, "float64")
    return is_listed and min(calibration.padding, stretches.min(), calibration.n_groups) >= 0
