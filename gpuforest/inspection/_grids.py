"""The points at which a partial dependence is worked out, as the floats that the forest takes."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import to_host
from gpuforest._model.schema import Column, kind_of
from gpuforest._tables.encoding import check_kinds, encode_value
from gpuforest._tables.values import ColumnError, as_value
from gpuforest.inspection._effects import as_times, real_values


class Spacing(NamedTuple):
    n_points: int
    low: float
    high: float
    """The quantiles at which an even grid starts and ends."""


def default_points(column: Column, name: str, numbers: Array, spacing: Spacing) -> Array:
    """scikit-learn's grid for sorted `numbers`, on values that the column can hold."""
    if not numbers.size:
        raise ValueError(
            f"Column {name!r} has no finite value or known level in X to make a grid from. Pass "
            "other rows, or custom_values."
        )
    starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
    if column.levels:
        counts = np.diff(starts, append=len(numbers))
        return np.sort(numbers[starts[np.argsort(-counts, stable=True)[: spacing.n_points]]])
    points = numbers[starts]
    if len(points) >= spacing.n_points:
        low, high = _quantiles(numbers, np.array([spacing.low, spacing.high]))
        if low == high:  # Nearly every row has one value, as in a sparse column.
            low, high = numbers[0], numbers[-1]
        points = 2.0 * np.linspace(low / 2.0, high / 2.0, spacing.n_points)  # Cannot overflow.
    return points if column.is_plain else np.unique(np.round(points))


def chosen_points(column: Column, name: str, given: Any) -> tuple[Array, Array]:
    """The floats for a user's own points, and those points as an array."""
    cells = to_host(given)
    if np.ndim(cells) != 1 or not len(cells):
        raise ValueError(f"custom_values for {name!r} must be a flat list of one value or more.")
    try:
        values = [as_value(cell) for cell in cells]
        check_kinds(column, {kind_of(value) for value in values if value is not None})
    except ColumnError as error:
        raise ColumnError(f"In custom_values, column {name!r} {error}") from None
    points = np.array([encode_value(column, value) for value in values], np.float64)
    for cell, value, point in zip(cells, values, points, strict=True):
        if column.levels and value is not None and np.isnan(point):
            raise ValueError(f"Column {name!r} did not have the level {cell!r} in training.")
    if column.levels or column.is_plain:
        return points, real_values(column, points)
    # The others may lie between the steps of the training values, so they are not decoded.
    if column.kind in ("time", "duration"):
        return points, as_times(column.kind == "time", values)
    return points, np.array(cells)


def deciles_of(column: Column, numbers: Array) -> Array:
    if column.levels or not numbers.size:
        return np.empty(0)
    return real_values(column, _quantiles(numbers, np.arange(1, 10) / 10))


def _quantiles(ordered: Array, shares: Array) -> Array:
    return 2.0 * np.quantile(ordered / 2.0, shares)  # The gap between halves cannot overflow.
