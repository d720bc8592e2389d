"""The two forms in which a column of any library is read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import as_float64, take
from gpuforest._model.schema import Measure, Ticks, Value
from gpuforest._tables.values import as_value


class Numbers(NamedTuple):
    """Cells that fit a machine type."""

    values: Array
    """Floats, with NaN for missing; or integers or booleans."""
    missing: Array | None = None
    """bool (rows), for values that are not floats."""
    measure: Measure = "number"
    unit: int = 1
    """Nanoseconds in one of `values`, for times and durations."""


class Coded(NamedTuple):
    """Cells as indices into their distinct values, so that Python sees each value only once."""

    codes: Array
    """Signed integers (rows); -1 is missing."""
    categories: list[Value | None]
    """In any order, and maybe unused, repeated or missing."""
    is_declared: bool = False
    """Whether the column's own type is categorical."""
    order: Callable[[], list[Value | None]] | None = None
    """For an ordered type, gives all of its categories in order. Only a fit needs them."""


Cells: TypeAlias = Numbers | Coded


def coded(codes: Array, categories: list[Any]) -> Coded:
    return Coded(codes, _as_values(categories))


def declared(
    codes: Array, n_levels: int, levels_at: Callable[[Array], list[Any]], is_ordered: bool
) -> Coded:
    """A column of a categorical type. A few rows do not pay for reading all of its categories."""

    def every_category() -> list[Value | None]:
        return _as_values(levels_at(np.arange(n_levels)))

    if codes.shape[0] >= n_levels:
        categories = every_category()
    else:
        on_host = to_host(codes)
        used = np.unique(on_host[on_host >= 0]).astype(np.int64)
        codes = backend_of(codes).put(np.where(on_host < 0, -1, np.searchsorted(used, on_host)))
        categories = _as_values(levels_at(used))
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
        categories = [Ticks(cells.measure, level * cells.unit) for level in categories]
    return Coded(codes if missing is None else xp.where(missing, -1, codes), categories)


def some_rows(cells: Cells, rows: Array) -> Cells:
    if isinstance(cells, Coded):
        return cells._replace(codes=take(cells.codes, rows))
    missing = None if cells.missing is None else take(cells.missing, rows)
    return cells._replace(values=take(cells.values, rows), missing=missing)


def count_values(cells: Coded, weights: Array | None = None) -> dict[Value, int]:
    """How many rows hold each value that some row holds, or the sum of their positive `weights`."""
    backend = backend_of(cells.codes)
    codes = backend.xp.astype(cells.codes, backend.xp.int64) + 1
    if weights is None and hasattr(backend.xp, "bincount"):
        totals = to_host(backend.xp.bincount(codes))[1:]
    else:
        totals = np.bincount(to_host(codes), weights)[1:].astype(np.int64)
    pairs = zip(cells.categories, totals.tolist(), strict=False)
    used = [(level, total) for level, total in pairs if total and level is not None]
    counts = dict(used)
    if len(counts) < len(used):  # Some values repeat.
        counts = dict.fromkeys(counts, 0)
        for level, total in used:
            counts[level] += total
    return counts
