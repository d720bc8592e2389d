"""The points at which a partial dependence is worked out, as the floats that the forest takes."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._model.schema import Column
from gpuforest._tables.encoding import encode_value, review_unread
from gpuforest._tables.text import parse
from gpuforest._tables.values import ColumnError, as_value
from gpuforest.inspection._effects import as_times, real_values


class Spacing(NamedTuple):
    n_points: int
    low: float
    high: float
    """The quantiles at which an even grid starts and ends."""


def default_points(column: Column, name: str, numbers: Array, spacing: Spacing) -> Array:
    """scikit-learn's grid for sorted `numbers`, on values that the column can hold."""
    numbers = numbers[~column.is_new(numbers)]
    if not numbers.size:
        raise ValueError(
            f"Column {name!r} has no finite value or known level in X to make a grid from. Pass "
            "other rows, or custom_values."
        )
    starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
    if column.categories:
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
        points = np.array([encode_value(column, value) for value in values], np.float64)
        unread = {v for v, p in zip(values, points, strict=True) if v is not None and np.isnan(p)}
        if column.kind != "empty":
            review_unread(column, dict.fromkeys(unread, 1), {*unread})
    except ColumnError as error:
        raise ColumnError(f"In custom_values, column {name!r} {error}") from None
    for cell, value in zip(cells, values, strict=True):
        if column.categories and value in unread:
            raise ValueError(f"Column {name!r} did not have the level {cell!r} in training.")
    if column.categories or column.is_plain:
        return points, real_values(column, points)
    # The others may lie between the steps of the training values, so they are not decoded.
    if column.kind in ("time", "duration"):
        times = [None if value is None or value in unread else parse(value) for value in values]
        return points, as_times(column.kind == "time", times)
    return points, np.array(cells)


def deciles_of(column: Column, numbers: Array) -> Array:
    if column.categories or not numbers.size:
        return np.empty(0)
    return real_values(column, _quantiles(numbers, np.arange(1, 10) / 10))


def _quantiles(ordered: Array, shares: Array) -> Array:
    return 2.0 * np.quantile(ordered / 2.0, shares)  # The gap between halves cannot overflow.
