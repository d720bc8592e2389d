"""A training column in words: how it was read, and what suggests that this was not meant."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpuforest._model.schema import Column
from gpuforest._tables.encoding import ROWS_FOR_A_WARNING
from gpuforest._tables.formatting import show_category, show_value, text_width, value_of
from gpuforest._tables.profile import Profile
from gpuforest._tables.text import is_marker
from gpuforest._tables.values import NANOSECONDS

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"\d{{1,4}}([/.-])\d\d?\1\d{{1,4}}([ T].*)?|(.*[ -])?({_MONTH})[a-z]*[ .,-]+\d.*",
    re.IGNORECASE,
)
_AMOUNT = re.compile(r"[^\w\s]{0,2} ?\d[\d,.' ]*([^\w\s]| ?[^\d\s]{1,6})?")
_FEWEST_AMOUNTS = 10
"""A few values such as "36 months" and "60 months" do well as categories."""
_MOST_EXAMINED = 1000
_PLACEHOLDERS = {-99_999, -9999, -999, 9999, 99_999, 999_999}


class Facts(NamedTuple):
    """What the profile says of one column. NaN is unknown."""

    n_rows: float = math.nan
    missing: float = math.nan
    """The fraction of the rows."""
    least: float = math.nan
    greatest: float = math.nan
    is_exact: bool = False
    """Whether these describe every row."""

    @classmethod
    def of(cls, profile: Profile | None, at: int, column: Column) -> "Facts":
        if column.kind == "empty":
            return cls(missing=1.0)
        if profile is None or at >= len(profile.least):
            return cls(profile.n_rows) if profile else cls()
        missing = profile.n_missing[at] / profile.n_sampled
        ends = float(profile.least[at]), float(profile.greatest[at])
        return cls(profile.n_rows, missing, *ends, profile.n_sampled == profile.n_rows)


def kind_name(column: Column) -> str:
    if column.kind == "time":
        return "date" if column.step == NANOSECONDS["D"] else "date and time"
    return "ordered category" if column.kind == "ordered" else column.kind


def listed(values: Sequence[Any], width: int = 44, separator: str = ", ") -> str:
    """As many of the values as fit, and at least one."""
    shown = [show_category(values[0])]
    for value in values[1:]:
        if text_width(separator.join([*shown, show_category(value)])) > width:
            return separator.join([*shown, "..."])
        shown.append(show_category(value))
    return separator.join(shown)


def describe_values(column: Column, facts: Facts) -> str:
    if count := len(column.categories):
        examples = listed(column.categories, 36, " < " if column.kind == "ordered" else ", ")
        return f"{count:,} categor{'y' if count == 1 else 'ies'}: {examples}"
    ends = (value_of(column, each) for each in dict.fromkeys([facts.least, facts.greatest]))
    return " to ".join(show_value(each) for each in ends if each is not None)


def doubts_about(column: Column, facts: Facts) -> Iterator[str]:
    """Sentences on what the user may not have expected."""
    if column.kind == "empty":
        yield "It has no values, and is ignored."
    elif facts.is_exact and facts.least == facts.greatest and not facts.missing:
        yield "It has only one value."
    if column.strays:
        yield f"Some cells ({listed(column.strays)}) were read as missing."
    if column.categories:
        yield from _doubts_about_categories(column, facts)
    elif column.is_plain:
        spans_rows = facts.least in (0, 1) and facts.greatest - facts.least + 1 == facts.n_rows
        if spans_rows and facts.n_rows >= ROWS_FOR_A_WARNING:
            yield "It looks like a row number."
        elif ends := sorted(_PLACEHOLDERS & {facts.least, facts.greatest}):
            yield f"{ends[0]:.0f} may stand for a missing value, but was read as a number."


def _doubts_about_categories(column: Column, facts: Facts) -> Iterator[str]:
    texts = [value for value in column.categories if isinstance(value, str)]
    markers = list(filter(is_marker, texts))
    examined = [each.strip() for each in texts[:: 1 + len(texts) // _MOST_EXAMINED]]
    examined = [each for each in examined if not is_marker(each)]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.fullmatch(each)) for each in examined) > 0.8 * len(examined)

    n_values = facts.n_rows * (1.0 if math.isnan(facts.missing) else 1.0 - facts.missing)
    if mostly(_DATE):
        yield "It looks like dates, but was read as categories. Convert it to a date type."
    elif len(examined) >= _FEWEST_AMOUNTS and mostly(_AMOUNT) and not "".join(examined).isdigit():
        yield "It looks like numbers, but was read as categories. Convert it to a numeric type."
    elif n_values >= ROWS_FOR_A_WARNING and len(column.categories) > n_values / 2:
        yield "Most of its values are unique, as in an ID or free text."
    if markers:
        yield f"Some cells ({listed(markers)}) were read as categories, and not as missing."
    spellings = defaultdict(list)
    for text in texts:
        spellings[text.strip().casefold()].append(text)
    if variants := next((each for each in spellings.values() if len(each) > 1), None):
        yield f"Some categories ({listed(variants)}) differ only in case or spaces."
