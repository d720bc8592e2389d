"""Arrow arrays, whole or in chunks."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, types

from gpuforest._tables.cells import Cells, Coded, coded, declared
from gpuforest._tables.libraries import PANDAS_EXTENSIONS, numpy, pandas_extension_cells
from gpuforest._tables.values import unusable


class _Unregistered(pa.ExtensionType):
    """One of pandas' types, which Arrow knows only once pandas has written one in this process."""

    def __init__(self, storage: Any, name: str, metadata: bytes) -> None:
        self._metadata = metadata
        super().__init__(storage, name)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._metadata

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: Any, metadata: bytes) -> "_Unregistered":
        return cls(storage, "pandas.period" if b"freq" in metadata else "pandas.interval", metadata)


def columns_of(table: Any) -> list[Any]:
    """The columns of a table or a record batch, with the types that only its schema names."""
    return list(map(_with_type_of, table.schema, table.columns))


def _with_type_of(field: Any, column: Any) -> Any:
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    if name not in PANDAS_EXTENSIONS or not len(column):
        return column

    def wrapped(array: Any) -> Any:
        if types.is_dictionary(array.type):
            known, is_ordered = wrapped(array.dictionary), array.type.ordered
            return pa.DictionaryArray.from_arrays(array.indices, known, ordered=is_ordered)
        if isinstance(array.type, pa.BaseExtensionType):
            return array
        kind = _Unregistered(array.type, name, metadata[b"ARROW:extension:metadata"])
        return kind.wrap_array(array)

    return pa.chunked_array(list(map(wrapped, getattr(column, "chunks", [column]))))


def as_list(column: Any) -> list[Any]:
    kind, cells = column.type, column.to_pylist()
    if getattr(kind, "extension_name", None) in PANDAS_EXTENSIONS:
        return pandas_extension_cells(kind.extension_name, kind.__arrow_ext_serialize__(), cells)
    return cells


def as_numpy(data: Any) -> Any:
    """An array or a table in NumPy. Arrow's own conversion drops a dictionary's nulls."""
    if hasattr(data, "columns"):
        columns = list(map(as_numpy, columns_of(data)))
        dtypes = {column.dtype for column in columns}
        is_alike = len(dtypes) == 1 or all(dtype.kind in "biuf" for dtype in dtypes)
        return np.stack(columns, axis=1, dtype=None if is_alike else object)
    if types.is_dictionary(data.type):
        chunks = [own.dictionary.take(own.indices) for own in getattr(data, "chunks", [data])]
        data = pa.chunked_array(chunks, data.type.value_type)
    if data.null_count or isinstance(data.type, pa.BaseExtensionType):
        return np.fromiter(as_list(data), object)
    return np.asarray(data)


def read(column: Any) -> Cells:
    kind = column.type
    if types.is_large_string(kind) or types.is_string(kind):  # The commonest case comes first.
        return _read_by_hashing(column)
    if types.is_run_end_encoded(kind):
        return read(compute.run_end_decode(column))
    if types.is_nested(kind):
        raise unusable(kind)
    if types.is_dictionary(kind):
        return _read_dictionary(column)
    if types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return numpy.read(as_list(column))
    if types.is_time(kind):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if types.is_timestamp(kind):
        return numpy.read_times(column.to_numpy(zero_copy_only=False), kind.tz)
    if types.is_temporal(kind) or types.is_floating(kind):
        return numpy.read(column.to_numpy(zero_copy_only=False))
    if types.is_integer(kind) or types.is_boolean(kind):
        values = column.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return numpy.with_missing(values, column.is_null().to_numpy(zero_copy_only=False))
    if types.is_decimal(kind) and kind.bit_width < 128:  # Arrow cannot hash the narrow ones.
        column = column.cast(pa.decimal128(kind.precision, kind.scale))
    return _read_by_hashing(column)


def _read_by_hashing(column: Any) -> Coded:
    column = column.dictionary_encode()
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    indices = column.indices.fill_null(-1) if column.null_count else column.indices
    return coded(indices.to_numpy(), column.dictionary.to_pylist())


def _read_dictionary(column: Any) -> Coded:
    """Arrow cannot merge dictionaries that hold nulls, so they are put end to end."""
    dictionaries: list[Any] = []
    codes, start = [], 0
    for chunk in getattr(column, "chunks", [column]):
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        own = chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        codes.append(np.where(own < 0, -1, own + start) if start else own)
    known, is_ordered = pa.chunked_array(dictionaries), column.type.ordered
    return declared(np.concat(codes), len(known), lambda at: as_list(known.take(at)), is_ordered)
