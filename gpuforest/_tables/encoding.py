"""Cells as the floats that a column of the schema gives them."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import take
from gpuforest._model.schema import Column, PeriodStart, Ticks, Value, kind_of
from gpuforest._tables import scales
from gpuforest._tables.categories import (
    find_category,
    is_of_known_kind,
    new_words,
    number_of_unknown,
    sorted_values,
)
from gpuforest._tables.cells import Cells, Numbers, as_coded, count_values, is_float
from gpuforest._tables.matrices import EXACT_IN_FLOAT32, as_float32, as_floats, float_type
from gpuforest._tables.messages import some_of
from gpuforest._tables.text import are_few, is_marker, parse
from gpuforest._tables.values import ColumnError

NEARLY_ALL = 0.9
ROWS_FOR_A_WARNING = 20
"""In fewer rows, values are often all different or all new by chance."""


def encode_value(column: Column, value: Value | None) -> float:
    """NaN is a missing value, a stray or a new category. `number_of_unknown` tells the last."""
    if value is None:
        return math.nan
    if column.categories:
        found = find_category(column, value)
        return math.nan if found is None else found
    if (parsed := parse(value)) is None or kind_of(parsed) != column.kind:
        return math.nan
    return scales.scale_value(column, parsed.nanoseconds if isinstance(parsed, Ticks) else parsed)


def encode_cells(
    column: Column, cells: Cells, warn: Callable[[str], object] | None = None
) -> Array:
    """One float per cell, as float32 only where training saw that or it loses nothing.

    Given `warn`, this also reviews the cells, as is needed for any but the training rows.
    """
    floats = None
    if isinstance(cells, Numbers) and cells.measure == column.kind:
        floats = _encode_numbers(column, cells)
    if floats is None:
        floats = _encode_distinct(column, cells, warn)
    return as_float32(floats) if column.is_float32 else floats


def _encode_distinct(column: Column, cells: Cells, warn: Callable[[str], object] | None) -> Array:
    cells = as_coded(cells)
    if column.is_strict and "number" in column.value_kinds:
        ordinals = [v.ordinal if isinstance(v, PeriodStart) else v for v in cells.categories]
        cells = cells._replace(categories=ordinals)
    backend = backend_of(cells.codes)
    is_small = column.kind == "empty" or 0 < len(column.categories) <= EXACT_IN_FLOAT32
    known, words = column.category_index, new_words(column, cells.categories) if warn else set()
    numbers = [
        known[v] if v in known else math.nan if v in words else encode_value(column, v)
        for v in cells.categories
    ]
    if unread := [at for at, number in enumerate(numbers) if number != number]:
        values = {cells.categories[at] for at in unread} - {None}
        is_reviewed = values and column.kind != "empty"
        if warn and is_reviewed and (message := review_unread(column, count_values(cells), values)):
            warn(message)
        for at in unread:
            value = cells.categories[at]
            numbers[at] = (
                len(column.categories) if value in words else number_of_unknown(column, value)
            )
    by_code = backend.put(np.array([math.nan, *numbers], np.float32 if is_small else np.float64))
    return take(by_code, backend.xp.astype(cells.codes, backend.xp.int64, copy=False) + 1)


def review_unread(
    column: Column, counts: Mapping[Value, int], unread: set[Value | None]
) -> str | None:
    """Refuse a batch of another kind than in training, or give the warning that it deserves.

    `counts` has the rows of each of its values, of which `encode_value` made the `unread` NaN.
    """
    unknown = {v: n for v, n in counts.items() if v in unread and v not in column.stray_set}
    if "text" in column.value_kinds and set(map(type, unknown)) <= {str}:  # The usual case.
        n_known = sum([n for v, n in counts.items() if v not in unread])
        if sum(unknown.values()) < NEARLY_ALL * (sum(unknown.values()) + n_known):
            return None
    plain = new_words(column, unknown)
    others = {v: n for v, n in unknown.items() if v not in plain and not is_marker(v)}
    foreign = {
        v: n for v, n in others.items() if not column.categories or not is_of_known_kind(column, v)
    }
    new = {v: n for v, n in unknown.items() if v in plain or (v in others and v not in foreign)}
    usable = [n for v, n in counts.items() if v not in unread or v in new]
    if not are_few(foreign, sum(usable), len(usable)):
        now, before = (
            " and ".join(sorted(k)) for k in ({*map(kind_of, foreign)}, column.value_kinds)
        )
        raise ColumnError(
            f"holds {now} values, but held {before} values in training. It has "
            f"{some_of(sorted_values(foreign))}."
        )
    if strays := foreign if column.categories else unknown:
        return strays_warning(column, strays)
    if sum(usable) >= ROWS_FOR_A_WARNING and sum(new.values()) >= NEARLY_ALL * sum(usable):
        # The text is the same for every batch, so that Python shows it only once.
        return (
            "holds values that are nearly all new, so it adds little to these predictions. "
            f"In training it held categories such as {some_of(column.categories[:3])}."
        )
    return None


def strays_warning(column: Column, strays: Mapping[Value, int]) -> str:
    """The commonest are shown first."""
    shown = some_of(sorted(sorted_values(strays), key=lambda stray: -strays[stray]))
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
