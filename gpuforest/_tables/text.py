"""Numbers and times that are held as text. No locale is guessed."""

import datetime
import re
from collections.abc import Mapping
from typing import NamedTuple

from gpuforest._model.schema import Ticks, Value, kind_of
from gpuforest._tables.matrices import EXACT_IN_FLOAT64
from gpuforest._tables.values import as_value, with_zone

MARKERS = {"", "?", "-", "--", ".", "na", "n/a", "nan", "nat", "<na>", "null", "none", r"\n"}
MARKERS |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}  # Spreadsheets.
_STARTS_OF_NUMBERS = set("0123456789+-.iI")
_BOOLEANS = {"true": True, "false": False}
# Python's parser alone would also read IDs such as 20240101-1234 as times.
_DATE = re.compile(r"\d{4}-(\d\d(-\d\d([T ].+)?)?|W\d\d(-\d)?)|\d{8}T.+")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?")
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")

_ROWS_PER_STRAY = 20
_MOST_COMMON_STRAYS = 5
_VALUES_PER_COMMON_STRAY = 10


def as_text(value: Value) -> str | None:
    """Text or bytes without their outer spaces, and None for any other value."""
    if isinstance(value, str):
        return value.strip()
    return value.decode(errors="surrogateescape").strip() if isinstance(value, bytes) else None


def is_marker(value: Value) -> bool:
    """Whether this is a usual way to write a missing value."""
    return (text := as_text(value)) is not None and text.lower() in MARKERS


def parse(value: Value) -> Value | None:
    """Parse text as a number or a time, or give None. Any other value is returned as it is."""
    if (text := as_text(value)) is None:
        return value
    if text[:1] not in _STARTS_OF_NUMBERS:  # Most words, without the cost of an exception.
        return _BOOLEANS.get(text.lower())
    try:
        number = float(text)
        if abs(number) >= EXACT_IN_FLOAT64 and text.lstrip("+-").isdigit():
            return int(text)
    except ValueError:
        return _parse_time(text)
    if number != number or "_" in text:  # Only Python takes 1_2 for twelve.
        return None
    return int(number) if number.is_integer() and abs(number) < EXACT_IN_FLOAT64 else number


def _parse_time(text: str) -> Value | None:
    try:
        if _DATE.fullmatch(text):
            time = as_value(datetime.datetime.fromisoformat(text + "-01" * (len(text) == 7)))
        elif _TIME_OF_DAY.fullmatch(text):
            time = as_value(datetime.time.fromisoformat(text))
        else:
            return None
    except ValueError:
        return None
    if isinstance(time, Ticks) and (finer := _NANOSECONDS.search(text)):  # Python drops these.
        exact = Ticks(time.measure, time.nanoseconds + int(finer[1].ljust(3, "0")))
        return with_zone(exact, getattr(time, "zone", None))
    return time


def are_few(strays: Mapping[Value, int], n_rows: int, n_values: int) -> bool:
    """Whether unreadable cells are few enough to be strays, given the readable rows and values.

    They fill few rows, or they are a few words, such as "unknown", among many different values.
    """
    most_words = min(_MOST_COMMON_STRAYS, n_values // _VALUES_PER_COMMON_STRAY)
    return _ROWS_PER_STRAY * sum(strays.values()) <= n_rows or len(strays) <= most_words


class Parsed(NamedTuple):
    """A column that holds one kind of number or time, and perhaps some strays."""

    kind: str
    values: dict[Value, Value]
    """The parsed value of each readable cell."""
    strays: list[Value]


def parse_column(counts: Mapping[Value, int]) -> Parsed | None:
    """Parse a column from its value counts. The result is None for a column of categories."""
    by_kind: dict[str, dict[Value, Value]] = {}
    most_rows, n_words, word_rows = sum(counts.values()) / _ROWS_PER_STRAY, 0, 0
    for cell, count in counts.items():
        if (value := parse(cell)) is not None:
            by_kind.setdefault(kind_of(value), {})[cell] = value
        elif not is_marker(cell):
            n_words, word_rows = n_words + 1, word_rows + count
            if n_words > _MOST_COMMON_STRAYS and word_rows > most_rows:
                return None  # The rest of a column of plain text need not be read.
    if not by_kind:
        return None
    n_rows, kind = max((sum(map(counts.__getitem__, own)), kind) for kind, own in by_kind.items())
    values = by_kind[kind]
    strays = [cell for cell in counts if cell not in values]
    words = {cell: counts[cell] for cell in strays if not is_marker(cell)}
    return Parsed(kind, values, strays) if are_few(words, n_rows, len(values)) else None
