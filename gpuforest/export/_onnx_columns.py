"""The encoding of raw columns, as ONNX operators: what `encode` does, inside the graph."""

import json
import math
from collections import Counter
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.schema import Column, Schema, Ticks, Value
from gpuforest._tables.calendar import feature_at
from gpuforest._tables.categories import number_of_unknown
from gpuforest._tables.encoding import encode_value
from gpuforest._tables.matrices import EXACT_IN_FLOAT64, as_float32
from gpuforest._tables.text import MARKERS, as_text, parse
from gpuforest.export import _onnx_text
from gpuforest.export._onnx_graph import Graph, Tensor

_SECOND = 10**9
_INT64 = np.iinfo(np.int64)
_MOST_SECONDS = _INT64.max // _SECOND - 1
"""The most that int64 can count in nanoseconds."""
_MOST_SORTED_TEXTS = 1000
_FORMS = {
    "number": "a number, or NaN",
    "integer": f"a 64-bit integer, or {_INT64.min} if missing",
    "text": "text, or <NA>",
    "time": "ISO 8601 text, or <NA>",
    "duration": "a number of seconds, or NaN",
}


class _NotExpressibleError(Exception):
    """What a column holds that ONNX's operators cannot read. It goes on from the column's name."""


def add_columns(graph: Graph, schema: Schema, float_type: Any) -> Tensor:
    """Add an input for each column, and return the float64 matrix that the trees take."""
    encoded, calendars, described = [], [], {}
    for at, (name, column) in enumerate(zip(schema.labels, schema.columns, strict=True)):
        try:
            if not name:
                raise _NotExpressibleError("has no name, and an ONNX input needs one")
            form = _form_of(column)
            dtype = {"text": object, "time": object, "integer": np.int64}.get(form, float_type)
            values = graph.add_input(name, dtype)
            if form == "time":
                own, *calendar = _encoded_times(column, values)
            else:
                own, calendar = _encoded(column, form, values), []
        except _NotExpressibleError as error:
            raise ValueError(
                f"Column {schema.quoted(at)} {error}. Convert the column before fitting, or "
                "export with inputs='matrix' and pass gpuforest.export.encode(model, X)."
            ) from None
        encoded.append(own)
        calendars += calendar
        described[name] = _FORMS[form]
    graph.model.metadata_props.add(key="columns", value=json.dumps(described))
    columns = [each.apply("Unsqueeze", [1]) for each in encoded + calendars]
    return graph.apply("Concat", *columns, axis=1)


def _form_of(column: Column) -> str:
    """Which of `_FORMS` the column's input has."""
    kinds = column.value_kinds
    if kinds & {"text", "bytes"} and kinds <= {"text", "bytes", "number"}:
        return "text"
    if len(kinds) > 1:
        raise _NotExpressibleError(f"mixes {' and '.join(sorted(kinds))} values")
    if kinds & {"time", "duration"}:
        return min(kinds)
    is_wide = any(type(v) is int and abs(v) > EXACT_IN_FLOAT64 for v in column.categories)
    return "integer" if is_wide or column.origin or column.anchors is not None else "number"


def _encoded(column: Column, form: str, values: Tensor) -> Tensor:
    """float64 (rows)"""
    if form == "text":
        return _text_codes(column, values)
    if form == "number":
        values = (values.cast(np.float32) if column.is_float32 else values).cast(np.float64)
        if not column.categories:
            return values
        return values.apply("IsNaN").where(math.nan, _number_codes(column, values))
    if form == "integer":
        is_missing = values.apply("Equal", _INT64.min)
        return is_missing.where(math.nan, _from_integers(column, values))
    is_missing, seconds, nanoseconds = _read_durations(column, values.cast(np.float64))
    return is_missing.where(math.nan, _from_ticks(column, seconds, nanoseconds))


def _encoded_times(column: Column, text: Tensor) -> list[Tensor]:
    """float64 (rows) for the times themselves, and for each of their calendar features."""
    strays = [each for each in map(as_text, column.strays) if each is not None]
    is_missing, seconds, nanoseconds = _onnx_text.read_times(text, [*MARKERS, *strays])
    encoded = [_from_ticks(column, seconds, nanoseconds)]
    if column.calendar and (zone := column.zone):
        if len(zone.changes):
            seconds += seconds.count_up_to(zone.changes).look_up(zone.offsets)
        else:
            seconds += int(zone.offsets[0])
    encoded += [feature_at(feature, seconds).cast(np.float64) for feature in column.calendar]
    return [is_missing.where(math.nan, each) for each in encoded]


def _read_durations(column: Column, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    is_missing = values.apply("IsNaN")
    values = is_missing.where(0.0, values).apply("Clip", -(2.0**40), 2.0**40)
    seconds = values.apply("Floor")
    # float64 blurs the nanoseconds of a long duration, so keep them only if training had some.
    ticks = [column.origin, column.step if column.anchors is None and not column.categories else 1]
    unit = math.gcd(*ticks, 1000)
    units = ((values - seconds) * (_SECOND / unit)).apply("Round").cast(np.int64)
    return is_missing, seconds.cast(np.int64), units * unit


def _from_ticks(column: Column, seconds: Tensor, nanoseconds: Tensor) -> Tensor:
    """Times stay in two parts where they can, since int64 nanoseconds span only 584 years."""
    if column.categories or column.anchors is not None:
        return _from_integers(column, _clipped(seconds, _MOST_SECONDS) * _SECOND + nanoseconds)
    nanoseconds = nanoseconds - column.origin % _SECOND
    seconds = seconds - column.origin // _SECOND + nanoseconds // _SECOND
    nanoseconds, unit = nanoseconds % _SECOND, min(column.step, _SECOND)
    per_second, per_step = _SECOND // unit, column.step // unit
    units = _clipped(seconds, _INT64.max // per_second - 1) * per_second + nanoseconds // unit
    rest = units % per_step * unit + nanoseconds % unit
    return (units // per_step).cast(np.float64) + rest.cast(np.float64) / float(column.step)


def _from_integers(column: Column, values: Tensor) -> Tensor:
    if column.categories:
        return _number_codes(column, values, np.int64)
    if column.anchors is None:
        (origin,) = _as_int64([column.origin]).tolist()
        values = _between(values, origin - 2**62, origin + 2**62)  # The difference must fit.
        return (values - origin).cast(np.float64)
    anchors = _as_int64(column.anchors.tolist()).astype(object)
    past_middles = (anchors[:-1] + anchors[1:]) // 2 + 1
    return values.count_up_to(past_middles.astype(np.int64)).cast(np.float64)


def _clipped(values: Tensor, most: int) -> Tensor:
    return _between(values, -most, most)


def _between(values: Tensor, low: int, high: int) -> Tensor:
    low, high = max(low, _INT64.min), min(high, _INT64.max)
    return (values < low).where(low, (values > high).where(high, values))


def _as_int64(values: list[Any]) -> Array:
    numbers = [each.nanoseconds if isinstance(each, Ticks) else each for each in values]
    if not all(isinstance(each, int) and _INT64.min < each <= _INT64.max for each in numbers):
        raise _NotExpressibleError("holds values that neither float64 nor int64 can tell apart")
    return np.array(numbers, np.int64)


def _code_of(column: Column, value: Value) -> float:
    """What `encode` gives a value, known or not."""
    code = encode_value(column, value)
    return number_of_unknown(column, value) if math.isnan(code) else code


def _number_codes(column: Column, values: Tensor, dtype: Any = np.float64) -> Tensor:
    """The codes of categories that are numbers or times."""
    known = list(column.categories)
    keys = _as_int64(known) if dtype == np.int64 else np.array(known, np.float64)
    if len(np.unique(keys)) < len(keys):
        raise _NotExpressibleError("holds categories that float64 cannot tell apart")
    unseen = Ticks(known[0].measure, 2**70) if isinstance(known[0], Ticks) else 2**1100
    codes: Any = number_of_unknown(column, unseen)
    if codes % 1 == 0.5:  # A new value falls between the categories on either side of it.
        codes = values.count_up_to(keys).cast(np.float64) - 0.5
    if dtype == np.float64 and not column.is_strict:
        # A decimal names its category in float32 and in float64 alike.
        narrow = as_float32(keys).astype(np.float64)
        counts = Counter(narrow.tolist())
        own = np.flatnonzero([counts[key] == 1 and key % 1 > 0 for key in narrow.tolist()])
        if len(own):
            codes = _matched(values.cast(np.float32).cast(np.float64), narrow[own], own, codes)
    return _matched(values, keys, np.arange(len(keys)), codes)


def _matched(values: Tensor, keys: Array, codes: Array, otherwise: Any) -> Tensor:
    order = np.argsort(keys)
    nearest = values.count_up_to(keys[order]) - 1
    is_match = nearest.look_up(keys[order]).apply("Equal", values)
    otherwise = otherwise if isinstance(otherwise, Tensor) else float(otherwise)
    return is_match.where(nearest.look_up(codes[order].astype(np.float64)), otherwise)


def _text_codes(column: Column, text: Tensor) -> Tensor:
    """Match text as it is, then without outer spaces, and then in any letter case.

    The model's own encoder gives the code of each spelling that goes into the graph's tables.
    """
    spelt = [_spelling(value) for value in column.categories]
    if any(not _onnx_text.is_unicode(each) for each in spelt):
        raise _NotExpressibleError("holds categories that are not valid Unicode text")
    codes: Any = float(number_of_unknown(column, "\U0010ffff new"))
    if codes % 1 == 0.5:  # A new value falls between the categories on either side of it.
        codes = _position_among(column, text)
    if not column.is_strict:
        words = [each.strip() for each in spelt]
        counts = Counter(word.casefold() for word in words)
        # A spelling that fits several categories names one only if it matches that one's case.
        any_case = {word: _code_of(column, word) for word in words if counts[word.casefold()] == 1}
        numbers = [number for number in map(parse, words) if isinstance(number, int | float)]
        others = {*map(str, numbers), *(f"{n}.0" for n in numbers if isinstance(n, int))}
        own_case = {
            word: _code_of(column, word) for word in sorted({*words, *others} - {*any_case})
        }
        stripped = _onnx_text.stripped(text)
        any_case = dict.fromkeys(sorted(MARKERS), math.nan) | any_case
        codes = _onnx_text.look_up_in_any_case(stripped, any_case, codes)
        own_case = {word: code for word, code in own_case.items() if code % 1 == 0}
        codes = _onnx_text.look_up(stripped, own_case, codes)
    return _onnx_text.look_up(text, {each: _code_of(column, each) for each in spelt}, codes)


def _spelling(value: Value) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str(value if isinstance(value, str | int) else float(value))  # type: ignore[arg-type]


def _position_among(column: Column, text: Tensor) -> Tensor:
    texts = [value for value in column.categories if isinstance(value, str)]
    if len(texts) > _MOST_SORTED_TEXTS or max(map(len, texts)) > _onnx_text.LONGEST_COMPARED:
        raise _NotExpressibleError(
            f"is ordered alphabetically, and ONNX can place new text among {_MOST_SORTED_TEXTS:,} "
            f"categories of {_onnx_text.LONGEST_COMPARED} characters at most"
        )
    first, *rest = (_onnx_text.comes_after(text, each).cast(np.float64) for each in texts)
    return first.apply("Sum", *rest) + (len(column.categories) - len(texts) - 0.5)
