"""How values are shown: numbers, times, categories and thresholds as text, and nodes as colours."""

import colorsys
import math
from decimal import Context
from fractions import Fraction

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.schema import Column, Ticks, Value
from gpuforest._tables.values import NANOSECONDS

_SECOND, _DAY = NANOSECONDS["s"], NANOSECONDS["D"]
_LONGEST_CATEGORY = 60
_EXACT = Context(prec=60)
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_PALETTE = ("e69f00", "56b4e9", "009e73", "cc79a7", "f0e442", "d55e00", "0072b2")
_GOLDEN_TURN = 0.381966


def printable(text: object) -> str:
    """The text on one line, with line breaks and other control characters escaped as in Python."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def show_number(number: float, precision: int | None) -> str:
    """Round to `precision` decimals, or significant digits below 1. None keeps every digit."""
    if precision is None or not math.isfinite(number):
        return repr(number).removesuffix(".0")
    if abs(number) >= 1e16:
        return f"{number:.{precision + 1}g}"
    if abs(number) < 1.0:
        return f"{number + 0.0:.{max(precision, 1)}g}"
    return repr(round(number, precision)).removesuffix(".0")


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


def node_fills(values: Array, has_classes: bool) -> list[str]:
    """Pale colours for nodes with these probabilities or means. The first node is the root."""
    if has_classes:
        ranked = np.sort(np.pad(values, [(0, 0), (1, 0)]), axis=1)
        hues, strengths = values.argmax(axis=1), ranked[:, -1] - ranked[:, -2]
    else:
        halves = values[:, 0] / 2  # Their differences cannot overflow.
        offsets = halves - halves[0]
        ends = np.where(offsets < 0, offsets.min(), offsets.max() or 1.0)
        hues, strengths = (offsets < 0).astype(int), offsets / ends
    return [_tint(_rgb(hue), 0.7 * each) for hue, each in zip(hues, strengths, strict=True)]


def colour(number: int) -> str:
    """The colour of a class, or of any series."""
    return _tint(_rgb(number), 1.0)


def _rgb(number: int) -> Array:
    if number < len(_PALETTE):
        return np.array(list(bytes.fromhex(_PALETTE[number])))
    return 255 * np.array(colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1.0, 0.6, 0.9))


def _tint(rgb: Array, strength: float) -> str:
    return "#" + np.rint(255 + (rgb - 255) * strength).astype(np.uint8).tobytes().hex()
