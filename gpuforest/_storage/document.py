"""An estimator's state as JSON and tensors, and back.

`None`, booleans, integers, finite floats, text and lists are themselves. Any other value is an
object of one key, which names its kind.
"""

import math
import re
import typing
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from gpuforest._analysis.intervals import Calibration
from gpuforest._analysis.isolation import Pool
from gpuforest._arrays import Array
from gpuforest._estimators.ensemble import Round
from gpuforest._estimators.forest import Rows
from gpuforest._kernels.contract import SplitParameters
from gpuforest._model.forest import Forest
from gpuforest._model.members import Members
from gpuforest._model.schema import Schema
from gpuforest._storage.packing import pack, require, unpack
from gpuforest._storage.scalars import KINDS
from gpuforest._storage.trees import pack_forest, unpack_forest
from gpuforest._tables.rounding import Rounded
from gpuforest._training.recipe import Groups, Recipe, Sampling, StoppingParameters

# The names are part of the format. A field that is added to a record needs a default.
RECORDS: dict[str, Any] = {
    "round": Round,
    "recipe": Recipe,
    "sampling": Sampling,
    "groups": Groups,
    "search": SplitParameters,
    "limits": StoppingParameters,
    "rows": Rows,
    "pool": Pool,
    "members": Members,
    "calibration": Calibration,
    "rounded": Rounded,
}
_RECORD_NAMES = {kind: name for name, kind in RECORDS.items()}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PLAIN = {type(None), bool, int, str}
_PACKED = ("bool", "int32", "int64", "float64")
_RAW_DTYPE = re.compile(r"[<>|][biufSUmM][1-9]\d*(\[\w+\])?")
_LAST_CHARACTER = 0x10FFFF
_SPARE_ITEMS = 2**16


class Writer:
    """Turns values into JSON, and gathers the tensors that it refers to."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return list(map(self.write, value))
        name, content = self._described(value)
        return {name: content}

    def _described(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind in _RECORD_NAMES:
            return _RECORD_NAMES[kind], {n: self.write(v) for n, v in value._asdict().items()}
        if kind is Forest:
            return "forest", self._with_tensors(pack_forest(value))
        if kind is Schema:
            state = value.__getstate__()
            # A bit for each column keeps a small file from claiming billions of them.
            return "schema", self.write(state | {"n_columns": np.ones(state["n_columns"], bool)})
        if isinstance(value, np.generic):
            return "scalar", self._array(np.asarray(value))
        if kind is np.ndarray:
            return "array", self._array(value)
        if kind in _COLLECTIONS.values():
            return kind.__name__, self.write(list(value))
        for name, scalar in KINDS.items():
            if scalar.holds(value):
                return name, self.write(scalar.parts(value))
        if isinstance(value, Mapping):
            return "dict", self.write(list(map(list, value.items())))
        raise TypeError(f"a {kind.__name__}")

    def _array(self, array: Array) -> dict[str, Any]:
        dtype, flat = array.dtype, np.ascontiguousarray(array).reshape(-1)
        if dtype.kind in "OT":
            name, content = dtype.kind, {"items": self.write(flat.tolist())}
        elif dtype.name in _PACKED and dtype.isnative:
            name, content = dtype.name, {"packed": self._with_tensors(pack(flat))}
        elif _RAW_DTYPE.fullmatch(dtype.str):
            name, content = dtype.str, {"bytes": self._with_tensors(flat.view(np.uint8))}
        else:
            raise TypeError(f"an array of {dtype}")
        return {"dtype": name, "shape": list(array.shape)} | content

    def _with_tensors(self, packed: Any) -> Any:
        if isinstance(packed, np.ndarray):
            name = str(len(self.tensors))
            self.tensors[name] = packed
            return {"tensor": name}
        if isinstance(packed, dict):
            return {name: self._with_tensors(part) for name, part in packed.items()}
        return packed


class Reader:
    """The reverse of `Writer`."""

    def __init__(self, tensors: dict[str, Array], n_document_bytes: int) -> None:
        self.tensors = tensors
        self._spare_items = _SPARE_ITEMS + n_document_bytes

    def read(self, node: Any, is_inspected: bool = True) -> Any:
        """A value that `is_inspected` by `load` may not stand for much more than the file holds."""
        value = self._value(node, is_inspected)
        if is_inspected and type(node) is dict:
            self._spare_items -= _implied_items(value)
            require(self._spare_items >= 0, "a value is larger than the file could need")
        return value

    def _value(self, node: Any, is_inspected: bool) -> Any:
        if type(node) is list:
            is_plain = _PLAIN.issuperset(map(type, node))  # Levels may number millions.
            return node if is_plain else [self.read(item, is_inspected) for item in node]
        if type(node) is not dict:
            return node
        ((name, content),) = node.items()
        if name in RECORDS:
            return _record(RECORDS[name], {n: self.read(v) for n, v in content.items()})
        match name:
            case "forest":
                return unpack_forest(self._with_tensors(content))
            case "array":
                return self._array(content, is_inspected)
            case "scalar":
                return self._array(content, is_inspected)[()]
            case "schema":
                parts, schema = self.read(content), object.__new__(Schema)
                schema.__setstate__(parts | {"n_columns": parts["n_columns"].size})
                return schema
            case "dict":
                return dict(map(_listed, _listed(self.read(content, is_inspected))))
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](_listed(self.read(content, is_inspected)))
        require(name in KINDS, f"a value is of the unknown kind {name!r}")
        return KINDS[name].build(*_listed(self.read(content)))

    def _array(self, node: dict[str, Any], is_inspected: bool) -> Array:
        dtype = node["dtype"]
        if dtype in ("O", "T"):
            items = self.read(node["items"], is_inspected or dtype == "T")
            flat = np.fromiter(_listed(items), object).astype(dtype)
        elif dtype in _PACKED:
            flat = unpack(self._with_tensors(node["packed"]), dtype)
        else:
            require(_RAW_DTYPE.fullmatch(dtype), "an array has an unknown type")
            flat = self._with_tensors(node["bytes"]).view(dtype)
            if flat.dtype.kind == "U":
                points = flat.view(f"{flat.dtype.str[0]}u4")
                require(points.max(initial=0) <= _LAST_CHARACTER, "text is not Unicode")
        return flat.reshape(node["shape"])

    def _with_tensors(self, node: Any) -> Any:
        if type(node) is not dict:
            return node
        if "tensor" in node:
            return self.tensors.pop(node["tensor"])  # Each is used once, and then let go.
        return {name: self._with_tensors(part) for name, part in node.items()}


def _listed(parts: Any) -> list[Any]:
    require(type(parts) is list, "a value has no parts")
    return parts


def _implied_items(value: Any) -> int:
    """The size that a value takes once it is used, where the file has no bytes for that."""
    if type(value) is range:
        return max(0, (value.stop - value.start) // value.step)
    if type(value) is Decimal:
        return abs(value.adjusted())
    if type(value) is np.ndarray and not value.size:
        return value.itemsize * math.prod(max(length, 1) for length in value.shape)
    return 0


@cache
def _field_types(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind).items()
    return {
        name: typing.get_origin(hint) if typing.get_origin(hint) in (tuple, dict) else hint
        for name, hint in hints
        if Any not in (hint, *typing.get_args(hint))
    }


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    record = kind(**fields)
    for name, wanted in _field_types(kind).items():
        require(isinstance(getattr(record, name), wanted), f"{name} has the wrong type")
    return record
