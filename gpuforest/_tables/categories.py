"""Matching a value to its category, across types, letter case and outer spaces."""

import bisect
import math
import weakref
from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import cached_property

import numpy as np

from gpuforest._model.schema import Column, Value, kind_of
from gpuforest._tables.text import MARKERS, as_text, is_marker, parse

_GREATEST = float(np.finfo(np.float32).max)


class _Spellings:
    """Finds categories by other spellings. A spelling that fits several of them matches none."""

    def __init__(self, index: dict[Value, int]) -> None:
        self._index = index

    @cached_property
    def by_text(self) -> dict[Value, int | None]:
        texts = ((as_text(category), at) for category, at in self._index.items())
        return _unless_shared((text.casefold(), at) for text, at in texts if text is not None)

    @cached_property
    def by_value(self) -> dict[Value, int | None]:
        values = ((parse(category), at) for category, at in self._index.items())
        return _unless_shared((_rounded(value), at) for value, at in values if value is not None)

    @cached_property
    def parsed_kinds(self) -> set[str]:
        return set(map(kind_of, self.by_value))

    @cached_property
    def are_sorted(self) -> bool:
        return sorted_values(self._index) == list(self._index)

    def find(self, value: Value) -> int | None:
        if (text := as_text(value)) is not None:
            found = self._index.get(text)
            if found is not None or (found := self.by_text.get(text.casefold())) is not None:
                return found
        if (parsed := parse(value)) is None:
            return None
        # The number 1 is the category "1", even beside "01".
        for key in (parsed, *_as_python_writes(parsed)):
            if key in self._index:
                return self._index[key]
        return self.by_value.get(_rounded(parsed))


_spellings: "weakref.WeakKeyDictionary[Column, _Spellings]" = weakref.WeakKeyDictionary()


def _spellings_of(column: Column) -> _Spellings:
    if (found := _spellings.get(column)) is None:
        found = _spellings[column] = _Spellings(column.category_index)
    return found


def _unless_shared(pairs: Iterable[tuple[Value, int]]) -> dict[Value, int | None]:
    found: dict[Value, int | None] = {}
    for key, at in pairs:
        found[key] = None if key in found else at
    return found


def _as_python_writes(value: Value) -> list[str]:
    if not isinstance(value, int | float) or not -_GREATEST < value < _GREATEST:
        return []
    return [repr(value)] if value % 1 else [str(int(value))]


def _rounded(value: Value) -> Value:
    """Round a decimal, so that its float32, float64 and `Decimal` forms are one category."""
    if isinstance(value, float | Fraction) and -_GREATEST < value < _GREATEST and value % 1:
        with np.errstate(under="ignore"):
            rounded = float(np.float32(float(value)))
        return rounded if rounded % 1 else float(value)
    return value


def find_category(column: Column, value: Value) -> int | None:
    """The index of the category that `value` matches, or None."""
    found = column.category_index.get(value)
    if found is None and type(value) is float and math.isfinite(value):
        # JSON has no decimals, so the category 0.1 arrives as the float that prints the same.
        found = column.category_index.get(Fraction(repr(value)))
    if found is not None or (column.is_strict and kind_of(value) in column.value_kinds):
        return found
    return _spellings_of(column).find(value)


def new_texts(column: Column, values: Iterable[Value | None]) -> set[str]:
    """The strings that are surely new categories of a text column. This is a fast path."""
    if column.kind != "category" or "text" not in column.value_kinds:
        return set()
    index, spellings = column.category_index, _spellings_of(column)
    return {
        text
        for text in values
        if type(text) is str and text not in index
        if (folded := text.strip().casefold()) not in spellings.by_text and folded not in MARKERS
        if (parsed := parse(text)) is None or _rounded(parsed) not in spellings.by_value
    }


def is_of_known_kind(column: Column, value: Value) -> bool:
    """Whether `value` could be a new category, as 4 could beside "1" but not beside "Oslo"."""
    if kind_of(value) in column.value_kinds:
        return True
    if as_text(value) is not None and column.value_kinds & {"text", "bytes"}:
        return True
    parsed = parse(value)
    return parsed is not None and kind_of(parsed) in _spellings_of(column).parsed_kinds


def number_of_unknown(column: Column, value: Value | None) -> float:
    """Encode a value that matches no category. The result is NaN unless it is a new category.

    In an ordered column, a new category goes where it sorts if the categories are in sorted
    order, and otherwise in the middle.
    """
    if value is None or not column.categories or column.is_strict or is_marker(value):
        return math.nan
    if not is_of_known_kind(column, value):
        return math.nan
    if column.kind == "category" or column.isolates_new:
        return len(column.categories)
    forms = (value, parse(value)) if _spellings_of(column).are_sorted else ()
    for form in forms:
        if form is not None and kind_of(form) in column.value_kinds:
            return bisect.bisect(column.categories, _sort_key(form), key=_sort_key) - 0.5
    return (len(column.categories) - 1) // 2 + 0.25


def sorted_categories(values: Collection[Value]) -> tuple[Value, ...]:
    """The sorted, distinct categories. 1, "1" and "1.0" are the same, but "01" is another."""
    texts = [
        value
        for value in values
        if isinstance(value, str)
        and not (value.endswith(".0") and value[:-2] in values and value[:-2].lstrip("-").isdigit())
    ]
    texts.sort()
    others = [value for value in values if not isinstance(value, str)]
    if texts and others:
        spellings = _Spellings({text: at for at, text in enumerate(texts)})
        others = [value for value in others if spellings.find(value) is None]
    return tuple(sorted_values([*texts, *others]) if others else texts)


def sorted_values(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=_sort_key)


def _sort_key(value: Value) -> tuple[str, Value]:
    return kind_of(value), value
