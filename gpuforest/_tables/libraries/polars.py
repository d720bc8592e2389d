"""Polars series. Nothing here needs pyarrow."""

from typing import Any

import polars as pl

from gpuforest._arrays import Array
from gpuforest._tables.cells import Cells, coded, declared
from gpuforest._tables.libraries import PANDAS_EXTENSIONS, numpy, pandas_extension_cells
from gpuforest._tables.values import unusable


def read(column: Any) -> Cells:
    column = column.alias("cells")  # Polars takes a name such as ^x$ for a pattern.
    dtype = column.dtype
    if hasattr(dtype, "ext_name"):
        if dtype.ext_name() not in PANDAS_EXTENSIONS:
            return read(column.ext.storage())
        stored = column.to_list()
        return numpy.read(pandas_extension_cells(dtype.ext_name(), dtype.ext_metadata(), stored))
    if dtype.is_nested():
        raise unusable(dtype)
    if dtype == pl.Enum:
        order = dtype.categories
        return declared(_codes(column), len(order), lambda at: order.gather(at).to_list(), True)
    if dtype in (pl.String, pl.Categorical):
        text = column.cast(pl.String)
        distinct = text.drop_nulls().unique()
        cells = coded(_codes(text.cast(pl.Enum(distinct))), distinct.to_list())
        return cells._replace(is_declared=dtype == pl.Categorical)
    if dtype in (pl.Object, pl.Null):
        return numpy.read(column.to_list())
    if dtype == pl.Time:
        column = column.to_physical().cast(pl.Duration("ns"))
    if dtype == pl.Datetime:
        return numpy.read_times(column.to_numpy(), dtype.time_zone)
    if dtype.is_temporal() or dtype.is_float():
        return numpy.read(column.to_numpy())
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        missing = column.is_null().to_numpy()
        return numpy.with_missing(column.fill_null(strategy="zero").to_numpy(), missing)
    distinct = column.drop_nulls().unique().sort()
    return coded(_codes(column.rank("dense") - 1), distinct.to_list())


def _codes(column: Any) -> Array:
    return column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
