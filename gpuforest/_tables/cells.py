"""The two forms in which a column of any library is read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import as_float64, take
from gpuforest._model.schema import Measure, Ticks, Value
from gpuforest._tables.values import as_value, with_zone


class Numbers(NamedTuple):
    """Cells that fit a machine type."""

    values: Array
    """Floats, with NaN for missing; or integers or booleans."""
    missing: Array | None = None
    """bool (rows), for values that are not floats."""
    measure: Measure = "number"
    unit: int = 1
    """Nanoseconds in one of `values`, for times and durations."""
    zone: Any = None
    """For times, the `tzinfo` or the name of their time zone. `values` are in UTC regardless."""


class Coded(NamedTuple):
    """Cells as indices into their distinct values, so that Python sees each value only once."""

    codes: Array
    """Signed integers (rows); -1 is missing."""
    categories: list[Value | None]
    """The distinct values, in any order. Some may be unused, repeated or missing."""
    is_declared: bool = False
    """Whether the column's own type is categorical."""
    order: Callable[[], list[Value | None]] | None = None
    """For an ordered type, gives all of its categories in order. Only a fit needs them."""


Cells: TypeAlias = Numbers | Coded


def coded(codes: Array, categories: list[Any]) -> Coded:
    return Coded(codes, _as_values(categories))


def declared(
    codes: Array, n_categories: int, categories_at: Callable[[Array], list[Any]], is_ordered: bool
) -> Coded:
    """A column of a categorical type. A short column reads only the categories that it uses."""

    def every_category() -> list[Value | None]:
        return _as_values(categories_at(np.arange(n_categories)))

    if codes.shape[0] >= n_categories:
        categories = every_category()
    else:
        on_host = to_host(codes)
        used = np.unique(on_host[on_host >= 0]).astype(np.int64)
        codes = backend_of(codes).put(np.where(on_host < 0, -1, np.searchsorted(used, on_host)))
        categories = _as_values(categories_at(used))
    return Coded(codes, categories, True, every_category if is_ordered else None)


def _as_values(cells: list[Any]) -> list[Value | None]:
    return cells if set(map(type, cells)) == {str} else list(map(as_value, cells))


def is_float(array: Array) -> bool:
    xp = backend_of(array).xp
    return array.dtype in (xp.float32, xp.float64)


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    xp = backend_of(cells.values).xp
    values, missing = cells.values, cells.missing
    if is_float(values):  # Each NaN would count as a distinct value.
        values = as_float64(values)  # CuPy would compare tiny float32 values as zeros.
        missing = xp.isnan(values)
        values = xp.where(missing, 0.0, values)
    distinct, codes = xp.unique_inverse(values)
    categories = to_host(distinct).tolist()
    if cells.measure != "number":
        categories = [Ticks(cells.measure, value * cells.unit) for value in categories]
    if cells.zone is not None:
        categories = [with_zone(time, cells.zone) for time in categories]
    return Coded(codes if missing is None else xp.where(missing, -1, codes), categories)


def some_rows(cells: Cells, rows: Array) -> Cells:
    if isinstance(cells, Coded):
        return cells._replace(codes=take(cells.codes, rows))
    missing = None if cells.missing is None else take(cells.missing, rows)
    return cells._replace(values=take(cells.values, rows), missing=missing)


def count_values(cells: Coded, weights: Array | None = None) -> dict[Value, int]:
    """The number of rows with each value that occurs, or the sum of their positive `weights`."""
    xp = backend_of(cells.codes).xp
    codes = xp.astype(cells.codes, xp.int64, copy=False) + 1
    if weights is None and hasattr(xp, "bincount"):
        totals = to_host(xp.bincount(codes))[1:].tolist()
    else:
        totals = np.bincount(to_host(codes), weights)[1:].astype(np.int64).tolist()
    counts: dict[Any, int] = dict(zip(cells.categories, totals, strict=False))
    if len(counts) < len(totals) or 0 in totals:  # Some values repeat, or are unused.
        counts = {}
        for value, total in zip(cells.categories, totals, strict=False):
            if total:
                counts[value] = counts.get(value, 0) + total
    counts.pop(None, None)
    return counts
