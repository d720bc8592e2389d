"""How the mean prediction changes with one or two columns, and the grid that it is computed on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from gpuforest._analysis.partial_dependence import Axis, Sample, bytes_needed, grid_means
from gpuforest._arrays import Array
from gpuforest._arrays.backend import NoRoomError, to_host
from gpuforest._auto import analyses
from gpuforest._estimators.auto_forest import AutoForestClassifier, AutoForestRegressor
from gpuforest._estimators.calls import on_snapshot, progress_bar
from gpuforest._estimators.costs import Kind
from gpuforest._estimators.fitted import check_counts
from gpuforest._estimators.placement import place_prediction
from gpuforest._kernels.contract import Kernels
from gpuforest._model.schema import Column, Schema
from gpuforest._tables.calendar import calendar_of_values
from gpuforest._tables.encoding import encode_value, review_unread
from gpuforest._tables.matrices import as_float32, is_sparse, put_matrix
from gpuforest._tables.targets import read_weights
from gpuforest._tables.text import parse
from gpuforest._tables.values import ColumnError, as_value
from gpuforest._training.planning import memory_budget
from gpuforest.inspection import _common


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """The mean prediction on a grid. `result["average"]` works too, as in scikit-learn.

    Attributes
    ----------
    grid_values : list of ndarray
        Each feature's points: numbers, categories, or `datetime64` in UTC.
    average : array of shape (outputs, points) or (outputs, first points, second points)
        A classifier has an output for each class. Of just two, it has only the second.
    feature_names : ndarray of str, of shape (features,)
    is_categorical : ndarray of bool, of shape (features,)
        Whether the feature's points are categories, ordered or not.
    deciles : list of ndarray
        Nine values for each feature that show where the rows are. Empty for categories.
    output_names : ndarray of str, of shape (outputs,)
        A classifier's labels, or "prediction".
    """

    grid_values: list[NDArray[Any]]
    average: Array
    feature_names: NDArray[np.object_]
    is_categorical: NDArray[np.bool_]
    deciles: list[NDArray[Any]]
    output_names: NDArray[np.object_]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def to_frame(self) -> Any:
        """A pandas frame of `average`, indexed by the grid, with a column for each output."""
        import pandas

        index = pandas.MultiIndex.from_product(self.grid_values, names=list(self.feature_names))
        average = to_host(self.average).reshape(len(self.output_names), -1).T
        index = index if index.nlevels > 1 else index.get_level_values(0)
        return pandas.DataFrame(average, index, list(self.output_names))


@on_snapshot
def partial_dependence(
    model: Any,
    X: Any,
    features: str | int | Sequence[str | int],
    *,
    sample_weight: Any = None,
    grid_resolution: int = 100,
    percentiles: tuple[float, float] = (0.05, 0.95),
    custom_values: Mapping[Any, Any] | None = None,
    verbose: bool | None = None,
) -> PartialDependence:
    """The mean prediction over the rows of `X`, with `features` set to each point of a grid.

    The result is that of scikit-learn's `method="brute"`, from one pass over the trees.

    Parameters
    ----------
    model : fitted forest or tree
        What is averaged is a classifier's `predict_proba`, a regressor's mean prediction, or an
        isolation forest's mean path length.
    X : frame, array or sparse matrix, of shape (rows, columns)
        Any rows that the model can predict. They also set the grid.
    features : str, int, or a pair of them
        Columns of the training table, by name or by index.
    sample_weight : array of shape (rows,), default=None
        Weighs the mean. A row of weight zero has no effect, on the grid either.
    grid_resolution : int, default=100
        The most points for a feature. One with fewer distinct values gets just those, and one
        with more categories gets the most frequent.
    percentiles : pair of float, default=(0.05, 0.95)
        Where an evenly spaced grid starts and ends.
    custom_values : dict, default=None
        Points of your own, for any of `features`. None or NaN is a missing value.
    verbose : bool, default=None
        Whether to show a progress bar. By default it appears once the job proves long.

    Returns
    -------
    PartialDependence
        `average` is in the array library of `X`, and on its device.
    """
    table = _common.read_rows(model, X, takes_auto=True)
    check_counts(2, takes_none=False, grid_resolution=grid_resolution)
    if np.shape(percentiles) != (2,) or not 0 <= percentiles[0] < percentiles[1] <= 1:
        raise ValueError(f"percentiles must be two rising numbers in [0, 1], not {percentiles!r}.")
    names = model._schema.labels
    positions = _positions(features, model._schema)
    chosen = _chosen_values(custom_values, model._schema)
    forest = _common.averaged_forest(model)
    weights = read_weights(sample_weight, table.matrix.shape[0])

    axes, grid_values, deciles = [], [], []
    for at in positions:
        column, numbers = model._schema.columns[at], _numbers_in(table.matrix, at, weights)
        if at in chosen:
            points, values = _chosen_points(column, names[at], chosen[at])
        else:
            points = _default_points(column, names[at], numbers, int(grid_resolution), percentiles)
            values = _common.real_values(column, points)
        if column.is_float32:  # As in a prediction.
            points = as_float32(points).astype(np.float64)
        calendar = (
            calendar_of_values(column, list(map(as_value, values))) if column.calendar else []
        )
        further = model._schema.calendar_of(at)
        axes.append(Axis(at, points, column.kind == "category", further, calendar))
        grid_values.append(values)
        deciles.append(_deciles(column, numbers))

    is_binary = model._n_classes == 2

    def work(kernels: Kernels) -> Array:
        xp, budget = kernels.backend.xp, memory_budget(kernels, model.max_memory)
        if (needed := bytes_needed(forest, axes)) > budget:
            # The CPU may have more memory than a GPU, but it has the same max_memory.
            raise (NoRoomError if model.max_memory is None else ValueError)(
                f"This grid needs {needed} bytes, but the budget is {budget}. Lower "
                "grid_resolution, or raise max_memory (by default, half of the free memory)."
            )
        sample = Sample(put_matrix(kernels.backend, table.matrix), weights)
        if isinstance(model, AutoForestClassifier):
            with progress_bar(math.prod(map(len, grid_values)), "point", verbose) as advance:
                means = analyses.mean_probabilities(
                    kernels, forest, model._blend, sample, axes, advance
                )
        else:
            with progress_bar(forest.n_trees, "tree", verbose) as advance:
                means = grid_means(kernels, forest, sample, axes, budget, advance)
        if isinstance(model, AutoForestRegressor):
            means = means + analyses.additive_means(kernels, model._blend, sample, axes)
        if is_classifier(model):  # Rounding can put a probability just outside [0, 1].
            means = xp.clip(means, 0.0, 1.0)
        return table.input_backend.put(xp.moveaxis(means, -1, 0)[int(is_binary) :, ...])

    average = place_prediction(model, table, forest, Kind("partial-dependence")).run(work)
    return PartialDependence(
        grid_values=grid_values,
        average=average,
        feature_names=names[positions],
        is_categorical=np.array([bool(model._schema.columns[at].categories) for at in positions]),
        deciles=deciles,
        output_names=_common.output_names(model)[int(is_binary) :],
    )


def _positions(features: Any, schema: Schema) -> list[int]:
    positions = _common.positions_of(np.array(features, object).ravel(), schema)
    if len(positions) not in (1, 2) or len(set(positions)) < len(positions):
        raise ValueError(f"features must be one column, or two different ones, not {features!r}.")
    return positions


def _chosen_values(custom_values: Any, schema: Schema) -> dict[int, Any]:
    if not isinstance(custom_values, Mapping | None):
        raise TypeError("custom_values must be a dict from a feature to its points.")
    given = custom_values or {}
    return dict(zip(_common.positions_of(given, schema), given.values(), strict=True))


def _numbers_in(X: Array, at: int, weights: Array | None) -> Array:
    """A column's finite values, sorted, in the rows that have some weight."""
    numbers = X[:, [at]].toarray()[:, 0] if is_sparse(X) else to_host(X[:, at])
    counts = np.isfinite(numbers) if weights is None else np.isfinite(numbers) & (weights > 0)
    return np.sort(numbers[counts]).astype(np.float64)


def _default_points(column: Column, name: str, numbers: Array, n_points: int, ends: Any) -> Array:
    """scikit-learn's grid for sorted `numbers`, between the quantiles `ends`, as encoded floats."""
    numbers = numbers[~column.is_new(numbers)]
    if not numbers.size:
        raise ValueError(
            f"Column {name!r} has no finite value or known category in X to make a grid from. Pass "
            "other rows, or custom_values."
        )
    starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
    if column.categories:
        counts = np.diff(starts, append=len(numbers))
        return np.sort(numbers[starts[np.argsort(-counts, stable=True)[:n_points]]])
    points = numbers[starts]
    if len(points) >= n_points:
        low, high = _quantiles(numbers, np.array(ends))
        if low == high:  # Nearly every row has one value, as in a sparse column.
            low, high = numbers[0], numbers[-1]
        points = 2.0 * np.linspace(low / 2.0, high / 2.0, n_points)  # Cannot overflow.
    return points if column.is_plain else np.unique(np.round(points))


def _chosen_points(column: Column, name: str, given: Any) -> tuple[Array, Array]:
    """A user's own points: encoded as floats, and as an array of real values."""
    cells = to_host(given)
    if np.ndim(cells) != 1 or not len(cells):
        raise ValueError(f"custom_values for {name!r} must be a flat list of one value or more.")
    try:
        values = [as_value(cell) for cell in cells]
        points = np.array([encode_value(column, value) for value in values], np.float64)
        unread = {v for v, p in zip(values, points, strict=True) if v is not None and np.isnan(p)}
        if column.kind != "empty":
            review_unread(column, dict.fromkeys(unread, 1), {*unread})
    except ColumnError as error:
        raise ColumnError(f"In custom_values, column {name!r} {error}") from None
    for cell, value in zip(cells, values, strict=True):
        if column.categories and value in unread:
            raise ValueError(f"Column {name!r} did not have the category {cell!r} in training.")
    if column.categories or column.is_plain:
        return points, _common.real_values(column, points)
    # The others may lie between the steps of the training values, so they are not decoded.
    if column.kind in ("time", "duration"):
        times = [None if value is None or value in unread else parse(value) for value in values]
        return points, _common.as_times(column.kind == "time", times)
    return points, np.array(cells)


def _deciles(column: Column, numbers: Array) -> Array:
    if column.categories or not numbers.size:
        return np.empty(0)
    return _common.real_values(column, _quantiles(numbers, np.arange(1, 10) / 10))


def _quantiles(ordered: Array, fractions: Array) -> Array:
    return 2.0 * np.quantile(ordered / 2.0, fractions)  # A difference of halves cannot overflow.
