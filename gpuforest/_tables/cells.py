"""The two forms in which a column of any library is read."""

from typing import Any, Literal, NamedTuple, TypeAlias

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take
from gpuforest._arrays.place import place_of, to_host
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
    levels: list[Value | None]
    """In any order, and maybe unused, repeated or missing."""
    declared: Literal["category", "ordered"] | None = None
    """What the column's own type says that it is."""


Cells: TypeAlias = Numbers | Coded


def coded(codes: Array, levels: list[Any], ordered: bool | None = None) -> Coded:
    """`ordered` is None unless the column's type is categorical."""
    values = levels if set(map(type, levels)) == {str} else list(map(as_value, levels))
    return Coded(codes, values, None if ordered is None else "ordered" if ordered else "category")


def is_float(array: Array) -> bool:
    xp = place_of(array).xp
    return array.dtype in (xp.float32, xp.float64)


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    xp = place_of(cells.values).xp
    values, missing = cells.values, cells.missing
    if is_float(values):  # Each NaN would count as a distinct value.
        missing = xp.isnan(values)
        values = xp.where(missing, 0.0, values)
    distinct, codes = xp.unique_inverse(values)
    levels = to_host(distinct).tolist()
    if cells.measure != "number":
        levels = [Ticks(cells.measure, level * cells.unit) for level in levels]
    return Coded(codes if missing is None else xp.where(missing, -1, codes), levels)


def some_rows(cells: Cells, rows: Array) -> Cells:
    if isinstance(cells, Coded):
        return cells._replace(codes=take(cells.codes, rows))
    missing = None if cells.missing is None else take(cells.missing, rows)
    return cells._replace(values=take(cells.values, rows), missing=missing)


def used_levels(cells: Coded) -> set[Value]:
    """The values that some row holds."""
    xp = place_of(cells.codes).xp
    if hasattr(xp, "bincount"):  # Much faster than the standard's sort.
        used = xp.nonzero(xp.bincount(xp.astype(cells.codes, xp.int64) + 1))[0] - 1
    else:
        used = xp.unique_values(cells.codes)
    levels = [*cells.levels, None]
    return {level for at in to_host(used).tolist() if (level := levels[at]) is not None}
