"""Labels and parameters that JSON has no form for, each as a list of simpler values.

A file only ever chooses among the constructors here. It names nothing to import or to call.
"""

import datetime
import enum
import uuid
import zoneinfo
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from gpuforest._storage.packing import require

_TWISTER_WORDS = 624
_METRIC_ENDINGS = ("_score", "_error", "_loss", "_deviance", "_corrcoef")


class MissingClassError(ValueError):
    """The file is valid, but the program has not defined a class that it needs."""


class Codec(NamedTuple):
    matches: Callable[[Any], bool]
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _exactly(kind: type, parts: Callable[[Any], list[Any]], build: Any = None) -> Codec:
    """The codec of one class, without its subclasses. By default the class builds the value."""
    return Codec(lambda value: type(value) is kind, parts, build or kind)


def _fields(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _text(value: Any) -> list[Any]:
    return [str(value)]


def _with_fold(kind: type, *names: str) -> Codec:
    return _exactly(kind, _fields("fold", *names), lambda fold, *parts: kind(*parts, fold=fold))


def _of_pandas(
    name: str,
    parts: Callable[[Any], list[Any]],
    build: Callable[..., Any] = lambda kind, *parts: kind(*parts),
) -> Codec:
    return Codec(
        lambda value: type(value).__name__ == name and type(value).__module__.startswith("pandas"),
        parts,
        lambda *own: build(getattr(import_module("pandas"), name), *own),
    )


def _timestamp(kind: Any, instant: np.datetime64, zone: Any) -> Any:
    return kind(instant) if zone is None else kind(instant, tz="UTC").tz_convert(zone)


def _is_named_zone(value: Any) -> bool:
    """Whether it is a zone of the standard library, or of pytz, which pandas 2 uses."""
    return isinstance(value, datetime.tzinfo) and bool(_zone_name(value))


def _zone_name(zone: Any) -> str | None:
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _is_twister(value: Any) -> bool:
    is_random_state = type(value) is np.random.RandomState
    return is_random_state and value.get_state(legacy=False)["bit_generator"] == "MT19937"


def _twister(words: Any, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    # NumPy would read past the end of the Mersenne Twister's state.
    require(len(words) == _TWISTER_WORDS >= position >= 0, "random_state is out of range")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", words, position, has_gauss, gauss))
    return generator


def _metrics() -> dict[str, Any]:
    names = (name for name in metrics.__all__ if name.endswith(_METRIC_ENDINGS))
    return {name: getattr(metrics, name) for name in names}


def _subclasses(kind: Any) -> Iterator[Any]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _member(module: str, qualified_name: str, name: str) -> enum.Enum:
    """Find an enum member among the classes already defined, the newest class first."""
    for kind in reversed(list(_subclasses(enum.Enum))):
        is_meant = (kind.__module__, kind.__qualname__) == (module, qualified_name)
        if is_meant and name in kind.__members__:
            return kind.__members__[name]
    raise MissingClassError(
        f"This model uses the enum member {module}.{qualified_name}.{name}. Loading imports "
        "nothing that a file names, so import or define that class first."
    )


_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo")
_DAY = ("year", "month", "day")

KINDS = {
    "float": _exactly(float, _text),
    "bytes": _exactly(bytes, lambda value: [value.hex()], bytes.fromhex),
    "range": _exactly(range, _fields("start", "stop", "step")),
    "fraction": _exactly(
        Fraction, _fields("numerator", "denominator"), lambda a, b: Fraction(a, b)
    ),
    "decimal": _exactly(Decimal, _text),
    "uuid": _exactly(uuid.UUID, _text),
    "path": Codec(lambda value: isinstance(value, Path), lambda v: [PurePath.as_posix(v)], Path),
    "posix_path": _exactly(PurePosixPath, _text),
    "windows_path": _exactly(PureWindowsPath, _text),
    "date": _exactly(datetime.date, _fields(*_DAY)),
    "time": _with_fold(datetime.time, *_CLOCK),
    "datetime": _with_fold(datetime.datetime, *_DAY, *_CLOCK),
    "timedelta": _exactly(datetime.timedelta, _fields("days", "seconds", "microseconds")),
    "offset": _exactly(datetime.timezone, lambda value: [value.utcoffset(None)]),
    "zone": Codec(_is_named_zone, lambda value: [_zone_name(value)], zoneinfo.ZoneInfo),
    "pandas_timestamp": _of_pandas("Timestamp", _fields("asm8", "tzinfo"), _timestamp),
    "pandas_timedelta": _of_pandas("Timedelta", _fields("asm8")),
    "pandas_interval": _of_pandas("Interval", _fields("left", "right", "closed")),
    "pandas_period": _of_pandas(
        "Period", _fields("ordinal", "freqstr"), lambda kind, at, freq: kind(ordinal=at, freq=freq)
    ),
    "enum": Codec(
        lambda value: isinstance(value, enum.Enum) and value.name in type(value).__members__,
        lambda value: [type(value).__module__, type(value).__qualname__, value.name],
        _member,
    ),
    "random_state": Codec(_is_twister, lambda value: list(value.get_state()[1:]), _twister),
    "metric": Codec(
        lambda value: callable(value) and any(value is known for known in _metrics().values()),
        _fields("__name__"),
        lambda name: _metrics()[name],
    ),
}
_CELL_KINDS = {
    name: codec
    for name, codec in KINDS.items()
    if name.startswith(("date", "time", "offset", "zone", "pandas", "decimal"))
}


def in_parts(cell: Any) -> Any:
    """A table's time or decimal as plain values, which tools such as skops can restore."""
    for name, codec in _CELL_KINDS.items():
        if codec.matches(cell):
            return {name: list(map(in_parts, codec.parts(cell)))}
    return cell


def from_parts(stored: Any) -> Any:
    if type(stored) is not dict:
        return stored
    ((name, parts),) = stored.items()
    return _CELL_KINDS[name].build(*map(from_parts, parts))
