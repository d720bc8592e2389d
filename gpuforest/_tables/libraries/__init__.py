"""Each library's columns as `Cells`. A reader is imported when its first column arrives."""

import functools
import importlib
import json
from collections.abc import Callable
from typing import Any

from gpuforest._tables.cells import Cells

PANDAS_EXTENSIONS = ("pandas.period", "pandas.interval")
"""Arrow extension types, which Arrow and Polars store as bare integers and structs."""
_READERS = {"pandas": "pandas", "polars": "polars", "pyarrow": "arrow", "cudf": "cudf"}


def library_of(data: Any) -> str | None:
    """The frame library that `data` belongs to, also through a subclass."""
    return _library_of_type(data.__class__)


@functools.lru_cache(64)
def _library_of_type(kind: type) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in _READERS), None)


@functools.cache
def _reader(library: str | None) -> Callable[[Any], Cells]:
    return importlib.import_module(f"{__name__}.{_READERS.get(library or '', 'numpy')}").read


def read_column(column: Any) -> Cells:
    return _reader(library_of(column))(column)


def pandas_extension_cells(name: str, metadata: str | bytes, stored: list[Any]) -> list[Any]:
    """The periods or intervals for the stored cells of one of `PANDAS_EXTENSIONS`."""
    import pandas as pd

    details = json.loads(metadata)
    if name == "pandas.period":
        periods = {n: pd.Period(ordinal=n, freq=details["freq"]) for n in set(stored) - {None}}
        return list(map(periods.get, stored))
    ends = (pd.Series([cell and cell[end] for cell in stored]) for end in ("left", "right"))
    return list(pd.arrays.IntervalArray.from_arrays(*ends, details["closed"]))
