"""Converting any library's scalar to a `Value`."""

import datetime
import enum
import math
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any

import numpy as np

from gpuforest._model.schema import Measure, PeriodStart, Ticks, Value, ZonedTime

NANOSECONDS = {
    "D": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)


class ColumnError(ValueError, TypeError):
    """A column cannot be used. scikit-learn raises either base class, so callers catch either."""


def unusable(kind: object) -> ColumnError:
    """The error for an unsupported type. The caller puts the column's name before the message."""
    advice = "Each value in this argument must be a string, a number, a time or missing."
    if "complex" in str(kind):
        advice = "Complex data not supported."
    return ColumnError(f"holds {kind}, which a forest cannot use. {advice}")


def as_value(cell: Any) -> Value | None:
    """`cell` as an exact `Value`, or None if it is missing."""
    if cell is None or type(cell) in (str, int, bool, bytes):
        return cell
    if isinstance(cell, float):
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        measure, ticks, unit = as_ticks(np.asarray(cell))
        return None if np.isnat(cell) else Ticks(measure, int(ticks) * unit)
    if isinstance(cell, Decimal | np.longdouble):
        return _exact_number(cell)
    if isinstance(cell, np.generic) and cell.dtype.kind in "biufSU":
        return as_value(cell.item())
    if type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(cell, datetime.date | datetime.timedelta | datetime.time):
        return with_zone(_python_ticks(cell), getattr(cell, "tzinfo", None))
    return _other_value(cell)


def as_ticks(times: Any) -> tuple[Measure, Any, int]:
    """NumPy times or durations as int64, with the nanoseconds in one tick."""
    unit, count = np.datetime_data(times.dtype)
    if unit not in NANOSECONDS:
        # Months and years vary in length. Nothing resolves less than a nanosecond.
        unit, count = "s" if unit in ("Y", "M", "W") else "ns", 1
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    measure: Measure = "time" if times.dtype.kind == "M" else "duration"
    return measure, times.view(np.int64), count * NANOSECONDS[unit]


def _exact_number(number: Any) -> Value | None:
    try:
        numerator, denominator = number.as_integer_ratio()
    except ValueError:
        return None
    except OverflowError:
        return float(number)
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def with_zone(ticks: Any, zone: Any) -> Any:
    """A time that remembers its zone, if it has one. It still equals the same instant elsewhere."""
    if zone is None or ticks.measure != "time":
        return ticks
    zoned = ZonedTime(*ticks)
    zoned.zone = zone
    return zoned


def _python_ticks(cell: Any) -> Value | None:
    if hasattr(cell, "asm8"):  # pandas' subclasses hold nanoseconds.
        return as_value(cell.asm8)
    if isinstance(cell, datetime.timedelta):
        return Ticks("duration", 1000 * (cell // _MICROSECOND))
    if isinstance(cell, datetime.time):
        return _python_ticks(datetime.datetime.combine(_EPOCH, cell, tzinfo=None) - _EPOCH)
    if not isinstance(cell, datetime.datetime):
        cell = datetime.datetime.combine(cell, datetime.time())
    epoch = _EPOCH if cell.utcoffset() is None else _UTC_EPOCH
    return Ticks("time", 1000 * ((cell - epoch) // _MICROSECOND))


def _other_value(cell: Any) -> Value | None:
    if isinstance(cell, enum.Enum):
        return as_value(cell.value)
    if isinstance(cell, int | Fraction):
        return _exact_number(cell)
    if isinstance(cell, str | uuid.UUID | PurePath):
        return str(cell)
    if type(cell).__name__ == "Interval":  # 1 and 1.0 are the same bound, but print apart.
        return str(cell).replace(".0,", ",").replace(".0]", "]").replace(".0)", ")")
    if type(cell).__name__ == "Period":
        instant: Any = as_value(cell.start_time)
        start = PeriodStart(*instant)
        start.ordinal = cell.ordinal
        return start
    raise unusable(type(cell).__name__)
