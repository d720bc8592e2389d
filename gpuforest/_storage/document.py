"""An estimator's record as JSON and tensors, and back.

`None`, booleans, integers, finite floats, text and lists are themselves. Any other value is an
object of one key, which names its kind.
"""

import math
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._estimators import parameters
from gpuforest._estimators.pickle_paths import ESTIMATORS
from gpuforest._estimators.stored import GROUPS
from gpuforest._model import version_1
from gpuforest._storage import checks
from gpuforest._storage.packing import pack, require, unpack
from gpuforest._storage.scalars import KINDS
from gpuforest._storage.trees import pack_forest, unpack_forest
from gpuforest._tables.matching import by_column_name, for_each_column

_LIST_PARAMETERS = ("categorical_features", "monotonic_cst", "default_quantiles")
_ADVICE = {
    "oob_score": "Call set_params(oob_score=True) first, which keeps oob_score_ as it is",
    "random_state": "Call set_params(random_state=None) first, which keeps the trees' seeds",
    "forests": "Fit on cells that are plain numbers, text or times",
    "classes_": "Fit on labels that are numbers, text or times",
}
_OLD_TUPLES = "round recipe sampling search limits rows pool members calibration"
_FIELDS = {"fields", *_OLD_TUPLES.split()}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PLAIN = {type(None), bool, int, str}
_PACKED = ("bool", "int32", "int64", "float64")
_RAW_DTYPE = re.compile(r"[<>|][biufSUmM][1-9]\d*(\[\w+\])?")
_LAST_CHARACTER = 0x10FFFF
_SPARE_ITEMS = 2**16


def _is_forest(key: str, part: Any) -> bool:
    return key in ("forest", "boosted_forest") and part is not None


class Writer:
    """Turns values into JSON, and gathers the tensors that it refers to."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}

    def write_estimator(self, model: Any) -> dict[str, Any]:
        parameters.check(model)
        record = model._to_record()
        checks.check_names(type(model), record)
        document = record | {"requests": self.write(record["requests"])}
        for group in GROUPS:
            document[group] = {n: self._write_named(n, v, model) for n, v in record[group].items()}
        document["parts"] = {
            key: self._with_tensors(pack_forest(part))
            if _is_forest(key, part)
            else self._write_named(key, part, model)
            for key, part in record["parts"].items()
        }
        # A file that would not load must not replace one that does.
        checks.check_parts(model, record["parts"])
        return document

    def _write_named(self, name: str, value: Any, model: Any) -> Any:
        try:
            return self.write(_as_plain(name, value, model) if name in _LIST_PARAMETERS else value)
        except TypeError as error:
            advice = _ADVICE.get(name, "Change or delete it first")
            raise ValueError(
                f"{name} cannot be saved: it holds {error}, which only code could restore, and a "
                f"saved file runs none. {advice}, or use pickle."
            ) from None

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return list(map(self.write, value))
        if kind in ESTIMATORS.values():
            return {"estimator": self.write_estimator(value)}
        if kind is dict and all(type(key) is str for key in value):
            return {"fields": {key: self.write(field) for key, field in value.items()}}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value))}
        if kind is np.ndarray:
            return {"array": self._array(value)}
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self.write(list(value))}
        for name, scalar in KINDS.items():
            if scalar.matches(value):
                return {name: self.write(scalar.parts(value))}
        if isinstance(value, Mapping):
            return {"dict": self.write(list(map(list, value.items())))}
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


def _as_plain(name: str, setting: Any, model: Any) -> Any:
    """Another library's list, such as a frame's columns, means the same as a list of its items."""
    names = model._schema.names if hasattr(model, "_schema") else None
    if names and (named := by_column_name(setting, names)) is not setting:
        if setting.dtype.kind == "b":
            return for_each_column("The mask", named, names, False)
        if name == "monotonic_cst":
            return named
    is_plain = isinstance(setting, str | tuple | set | frozenset | range | Mapping | np.ndarray)
    return list(to_host(setting)) if isinstance(setting, Collection) and not is_plain else setting


class Reader:
    """The reverse of `Writer`."""

    def __init__(self, tensors: dict[str, Array], n_document_bytes: int) -> None:
        self.tensors = tensors
        self._spare_items = _SPARE_ITEMS + n_document_bytes

    def read_estimator(self, document: dict[str, Any]) -> Any:
        require(document["estimator"] in ESTIMATORS, "the estimator is unknown")
        model = ESTIMATORS[document["estimator"]]()
        if is_old := "state" in document:
            record = model._migrated(self._read_version_1(document["state"], model))
        else:
            record = document | {"requests": self.read(document["requests"])}
            for group in GROUPS:
                record[group] = self._read_attributes(document[group], model)
            record["parts"] = {
                key: unpack_forest(self._with_tensors(part))
                if _is_forest(key, part)
                else self.read(part)
                for key, part in document["parts"].items()
            }
        checks.check_names(type(model), record, is_old)
        model._restore(record)
        parameters.check(model)
        checks.check_parts(model, record["parts"])
        return model

    def _read_attributes(self, nodes: dict[str, Any], model: Any) -> dict[str, Any]:
        """`model` is still new, so its only attributes are its parameters."""
        return {n: self.read(v, n in vars(model) or n.startswith("_")) for n, v in nodes.items()}

    def _read_version_1(self, nodes: dict[str, Any], model: Any) -> dict[str, Any]:
        """The attributes as 0.1.0 pickled them, but with dicts for its classes."""
        forest = self._with_tensors(nodes.pop("_forest")["forest"])
        schema = self.read(nodes.pop("_schema")["schema"])
        return self._read_attributes(nodes, model) | {
            "_forest": unpack_forest(forest | {"arrays": version_1.renamed(forest["arrays"])}),
            "_schema": schema | {"n_columns": schema["n_columns"].size},
        }

    def read(self, node: Any, is_inspected: bool = True) -> Any:
        """A value that `load` inspects must not expand to much more than the file's size."""
        value = self._value(node, is_inspected)
        if is_inspected and type(node) is dict:
            self._spare_items -= _implied_items(value)
            require(self._spare_items >= 0, "a value is larger than the file could need")
        return value

    def _value(self, node: Any, is_inspected: bool) -> Any:
        if type(node) is list:
            is_plain = _PLAIN.issuperset(map(type, node))  # Categories may number millions.
            return node if is_plain else [self.read(item, is_inspected) for item in node]
        if type(node) is not dict:
            return node
        ((name, content),) = node.items()
        if name in _FIELDS:
            return {key: self.read(field, is_inspected) for key, field in content.items()}
        match name:
            case "estimator":
                return self.read_estimator(content)
            case "array":
                return self._array(content, is_inspected)
            case "scalar":
                return self._array(content, is_inspected)[()]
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
            return self.tensors.pop(node["tensor"])  # Each is used once, and then freed.
        return {name: self._with_tensors(part) for name, part in node.items()}


def _listed(parts: Any) -> list[Any]:
    require(type(parts) is list, "a value has no parts")
    return parts


def _implied_items(value: Any) -> int:
    """The size that a value expands to when it is used, if the file holds no bytes for that."""
    if type(value) is range:
        return max(0, (value.stop - value.start) // value.step)
    if type(value) is Decimal:
        return abs(value.adjusted())
    if type(value) is np.ndarray and not value.size:
        return value.itemsize * math.prod(max(length, 1) for length in value.shape)
    return 0
