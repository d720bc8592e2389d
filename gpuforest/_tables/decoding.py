"""From encoded floats back to cells, written as the training table wrote them."""

import datetime
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.schema import Column, Ticks, kind_of
from gpuforest._tables.cells import Numbers
from gpuforest._tables.formatting import value_of
from gpuforest._tables.text import as_text, parse
from gpuforest._tables.values import as_value

_EPOCH = datetime.datetime(1970, 1, 1)
_LONGEST_DATE = len("2000-01-01")


def cells_like(example: Any, column: Column, numbers: Array) -> list[Any]:
    """The cells for encoded numbers or times, in the type and the style of `example`."""
    if column.is_plain and isinstance(example, float):
        return numbers.tolist()
    return [_cell_like(example, column, number) for number in numbers.tolist()]


def _cell_like(example: Any, column: Column, number: float) -> Any:
    value: Any = number if column.is_plain else value_of(column, number)
    if isinstance(example, str | bytes):
        text = _text_like(as_text(example) or "", value)
        return text if isinstance(example, str) else text.encode()
    if isinstance(value, Ticks):
        return _time_like(example, _python_time(value))
    if isinstance(example, bool | np.bool_):
        return value >= 0.5
    if isinstance(example, Integral):
        return round(value)
    if isinstance(example, Decimal):
        places = -int(example.as_tuple().exponent)
        return Decimal(f"{round(Fraction(value) * Fraction(10) ** places)}e{-places}")
    return np.float32(value) if isinstance(example, np.float32) else float(value)


def _python_time(ticks: Ticks, unit: int = 1) -> Any:
    """A timedelta, or a datetime in UTC with no zone, rounded to `unit` nanoseconds."""
    nanoseconds = (ticks.nanoseconds + unit // 2) // unit * unit
    length = datetime.timedelta(microseconds=nanoseconds // 1000)
    return _EPOCH + length if ticks.measure == "time" else length


def _time_like(example: Any, time: Any) -> Any:
    if isinstance(example, np.generic):
        return np.array(time, example.dtype)[()]
    if isinstance(example, datetime.time):
        return (_EPOCH + time).time().replace(tzinfo=example.tzinfo)
    if getattr(example, "tzinfo", None):
        time = time.replace(tzinfo=datetime.UTC).astimezone(example.tzinfo)
    if type(example).__name__ == "Period":
        return type(example)(time, freq=example.freq)
    if hasattr(example, "asm8"):  # These are pandas' subclasses.
        return type(example)(time)
    return time.date() if type(example) is datetime.date else time


def _text_like(example: str, value: Any) -> str:
    if isinstance(value, Ticks):
        time = _python_time(value)
        if value.measure == "duration":
            return (_EPOCH + time).time().isoformat()[: len(example)]
        if len(example) <= _LONGEST_DATE:
            return time.date().isoformat()[: 7 if example[5:].isdigit() else None]
        time = _time_like(datetime.datetime.fromisoformat(example), time)
        return time.isoformat(" " if " " in example else "T")
    if isinstance(parse(example), bool):
        text = str(value >= 0.5)
        return text.lower() if example.islower() else text.upper() if example.isupper() else text
    return str(round(value)) if example.lstrip("+-").isdigit() else repr(float(value))


def in_machine_type(cells: list[Any], known: Numbers) -> list[Any] | None:
    """The cells for a column of the type that `known` has, or None if that cannot hold them."""
    if known.values.dtype.kind == "f" and set(map(type, cells)) == {float}:
        return cells
    values: list[Any] = [parse(value) for value in map(as_value, cells) if value is not None]
    if any(value is None or kind_of(value) != known.measure for value in values):
        return None
    if known.measure != "number":
        return [_python_time(value, known.unit) for value in values]
    if known.values.dtype.kind == "f":
        return list(map(float, values))
    if known.values.dtype.kind == "b":
        return [value >= 0.5 for value in values]
    limits = np.iinfo(known.values.dtype)
    return [round(min(max(value, limits.min), limits.max)) for value in values]
