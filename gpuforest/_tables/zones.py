"""A column's time zone, as a table of offsets that a model can store and any backend can search."""

import datetime
import functools
import re
import zoneinfo
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest._model.schema import Value, Zone, ZonedTime

_SECOND = datetime.timedelta(seconds=1)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_WEEK, _YEAR = 7 * 86_400, 31_556_952
_PROBES = range(-70 * _YEAR, 131 * _YEAR, _WEEK)
"""From 1900 to 2100. Earlier and later times keep the first and the last offset."""
_MOST_OFFSETS_OF_A_ZONE = 3
_MOST_CHECKED = 500


def zone_of(given: Any) -> Zone | None:
    """The zone for a `tzinfo`, or for a name as Arrow and Polars hold it. UTC is None."""
    if given is None:
        return None
    name = given if isinstance(given, str) else getattr(given, "key", getattr(given, "zone", None))
    return _named(name) if name else _tabulated(given, given.tzname(None) or "local time")


@functools.lru_cache(64)
def _named(name: str) -> Zone | None:
    if name.upper() == "UTC":  # This needs no time zone database.
        return None
    if re.match(r"[+-]\d", name):
        return zone_of(datetime.datetime.fromisoformat(f"1970-01-01T00:00{name}").tzinfo)
    return _tabulated(zoneinfo.ZoneInfo(name), name)


def _offset(zone: datetime.tzinfo, seconds: int) -> int:
    local = (_EPOCH + seconds * _SECOND).astimezone(zone)
    return (local.utcoffset() or 0 * _SECOND) // _SECOND


def _tabulated(zone: datetime.tzinfo, name: str) -> Zone | None:
    """Python does not list a zone's changes, so each is found by bisection."""
    probes = _PROBES if zone.utcoffset(None) is None else _PROBES[:1]
    changes, offsets = [], [_offset(zone, probes[0])]
    for low, high in pairwise(probes):
        if (offset := _offset(zone, high)) == offsets[-1]:
            continue
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if _offset(zone, middle) != offsets[-1] else (middle, high)
        changes.append(high)
        offsets.append(offset)
    if offsets == [0]:
        return None
    return Zone(name, np.array(changes, np.int64), np.array(offsets, np.int64))


def zone_of_values(values: Iterable[Value]) -> Zone | None:
    """The zone of some distinct times, each of which may have its own.

    Text holds only offsets. If they change as those of a known zone do, that zone is taken, so
    that later changes of the clocks are foreseen. Otherwise the commonest zone wins.
    """
    times = [value for value in values if isinstance(value, ZonedTime)]
    if not times:
        return None
    names = [str(time.zone) for time in times]
    counts = Counter(names)
    has_offsets = all(isinstance(time.zone, datetime.timezone) for time in times)
    if has_offsets and 1 < len(counts) <= _MOST_OFFSETS_OF_A_ZONE:
        seen = sorted((t.nanoseconds // 10**9, t.zone.utcoffset(None) // _SECOND) for t in times)
        if name := _zone_that_fits(seen):
            return _named(name)
    return zone_of(times[names.index(max(sorted(counts), key=counts.__getitem__))].zone)


def _zone_that_fits(seen: list[tuple[int, int]]) -> str | None:
    """`seen` has sorted seconds, each with its offset."""
    seen = [each for each in seen if _PROBES[0] <= each[0] <= _PROBES[-1]]
    if not seen:
        return None
    at_changes = [each for pair in pairwise(seen) if pair[0][1] != pair[1][1] for each in pair]
    checked = at_changes + seen[:: 1 + len(seen) // _MOST_CHECKED]
    by_future: dict[tuple[int, ...], list[str]] = {}
    for zone in _known_zones():
        if all(_offset(zone, seconds) == offset for seconds, offset in checked):
            future = tuple(_offset(zone, seen[-1][0] + week * _WEEK) for week in range(260))
            by_future.setdefault(future, []).append(zone.key)
    # Zones that agree so far may part later, and then the majority is the best guess.
    return max(by_future.values(), key=len)[0] if by_future else None


@functools.cache
def _known_zones() -> list[zoneinfo.ZoneInfo]:
    return [zoneinfo.ZoneInfo(key) for key in sorted(zoneinfo.available_timezones()) if "/" in key]
