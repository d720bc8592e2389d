"""The calendar features of a time, such as its weekday, in its column's time zone."""

import math
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import take
from gpuforest._model.schema import CalendarFeature, Column, Ticks, Value, Zone
from gpuforest._tables.cells import Cells, Numbers, as_coded
from gpuforest._tables.text import parse

SECOND = 10**9
MOST_SECONDS = 2**53
"""Times are clipped to this, which is millions of years."""


def feature_at(feature: CalendarFeature, seconds: Any) -> Any:
    """One feature of local `seconds` since 1970: an integer, an array of them, or an ONNX tensor.

    Monday is weekday 0. Days of the year count from 1 as in a leap year, so that a date has the
    same number every year.
    """
    if feature == "minute":
        return seconds // 60 % 60
    if feature == "hour":
        return seconds // 3600 % 24
    days = seconds // 86_400
    if feature == "weekday":
        return (days + 3) % 7
    # Years that start in March end with their leap day, and repeat every 146,097 days.
    day = (days + 719_468) % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day = day - (year * 365 + year // 4 - year // 100)
    if feature == "day of year":
        return (day + 60) % 366 + 1
    month = (day * 5 + 2) // 153
    return day - (month * 153 + 2) // 5 + 1


def local_seconds(zone: Zone | None, seconds: Array) -> Array:
    """What the zone's clocks show at these int64 seconds since 1970 in UTC."""
    if zone is None:
        return seconds
    if not len(zone.changes):
        return seconds + int(zone.offsets[0])
    backend = backend_of(seconds)
    n_changes = backend.xp.searchsorted(backend.put(zone.changes), seconds, side="right")
    return seconds + take(backend.put(zone.offsets), n_changes)


def encode_calendar(column: Column, cells: Cells) -> list[Array]:
    """float32 (rows) for each of the column's features. A cell that is no time gives NaN."""
    if isinstance(cells, Numbers) and cells.measure == "time":
        xp, common = backend_of(cells.values).xp, math.gcd(cells.unit, SECOND)
        most = min(MOST_SECONDS * SECOND // cells.unit, (2**63 - 1) // (cells.unit // common))
        ticks = xp.clip(cells.values, -most, most)
        return _features(
            column, ticks * (cells.unit // common) // (SECOND // common), cells.missing
        )
    cells = as_coded(cells)
    backend = backend_of(cells.codes)
    codes = backend.xp.astype(cells.codes, backend.xp.int64, copy=False) + 1
    by_code = calendar_of_values(column, [None, *cells.categories])
    return [take(backend.put(feature), codes) for feature in by_code]


def calendar_of_values(column: Column, values: list[Value | None]) -> list[Array]:
    """`encode_calendar` for some values, on the host."""
    seconds = list(map(_seconds_of, values))
    missing = np.array([each is None for each in seconds])
    return _features(column, np.array([each or 0 for each in seconds], np.int64), missing)


def calendar_of_value(column: Column, value: Value | None) -> list[float]:
    """The same for a single row, where arrays would cost more than they save."""
    if (seconds := _seconds_of(value)) is None:
        return [math.nan] * len(column.calendar)
    if zone := column.zone:
        seconds += int(zone.offsets[zone.changes.searchsorted(seconds, "right")])
    return [feature_at(feature, seconds) for feature in column.calendar]


def _seconds_of(value: Value | None) -> int | None:
    time = None if value is None else parse(value)
    if not isinstance(time, Ticks) or time.measure != "time":
        return None
    return min(max(time.nanoseconds // SECOND, -MOST_SECONDS), MOST_SECONDS)


def _features(column: Column, seconds: Array, missing: Array | None) -> list[Array]:
    xp, local = backend_of(seconds).xp, local_seconds(column.zone, seconds)
    features = [xp.astype(feature_at(each, local), xp.float32) for each in column.calendar]
    return features if missing is None else [xp.where(missing, math.nan, f) for f in features]
