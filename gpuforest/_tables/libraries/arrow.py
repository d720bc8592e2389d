"""Arrow arrays, whole or in chunks."""

from typing import Any

import pyarrow as pa
from pyarrow import compute, types

from gpuforest._tables.cells import Cells, coded
from gpuforest._tables.libraries import numpy
from gpuforest._tables.values import unusable


def read(column: Any) -> Cells:
    kind = column.type
    if types.is_run_end_encoded(kind):
        return read(compute.run_end_decode(column))
    if types.is_nested(kind):
        raise unusable(kind)
    if types.is_dictionary(kind):
        return _read_dictionary(column, kind.ordered)
    if types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return numpy.read(column.to_pylist())
    if types.is_time(kind):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if types.is_temporal(kind) or types.is_floating(kind):
        return numpy.read(column.to_numpy(zero_copy_only=False))
    if types.is_integer(kind) or types.is_boolean(kind):
        values = column.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return numpy.with_missing(values, column.is_null().to_numpy(zero_copy_only=False))
    if types.is_decimal(kind) and kind.bit_width < 128:  # Arrow cannot hash the narrow ones.
        column = column.cast(pa.decimal128(kind.precision, kind.scale))
    return _read_dictionary(column.dictionary_encode(), None)


def _read_dictionary(column: Any, ordered: bool | None) -> Cells:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()  # This also merges the chunks' dictionaries.
    codes = column.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return coded(codes, column.dictionary.to_pylist(), ordered)
