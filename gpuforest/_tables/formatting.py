"""From encoded floats back to a column's own values, and those values as text."""

import math
import unicodedata
from decimal import Context
from fractions import Fraction

import numpy as np

from gpuforest._model.schema import CalendarFeature, Column, Ticks, Value
from gpuforest._tables.values import NANOSECONDS

_SECOND, _DAY = NANOSECONDS["s"], NANOSECONDS["D"]
_LONGEST_CATEGORY = 60
_EXACT = Context(prec=60)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def value_of(column: Column, number: float) -> Value | None:
    """What a float stands for, to the nearest step that training saw. A new category is None."""
    if column.is_plain and column.is_float32 and not math.isnan(number):
        return float(str(np.float32(number)))  # The short decimal that the user wrote.
    if column.is_plain or not np.isfinite(number):
        return None if np.isnan(number) else number
    steps = round(number)
    if column.categories:
        return None if column.is_new(number) else column.categories[steps]
    if column.anchors is None:
        exact = column.origin + steps * column.step
    else:
        exact = column.anchors.item(steps)
    if column.kind == "number":
        return exact
    return Ticks("time" if column.kind == "time" else "duration", int(exact))


def calendar_column(feature: CalendarFeature) -> Column:
    """A calendar feature as an ordered column, whose categories are the words for its numbers."""
    if feature == "day of year":
        days = (np.datetime64("1999-12-31") + np.arange(367)).tolist()  # 2000 was a leap year.
        return Column("ordered", categories=tuple(f"{_MONTHS[d.month - 1]} {d.day}" for d in days))
    return Column("ordered", categories=_WEEKDAYS if feature == "weekday" else tuple(range(60)))


def printable(text: object) -> str:
    """The text on one line, with line breaks and other control characters escaped as in Python."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def text_width(text: str) -> int:
    """The width in characters, where Chinese, Japanese and Korean ones count twice."""
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") - (unicodedata.combining(char) > 0)
        for char in text
    )


def show_value(value: Value) -> str:
    """A cell without quotes. A float gets about six digits, and keeps any cents."""
    if isinstance(value, float):
        return show_number(value, max(2, 5 - int(math.log10(max(1.0, min(abs(value), 1e9))))))
    return show_category(value)[1:-1] if isinstance(value, str) else show_category(value)


def show_number(number: float, precision: int | None) -> str:
    """Round to `precision` decimals, or significant digits below 1. None keeps every digit."""
    if precision is None or not math.isfinite(number):
        return repr(number).removesuffix(".0")
    if abs(number) >= 1e16:
        return f"{number:.{precision + 1}g}"
    if abs(number) < 1.0:
        return f"{number + 0.0:.{max(precision, 1)}g}"
    return repr(round(number, precision)).removesuffix(".0")


def show_percentage(fraction: float) -> str:
    """Rounding never turns a few into none, or nearly all into all."""
    if fraction in (0.0, 1.0):
        return f"{abs(fraction):.0%}"
    return "<0.1%" if fraction < 0.0005 else ">99.9%" if fraction >= 0.9995 else f"{fraction:.1%}"


def show_category(category: Value) -> str:
    if isinstance(category, Ticks):
        return _show_ticks(category, category.nanoseconds % _DAY == 0)
    if isinstance(category, Fraction):
        return _show_fraction(category)
    text = printable(category)
    if len(text) > _LONGEST_CATEGORY:
        # Long categories such as paths and addresses often differ only at the end.
        text = f"{text[: _LONGEST_CATEGORY // 2]}...{text[3 - _LONGEST_CATEGORY // 2 :]}"
    return f"'{text}'" if isinstance(category, str) else text


def show_threshold(column: Column, threshold: float, precision: int | None) -> str:
    """The greatest value that goes left, in the column's own terms."""
    if column.categories:
        return show_category(column.categories[math.floor(threshold)])
    if column.is_plain or math.isinf(threshold):
        return show_number(threshold, precision)
    if column.anchors is not None:
        # A new value is encoded as its nearest anchor, so the boundary is halfway between two.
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
