"""What the analyses have in common: a model's rows, outputs and columns, and their real values."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector

from gpuforest._arrays import Array
from gpuforest._estimators.auto_forest import AutoForestRegressor
from gpuforest._estimators.fitted import check_leaves_predict, check_model
from gpuforest._model.forest import Forest
from gpuforest._model.schema import Column, Schema, Ticks
from gpuforest._tables.features import Features, read_features
from gpuforest._tables.formatting import value_of
from gpuforest._tables.matching import NAMES_SHOWN, column_finder
from gpuforest._tables.messages import some_of
from gpuforest._tables.values import NANOSECONDS


def averaged_forest(model: Any) -> Forest:
    """The forest whose mean prediction is explained: with hard voting, its leaves are votes.

    An auto regressor's prediction also has terms that are not trees.
    """
    check_leaves_predict(model)
    if isinstance(model, AutoForestRegressor):
        return model._blend.all_trees(model._forest)
    return model._averaged_forest(model._forest)


def read_rows(model: Any, X: Any, takes_auto: bool = False) -> Features:
    check_model(model, takes_auto=takes_auto)
    return read_features(model._schema, X, type(model).__name__)


def data_frame(data: Any, index: Any = None, index_name: str | None = None) -> Any:
    """A pandas frame. pandas is optional, so it is imported on demand."""
    import pandas

    frame = pandas.DataFrame(data, index)
    return frame.rename_axis(index_name) if index_name else frame


def output_names(model: Any) -> Array:
    """A name for each of the values in the forest's leaves."""
    n_outputs = model._forest.n_outputs
    if is_outlier_detector(model):
        names = ["path length"]
    elif not is_classifier(model):
        names = [f"output {at}" for at in range(n_outputs)] if n_outputs > 1 else ["prediction"]
    elif model.n_outputs_ == 1:
        names = [str(label) for label in model.classes_]
    else:
        pairs = enumerate(model.classes_)
        names = [f"output {at}: {label}" for at, classes in pairs for label in classes]
    return np.array(names, object)


def positions_of(features: Iterable[Any], schema: Schema) -> list[int]:
    """The columns that some names or indices stand for."""
    names, n_columns, positions = schema.names or schema.labels.tolist(), len(schema.columns), []
    find = column_finder(names, n_columns)
    for feature in features:
        if not isinstance(feature, str | Integral) or isinstance(feature, bool):
            raise TypeError(f"A feature is a column's name or its index, not {feature!r}.")
        if (at := find(feature)) is None:
            raise ValueError(
                f"There is no column {feature!r}. The model has {some_of(names, NAMES_SHOWN)}, at "
                f"the positions 0 to {n_columns - 1}."
            )
        positions.append(at)
    return positions


def real_values(column: Column, numbers: Array) -> Array:
    """The values that a column's floats stand for, to the nearest step that training saw."""
    if column.is_plain or column.kind == "empty":
        return numbers.astype(np.float64)
    distinct, index = np.unique(numbers, return_inverse=True)
    values = [value_of(column, number) for number in distinct.tolist()]
    if column.value_kinds in ({"time"}, {"duration"}):
        return as_times("time" in column.value_kinds, values)[index]
    if len(set(map(type, values))) == 1:
        typed = np.array(values)
        if typed.dtype.kind in "biuf" and typed.tolist() == values:
            return typed[index]
    cells = [as_times(v.measure == "time", [v])[0] if isinstance(v, Ticks) else v for v in values]
    return np.array(cells, object)[index]


def as_times(is_time: bool, values: Sequence[Any]) -> Array:
    """Times or durations in the coarsest exact unit, since nanoseconds span only 584 years."""
    ticks = [value.nanoseconds for value in values if value is not None]
    units = ("D", "s", "ms", "us", "ns")
    unit = next(unit for unit in units if not any(tick % NANOSECONDS[unit] for tick in ticks))
    counts = [None if value is None else value.nanoseconds // NANOSECONDS[unit] for value in values]
    return np.array(counts, f"{'M' if is_time else 'm'}8[{unit}]")
