"""Each library's columns as `Cells`, by that library's own fast calls.

A file here is imported only when a column of its library arrives.
"""

import importlib
from typing import Any

from gpuforest._tables.cells import Cells

_READERS = {"pandas": "pandas", "polars": "polars", "pyarrow": "arrow", "cudf": "cudf"}


def library_of(data: Any) -> str | None:
    """The frame library that `data` belongs to, also through a subclass."""
    packages = (base.__module__.partition(".")[0] for base in type(data).__mro__)
    return next((package for package in packages if package in _READERS), None)


def read_column(column: Any) -> Cells:
    reader = _READERS.get(library_of(column) or "", "numpy")
    return importlib.import_module(f"{__name__}.{reader}").read(column)
