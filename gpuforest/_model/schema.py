"""What a model knows of its table: each column's name, and the number that stands for a value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from gpuforest._arrays import Array

Name: TypeAlias = str | int
Measure: TypeAlias = Literal["number", "time", "duration"]
Kind: TypeAlias = Literal[Measure, "category", "ordered", "empty"]
CalendarFeature: TypeAlias = Literal["minute", "hour", "weekday", "day of month", "day of year"]


class Ticks(NamedTuple):
    """A duration, or a time since 1970 in UTC."""

    measure: Measure
    nanoseconds: int


class PeriodStart(Ticks):
    """A pandas period, as its first instant."""

    ordinal: int
    """What Arrow and Polars store for it, and what a model of 0.1.0 learnt from them."""


class ZonedTime(Ticks):
    """A time that was given with a time zone or an offset."""

    zone: Any
    """Its `tzinfo`."""


class Zone(NamedTuple):
    """A time zone. A model holds the offsets themselves, so it needs no time zone database."""

    name: str
    changes: Array
    """int64, sorted: the seconds since 1970 in UTC at which the offset changes."""
    offsets: Array
    """int64 (changes + 1): the seconds ahead of UTC, at first and after each change."""


Value: TypeAlias = str | bytes | int | float | Fraction | Ticks
"""A cell in a form that is independent of any library. Equal cells hash alike."""


def kind_of(value: Value) -> str:
    if isinstance(value, Ticks):
        return value.measure
    if isinstance(value, str):
        return "text"
    return "bytes" if isinstance(value, bytes) else "number"


@dataclass(frozen=True, eq=False)
class Column:
    """How one column becomes floats. Times and durations count in nanoseconds.

    number, time, duration   `(value - origin) / step`, or else the index of the nearest anchor
    category, ordered        the index among `categories`; a new category gets another number
    empty                    NaN: training saw no value
    """

    kind: Kind = "number"
    origin: int = 0
    step: int = 1
    anchors: Array | None = None
    """The sorted training values, only where float64 would merge some: 64-bit integers, or else
    Python's integers and fractions."""
    categories: tuple[Value, ...] = ()
    strays: tuple[Value, ...] = ()
    """Training cells that were taken as missing, such as "?" among numbers."""
    is_float32: bool = False
    """Whether training saw float32, to which later values are then rounded."""
    is_strict: bool = False
    """Whether the column is read as in 0.1.0, where only an exact match names a category."""
    isolates_new: bool = False
    """Whether an isolation forest sets a new category apart, as a number past the last index."""
    calendar: tuple[CalendarFeature, ...] = ()
    """What a column of times offers besides its order. Each is one more encoded column."""
    zone: Zone | None = None
    """The time zone of the calendar. None is UTC."""

    @cached_property
    def is_plain(self) -> bool:
        """Whether a number stands for itself."""
        return self.kind == "number" and self.origin == 0 and self.anchors is None

    @cached_property
    def category_index(self) -> dict[Value, int]:
        return dict(zip(self.categories, range(len(self.categories)), strict=True))

    def is_new(self, numbers: Array) -> Array:
        """Which of a column's floats stand for a category that training did not see."""
        is_no_index = (numbers >= len(self.categories)) | (numbers > np.floor(numbers))
        return is_no_index & bool(self.categories)

    @cached_property
    def stray_set(self) -> frozenset[Value]:
        return frozenset(self.strays)

    @cached_property
    def value_kinds(self) -> frozenset[str]:
        return frozenset(map(kind_of, self.categories) if self.categories else [self.kind])


PLAIN = Column()
FLOAT32 = Column(is_float32=True)


class Schema:
    """The columns of the training table, in the forest's order. It is never changed once built.

    The forest takes an *encoded* matrix: these columns, and after them their calendar features.
    """

    def __init__(self, names: tuple[Name, ...] | None, columns: tuple[Column, ...]) -> None:
        self.names = names
        self.columns = columns
        self.special = {at: column for at, column in enumerate(columns) if not column.is_plain}
        self.categorical = tuple(at for at, c in self.special.items() if c.kind == "category")
        self.has_text_names = names is not None and set(map(type, names)) <= {str}
        self.most_categories = max((len(c.categories) for c in self.special.values()), default=0)
        self.float32 = [at for at, column in enumerate(columns) if column.is_float32]
        self.calendar = [(at, each) for at, c in self.special.items() for each in c.calendar]
        """The column and the name of each calendar feature."""
        self.n_encoded = len(columns) + len(self.calendar)

    @property
    def sources(self) -> Array:
        """int32 (encoded columns): the table's column that each one comes from."""
        dated = np.array([at for at, _ in self.calendar], np.int32)
        return np.concatenate([np.arange(len(self.columns), dtype=np.int32), dated])

    @property
    def labels(self) -> Array:
        """The names of the table's columns, as text. An array's are x0, x1 and so on."""
        names = self.names or [f"x{at}" for at in range(len(self.columns))]
        return np.array([str(name) for name in names], object)

    def quoted(self, at: int) -> str:
        """For a message: the name or position of the column that an encoded column comes from."""
        at = int(self.sources[at])
        return repr(at if self.names is None else self.names[at])

    def calendar_of(self, at: int) -> range:
        """The positions of one column's calendar features among the encoded columns."""
        start = len(self.columns) + sum(source < at for source, _ in self.calendar)
        return range(start, start + len(self.columns[at].calendar))

    def encoded_names(self, names: Sequence[str]) -> list[str]:
        """The names of the encoded columns, given those of the table's."""
        return [*names, *(f"{feature} of {names[at]}" for at, feature in self.calendar)]

    def to_record(self) -> dict[str, Any]:
        """The schema as JSON's types and NumPy arrays. A plain column takes only its two flags."""
        special = [(at, c) for at, c in enumerate(self.columns) if c.strays or not c.is_plain]
        return {
            "names": None if self.names is None else list(self.names),
            "is_float32": np.array([column.is_float32 for column in self.columns], bool),
            "is_strict": np.array([column.is_strict for column in self.columns], bool),
            "special": [[at, _column_record(column)] for at, column in special],
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        plain = PLAIN, FLOAT32, *(replace(column, is_strict=True) for column in (PLAIN, FLOAT32))
        columns = [plain[at] for at in (record["is_float32"] + 2 * record["is_strict"]).tolist()]
        for at, column in record["special"]:
            columns[at] = _restored_column(columns[at], column)
        return cls(None if record["names"] is None else tuple(record["names"]), tuple(columns))

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask sends a schema to its workers without the columns' caches."""
        return Schema.from_record, (self.to_record(),)


_PLAIN_FIELDS = ("kind", "origin", "step", "anchors", "isolates_new")
_VALUE_FIELDS = ("categories", "strays")


def _column_record(column: Column) -> dict[str, Any]:
    record = {name: getattr(column, name) for name in _PLAIN_FIELDS}
    if column.anchors is not None and column.anchors.dtype == object:
        record["anchors"] = list(map(_value_record, column.anchors))
    if column.calendar:
        zone = column.zone and column.zone._asdict()
        record["calendar"] = {"features": list(column.calendar), "zone": zone}
    return record | {n: list(map(_value_record, getattr(column, n))) for n in _VALUE_FIELDS}


def _restored_column(plain: Column, record: dict[str, Any]) -> Column:
    fields = {name: record[name] for name in _PLAIN_FIELDS}
    if isinstance(record["anchors"], list):
        fields["anchors"] = np.array(list(map(_restored_value, record["anchors"])), object)
    if calendar := record.get("calendar"):
        fields["calendar"] = tuple(calendar["features"])
        fields["zone"] = calendar["zone"] and Zone(**calendar["zone"])
    fields |= {name: tuple(map(_restored_value, record[name])) for name in _VALUE_FIELDS}
    return replace(plain, **fields)


def _value_record(value: Value) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, Ticks):
        return list(value)
    if isinstance(value, Fraction):
        return ["fraction", str(value)]
    return ["bytes" if isinstance(value, bytes) else "float", value.hex()]


def _restored_value(stored: Any) -> Value:
    match stored:
        case ["fraction", text]:
            return Fraction(*map(int, text.split("/")))  # Fraction itself would expand 1e999999999.
        case ["bytes", text]:
            return bytes.fromhex(text)
        case ["float", text]:
            return float.fromhex(text)
        case [measure, nanoseconds]:
            return Ticks(measure, nanoseconds)
    return stored
