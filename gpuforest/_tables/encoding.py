"""Encoding cells as floats, by their column's entry in the schema."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import take
from gpuforest._model.schema import Column, PeriodStart, Ticks, Value, kind_of
from gpuforest._tables import categories, scales
from gpuforest._tables.cells import Cells, Numbers, as_coded, count_values, is_float
from gpuforest._tables.matrices import EXACT_IN_FLOAT32, as_float32, as_floats, float_type
from gpuforest._tables.messages import some_of
from gpuforest._tables.text import are_few, is_marker, parse
from gpuforest._tables.values import ColumnError

Warn: TypeAlias = Callable[[str | None], None]

NEARLY_ALL = 0.9
ROWS_FOR_A_WARNING = 20
"""In fewer rows, values are often all different or all new by chance."""


def encode_value(column: Column, value: Value | None) -> float:
    """The result is NaN for a missing value, a stray or a new category."""
    if value is None:
        return math.nan
    if column.categories:
        found = categories.find_category(column, value)
        return math.nan if found is None else found
    if (parsed := parse(value)) is None or kind_of(parsed) != column.kind:
        return math.nan
    return scales.scale_value(column, parsed.nanoseconds if isinstance(parsed, Ticks) else parsed)


def encode_cells(column: Column, cells: Cells, warn: Warn | None = None) -> Array:
    """One float per cell, as float32 only where training saw that or it loses nothing.

    Given `warn`, this also checks the cells against the schema, as new data needs.
    """
    floats = None
    if isinstance(cells, Numbers) and cells.measure == column.kind:
        floats = _encode_numbers(column, cells)
    if floats is None:
        floats = _encode_distinct(column, cells, warn)
    return as_float32(floats) if column.is_float32 else floats


def _encode_distinct(column: Column, cells: Cells, warn: Warn | None) -> Array:
    cells = as_coded(cells)
    if column.is_strict and "number" in column.value_kinds:
        ordinals = [v.ordinal if isinstance(v, PeriodStart) else v for v in cells.categories]
        cells = cells._replace(categories=ordinals)
    backend = backend_of(cells.codes)
    fits_float32 = column.kind == "empty" or 0 < len(column.categories) <= EXACT_IN_FLOAT32
    known: Mapping[Any, Any] = column.category_index
    numbers = list(map(known.get, cells.categories))
    if None in numbers:
        new, unread = categories.new_texts(column, cells.categories) if warn else (), set()
        number_of_new = math.nan if column.is_strict else len(column.categories)
        for at, value in enumerate(cells.categories):
            if value in new:
                numbers[at] = number_of_new
            elif numbers[at] is None:
                numbers[at] = number = encode_value(column, value)
                if number != number and value is not None:
                    numbers[at] = categories.number_of_unknown(column, value)
                    unread.add(value)
        if warn and (new or unread) and column.kind != "empty":
            warn(review_unread(column, count_values(cells), unread, new))
    by_code = backend.put(np.array([math.nan, *numbers], "f4" if fits_float32 else "f8"))
    return take(by_code, backend.xp.astype(cells.codes, backend.xp.int64, copy=False) + 1)


def review_unread(
    column: Column, counts: Mapping[Value, int], unread: set[Any], new: Collection[str] = ()
) -> str | None:
    """Refuse a batch of another kind than in training, or return a warning about it.

    `counts` has the batch's value counts. `encode_value` gave NaN for the `unread` values, and the
    `new` ones are already known to be new categories.
    """
    unknown = {v: counts[v] for v in counts.keys() & unread if v not in column.stray_set}
    others = {v: n for v, n in unknown.items() if not is_marker(v)}
    may_be_new = partial(categories.is_of_known_kind, column)
    foreign = {v: n for v, n in others.items() if not (column.categories and may_be_new(v))}
    more_new = [n for v, n in others.items() if v not in foreign]
    known_rows = [n for v, n in counts.items() if v not in unread] if unread else counts.values()
    n_usable = sum(known_rows) + sum(more_new)
    if not are_few(foreign, n_usable, len(known_rows) + len(more_new)):
        now, before = sorted({*map(kind_of, foreign)}), sorted(column.value_kinds)
        raise ColumnError(
            f"holds {' and '.join(now)} values, but held {' and '.join(before)} values in "
            f"training. It has {some_of(categories.sorted_values(foreign))}."
        )
    if strays := foreign if column.categories else unknown:
        return strays_warning(column, strays)
    n_new = sum(more_new) + sum([counts.get(text, 0) for text in new])
    if n_usable >= ROWS_FOR_A_WARNING and n_new >= NEARLY_ALL * n_usable:
        # The text is the same for every batch, so that Python shows it only once.
        return (
            "holds values that are nearly all new, so it adds little to these predictions. "
            f"In training it held categories such as {some_of(column.categories[:3])}."
        )
    return None


def strays_warning(column: Column, strays: Mapping[Value, int]) -> str:
    """The warning lists the commonest strays first."""
    shown = some_of(sorted(categories.sorted_values(strays), key=lambda stray: -strays[stray]))
    kind = "code" if column.categories else column.kind
    return f"holds {kind}s, and some cells that cannot be read as such and are missing: {shown}."


def _encode_numbers(column: Column, cells: Numbers) -> Array | None:
    if not column.is_plain:
        floats = scales.scale_numbers(column, cells)
    elif is_float(cells.values):
        return cells.values
    else:
        floats = as_floats(cells.values, float_type(cells.values) or "float64")
    if floats is None or cells.missing is None:
        return floats
    return backend_of(floats).xp.where(cells.missing, math.nan, floats)
