"""Polars series. Nothing here needs pyarrow."""

from typing import Any

import polars as pl

from gpuforest._arrays import Array
from gpuforest._tables.cells import Cells, coded
from gpuforest._tables.libraries import numpy
from gpuforest._tables.values import unusable


def read(column: Any) -> Cells:
    dtype = column.dtype
    if dtype.is_nested():
        raise unusable(dtype)
    if dtype == pl.Enum:
        return coded(_codes(column), dtype.categories.to_list(), ordered=True)
    if dtype in (pl.String, pl.Categorical):
        text = column.cast(pl.String)
        levels = text.drop_nulls().unique()
        return coded(_codes(text.cast(pl.Enum(levels))), levels.to_list())
    if dtype in (pl.Object, pl.Null):
        return numpy.read(column.to_list())
    if dtype == pl.Time:
        column = column.to_physical().cast(pl.Duration("ns"))
    if dtype.is_temporal() or dtype.is_float():
        return numpy.read(column.to_numpy())
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        missing = column.is_null().to_numpy()
        return numpy.with_missing(column.fill_null(strategy="zero").to_numpy(), missing)
    levels = column.drop_nulls().unique().sort()
    return coded(_codes(column.rank("dense") - 1), levels.to_list())


def _codes(column: Any) -> Array:
    return column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
