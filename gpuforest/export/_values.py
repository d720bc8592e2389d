"""Numbers, times, levels and thresholds as a reader knows them."""

import math
from decimal import Context
from fractions import Fraction

import numpy as np

from gpuforest._model.schema import Column, Ticks, Value
from gpuforest._tables.values import NANOSECONDS

_SECOND, _DAY = NANOSECONDS["s"], NANOSECONDS["D"]
_LONGEST_LEVEL = 60
_EXACT = Context(prec=60)


def printable(text: object) -> str:
    """On one line: line breaks and other control characters are spelt as in Python."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def show_number(number: float, precision: int | None) -> str:
    """With `precision` decimals, and as many digits if it is small. None loses nothing."""
    if precision is None or not math.isfinite(number):
        return repr(number).removesuffix(".0")
    if abs(number) >= 1e16:
        return f"{number:.{precision + 1}g}"
    if abs(number) < 1.0:
        return f"{number + 0.0:.{max(precision, 1)}g}"
    return repr(round(number, precision)).removesuffix(".0")


def show_level(level: Value) -> str:
    if isinstance(level, Ticks):
        return _show_ticks(level, level.nanoseconds % _DAY == 0)
    if isinstance(level, Fraction):
        return _show_fraction(level)
    text = printable(level)
    if len(text) > _LONGEST_LEVEL:
        # Long levels such as paths and addresses often differ only at the end.
        text = f"{text[: _LONGEST_LEVEL // 2]}...{text[3 - _LONGEST_LEVEL // 2 :]}"
    return f"'{text}'" if isinstance(level, str) else text


def show_threshold(column: Column, threshold: float, precision: int | None) -> str:
    """The greatest value that goes left, in the column's own terms."""
    if column.categories:
        return show_level(column.categories[math.floor(threshold)])
    if column.is_plain or math.isinf(threshold):
        return show_number(threshold, precision)
    if column.anchors is not None:
        # A new value takes the rank of the nearest anchor, so the sides meet halfway.
        nearest = column.anchors[math.floor(threshold) :][:2].tolist()
        exact = Fraction(sum(nearest), len(nearest))
    elif column.kind == "number":
        exact = column.origin + round(Fraction(threshold), 9 if precision is None else precision)
    else:
        # A column of dates is best read as dates, though its threshold may fall at noon.
        steps = Fraction(threshold) if precision is None else math.floor(threshold)
        exact = Fraction(column.origin + steps * column.step)
    if column.kind == "number":
        return _show_fraction(exact)
    ticks = Ticks("time" if column.kind == "time" else "duration", math.floor(exact))
    return _show_ticks(ticks, column.step == _DAY and ticks.nanoseconds % _DAY == 0)


def _show_fraction(number: Fraction) -> str:
    return f"{_EXACT.divide(number.numerator, number.denominator):f}"


def _show_ticks(ticks: Ticks, is_whole_days: bool) -> str:
    if ticks.measure == "time":
        days, rest = divmod(ticks.nanoseconds, _DAY)
        date = str(np.datetime64(days, "D"))
        return date if is_whole_days else f"{date} {_show_clock(rest)} UTC"
    days, rest = divmod(abs(ticks.nanoseconds), _DAY)
    parts = [f"{days} day{'s' * (days != 1)}"] if days or is_whole_days else []
    if not is_whole_days:
        parts.append(_show_clock(rest))
    return "-" * (ticks.nanoseconds < 0) + " ".join(parts)


def _show_clock(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, _SECOND)
    fraction = f".{rest:09d}".rstrip("0") if rest else ""
    return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{fraction}"
