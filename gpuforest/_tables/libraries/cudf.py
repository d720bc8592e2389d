"""cuDF series. The rows stay on the GPU; only distinct values come to the host."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.schema import Measure
from gpuforest._tables.cells import Cells, Numbers, coded, declared
from gpuforest._tables.values import NANOSECONDS, unusable


def read(column: Any) -> Cells:
    dtype = column.dtype
    if dtype.name in ("list", "struct"):
        raise unusable(dtype)
    if dtype.name == "category":
        codes = column.cat.codes.astype("int64").fillna(-1).to_cupy()
        known, is_ordered = column.cat.categories.to_arrow(), bool(column.cat.ordered)
        return declared(codes, len(known), lambda at: known.take(at).to_pylist(), is_ordered)
    kind = getattr(dtype, "kind", "O")
    if kind == "f":
        return Numbers(column.to_cupy(dtype=f"float{8 * dtype.itemsize}", na_value=np.nan))
    if kind in "biu":
        return Numbers(*_integers(column, "uint64" if kind == "u" else "int64"))
    if kind in "mM":
        if (zone := getattr(dtype, "tz", None)) is not None:
            column = column.dt.tz_convert(None)
        unit, _ = np.datetime_data(getattr(column.dtype, "numpy_dtype", column.dtype))
        measure: Measure = "time" if kind == "M" else "duration"
        return Numbers(*_integers(column, "int64"), measure, NANOSECONDS[unit], zone)
    codes, distinct = column.factorize()
    return coded(codes, distinct.to_arrow().to_pylist())


def _integers(column: Any, dtype: str) -> tuple[Array, Array]:
    return column.astype(dtype).fillna(0).to_cupy(), column.isna().to_cupy()
