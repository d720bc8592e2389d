"""What a model knows of its table: each column's name, and the number that stands for a value."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpuforest._arrays import Array

FORMAT_VERSION = 2

Name: TypeAlias = str | int
Measure: TypeAlias = Literal["number", "time", "duration"]
Kind: TypeAlias = Literal[Measure, "category", "ordered", "empty"]


class Ticks(NamedTuple):
    """A duration, or a time since 1970 in UTC."""

    measure: Measure
    nanoseconds: int


Value: TypeAlias = str | bytes | int | float | Fraction | Ticks
"""A cell, in a form that belongs to no library. Equal cells are equal and hash alike."""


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
    category, ordered        the index among `levels`; a new category gets a number that is no index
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
    """Whether any value that is not exactly a category is missing, as in format version 1."""
    isolates_new: bool = False
    """Whether an isolation forest sets a new category apart, as a number past the last index."""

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
    """The columns of the training table, in the forest's order. It is never changed once built."""

    def __init__(self, names: tuple[Name, ...] | None, columns: tuple[Column, ...]) -> None:
        self.names = names
        self.columns = columns
        self.special = {at: column for at, column in enumerate(columns) if not column.is_plain}
        self.categorical = tuple(at for at, c in self.special.items() if c.kind == "category")
        self.has_text_names = names is not None and all(isinstance(n, str) for n in names)
        self.most_categories = max((len(c.categories) for c in self.special.values()), default=0)
        self.float32 = [at for at, column in enumerate(columns) if column.is_float32]

    def __getstate__(self) -> dict[str, Any]:
        """Only what JSON can hold, and NumPy arrays of integers."""
        described = [(at, c) for at, c in enumerate(self.columns) if c.strays or not c.is_plain]
        return {
            "version": FORMAT_VERSION,
            "names": None if self.names is None else list(self.names),
            "n_columns": len(self.columns),
            "special": [[at, _column_state(column)] for at, column in described],
            "float32": "all" if len(self.float32) == len(self.columns) else list(self.float32),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > FORMAT_VERSION:
            raise ValueError(
                f"This model's schema has format version {state['version']}, and this gpuforest "
                f"reads up to version {FORMAT_VERSION}. Upgrade gpuforest."
            )
        if state["version"] == 1:
            state = _from_version_1(state)
        columns = [PLAIN] * state["n_columns"]
        for at in range(len(columns)) if state["float32"] == "all" else state["float32"]:
            columns[at] = FLOAT32
        for at, column in state["special"]:
            columns[at] = _restored_column(column)
        names = None if state["names"] is None else tuple(state["names"])
        Schema.__init__(self, names, tuple(columns))


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Such a model rounds nothing and knows no new category, so it predicts as it did."""
    added = {"strays": [], "is_strict": True, "isolates_new": False}
    return state | {"float32": [], "special": [[at, own | added] for at, own in state["special"]]}


def _column_state(column: Column) -> dict[str, Any]:
    anchors = column.anchors
    if anchors is not None and anchors.dtype == object:
        anchors = [_value_state(anchor) for anchor in anchors]
    return {
        "kind": column.kind,
        "origin": column.origin,
        "step": column.step,
        "anchors": anchors,
        "categories": [_value_state(level) for level in column.categories],
        "strays": [_value_state(stray) for stray in column.strays],
        "is_strict": column.is_strict,
        "isolates_new": column.isolates_new,
    }


def _restored_column(state: dict[str, Any]) -> Column:
    anchors = state["anchors"]
    if isinstance(anchors, list):
        anchors = np.array([_restored_value(anchor) for anchor in anchors], object)
    categories, strays = (
        tuple(map(_restored_value, state[name])) for name in ("categories", "strays")
    )
    scale = state["origin"], state["step"], anchors
    flags = {name: state[name] for name in ("is_strict", "isolates_new")}
    return Column(state["kind"], *scale, categories, strays, **flags)


def _value_state(value: Value) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, Ticks):
        return list(value)
    if isinstance(value, Fraction):
        return ["fraction", str(value)]
    return ["bytes" if isinstance(value, bytes) else "float", value.hex()]


def _restored_value(state: Any) -> Value:
    match state:
        case ["fraction", text]:
            return Fraction(*map(int, text.split("/")))  # Fraction itself would expand 1e999999999.
        case ["bytes", text]:
            return bytes.fromhex(text)
        case ["float", text]:
            return float.fromhex(text)
        case [measure, nanoseconds]:
            return Ticks(measure, nanoseconds)
    return state
