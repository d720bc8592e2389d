"""Reading text with ONNX's few string operators: look-ups, comparisons and ISO 8601 times."""

import re
import string
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuforest.export._onnx_graph import ML_DOMAIN, Tensor

LONGEST_COMPARED = 200
"""`comes_after` nests a group for each character, and regular expressions limit that depth."""

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MONTH = r"[0-9]{4}-(0[1-9]|1[0-2])"
_HOUR, _MINUTE = "([01][0-9]|2[0-3])", "[0-5][0-9]"
_CLOCK = rf"{_HOUR}(:{_MINUTE}(:{_MINUTE}(\.[0-9]{{1,9}})?)?)?"
_ZONE = rf"Z|[+-]{_HOUR}(:?{_MINUTE})?"
_TIME = rf"{_MONTH}-(0[1-9]|[12][0-9]|3[01])([T ]{_CLOCK}({_ZONE})?)?"
_DAYS_FROM_MARCH_OF_YEAR_0_TO_1970 = 719_468


def is_unicode(text: str) -> bool:
    return not re.search("[\ud800-\udfff]", text)


def stripped(text: Tensor) -> Tensor:
    """The text without its outer spaces."""
    # One more row keeps the split from having no columns when every row is blank.
    padded = text.apply("Concat", np.array(["-"], object), axis=0)
    return (
        padded.apply("StringSplit", maxsplit=0).apply("Gather", 0, axis=1).apply("Slice", [0], [-1])
    )


def look_up(text: Tensor, table: dict[str, float], otherwise: Any) -> Any:
    """float64: each text's number in the table, and `otherwise` for those that it lacks."""
    if not table:
        return otherwise
    positions = np.arange(len(table), dtype=np.int64)
    keys = {"keys_strings": list(table), "values_int64s": positions, "default_int64": -1}
    position = text.apply("LabelEncoder", domain=ML_DOMAIN, **keys)
    return (position < 0).where(otherwise, position.look_up(np.array([*table.values()], float)))


def look_up_in_any_case(text: Tensor, table: dict[str, float], otherwise: Any) -> Any:
    """As `look_up`, but for letter case. A later key wins over an earlier one.

    Only the "C" locale is on every machine, and it lowers only A to Z. So the table also gets the
    usual forms of each key that has other letters.
    """
    lowered = text.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    folded = {}
    for key, number in table.items():
        forms = key, key.lower(), key.upper(), key.title(), key.capitalize(), key.casefold()
        alike = (form for form in forms if form.casefold() == key.casefold())
        folded.update({form.translate(_ASCII_LOWER): number for form in alike})
    return look_up(lowered, folded, otherwise)


def comes_after(text: Tensor, other: str) -> Tensor:
    """Whether each text is greater than `other`, by code point."""
    pattern = ".+"
    for char in map(re.escape, reversed(other)):
        pattern = rf"(?:[^\x00-{char}].*|{char}{pattern})"
    return _matches(text, f"(?s){pattern}")


def read_times(text: Tensor, markers: Iterable[str]) -> tuple[Tensor, Tensor, Tensor]:
    """Which times are missing, their int64 seconds since 1970 in UTC, and further nanoseconds.

    Text that is neither a time nor one of the `markers` fails the run, and names the column.
    """
    name, text = text.name, stripped(text)
    is_missing = look_up_in_any_case(text, dict.fromkeys(sorted(markers), 1.0), 0.0) > 0.0
    text = _matches(text, _MONTH).where(text.apply("StringConcat", "-01"), text)
    is_valid = _matches(text, _TIME)
    text = is_valid.where(text, "1970-01-01")

    year, month, rest, west = _parts(text, "-", 4)
    rest, east = _parts(rest, "+", 2)
    rest, after_t = _parts(_parts(rest, "Z", 1)[0], "T", 2)
    day, after_space = _parts(rest, " ", 2)
    clock = after_t.apply("Equal", "0").where(after_space, after_t)
    hour, minute, second = _parts(clock, ":", 3)
    second, decimals = _parts(second, ".", 2)

    months = _integer(year) * 12 + _integer(month) - 3
    days = _first_day(months) + _integer(day) - 1
    is_valid = is_valid.apply("And", days < _first_day(months + 1))
    # An index past the end of a table is the one way to make a graph fail.
    zero = is_valid.apply("Or", is_missing).where(0, 1).look_up(np.zeros(1, np.int64))
    text.graph.label_last_node(
        f"Column {name!r} must hold ISO 8601 times, such as 2024-03-01T06:30Z"
    )

    offset = _minutes(west) - _minutes(east)
    minutes = (days * 24 + _integer(hour)) * 60 + _integer(minute) + offset
    power_of_ten = _integer(text.graph.apply("StringConcat", "1", decimals)) - _integer(decimals)
    nanoseconds = _integer(decimals) * 10**9 / power_of_ten
    return is_missing, minutes * 60 + _integer(second) + zero, nanoseconds


def _matches(text: Tensor, pattern: str) -> Tensor:
    return text.apply("RegexFullMatch", pattern=pattern)


def _parts(text: Tensor, delimiter: str, count: int) -> list[Tensor]:
    """The first parts between delimiters. Those that a text lacks are "0"."""
    parts = text.apply("StringConcat", f"{delimiter}0" * count).apply(
        "StringSplit", delimiter=delimiter
    )
    return [parts.apply("Gather", at, axis=1) for at in range(count)]


def _integer(text: Tensor) -> Tensor:
    return text.cast(np.int64)


def _minutes(offset: Tensor) -> Tensor:
    """An offset from UTC that is written as 01, 01:30 or 0130."""
    hours, minutes = map(_integer, _parts(offset, ":", 2))
    return _matches(offset, "[0-9]{4}").where(hours // 100 * 60 + hours % 100, hours * 60 + minutes)


def _first_day(months: Tensor) -> Tensor:
    """The day since 1970 on which a month starts. Years start in March, so leap days end them."""
    year, month = months // 12, months % 12
    days = year * 365 + year // 4 - year // 100 + year // 400 + (month * 153 + 2) // 5
    return days - _DAYS_FROM_MARCH_OF_YEAR_0_TO_1970
