"""Copying a table with some of its cells replaced, in the table's own library and types.

A column's new cells are put below it, and its rows are then taken from the whole. The other cells
therefore never pass through another type.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import adopted, backend_of, to_host
from gpuforest._tables.cells import Numbers
from gpuforest._tables.decoding import in_machine_type
from gpuforest._tables.libraries import library_of, read_column
from gpuforest._tables.libraries.numpy import from_lists
from gpuforest._tables.opening import is_one_record, keys_of, with_listed_columns


class Editable(NamedTuple):
    column: Callable[[int], Any]
    """The column at a position. It is in host memory."""
    copy_with: Callable[[dict[int, Any]], Any]
    """A new table, with other columns at these positions."""


def open_editable(X: Any) -> Editable:
    """`X` is a dense table that `open_table` accepts. A list of rows is copied as an array."""
    if isinstance(X, Mapping):
        if is_one_record(X):
            rows = _editable_records([X])
            return rows._replace(copy_with=lambda new: rows.copy_with(new)[0])
        return _editable_columns(X)
    if isinstance(X, list | tuple) and isinstance(X[0], Mapping):
        return _editable_records(X)
    if hasattr(type(X), "columns"):
        return _editable_frame(X)
    X = adopted(X)
    array, backend = X if isinstance(X, np.ndarray) else from_lists(to_host(X)), backend_of(X)
    return Editable(
        lambda at: array[array.dtype.names[at]] if array.dtype.names else _unwrapped(array)[:, at],
        lambda new: backend.put(_array_with(_unwrapped(array), new)),
    )


def _unwrapped(array: Array) -> Array:
    return np.asarray(array) if isinstance(array, np.matrix) else array


def _array_with(array: Array, new: dict[int, Array]) -> Array:
    """The type widens only for longer text, or for cells that numbers cannot hold."""
    names = array.dtype.names
    if names:
        fields = [(name, new.get(at, array[name]).dtype) for at, name in enumerate(names)]
        result = array.astype(fields)
    else:
        result = array.astype(np.result_type(array, *{own.dtype for own in new.values()}))
    for at, column in new.items():
        result[names[at] if names else np.s_[:, at]] = column
    return result


def _editable_records(rows: Any) -> Editable:
    keys = keys_of(rows)
    return Editable(
        lambda at: [row.get(keys[at]) for row in rows],
        lambda new: [
            {**row, **{keys[at]: cells[number] for at, cells in new.items()}}
            for number, row in enumerate(rows)
        ],
    )


def _editable_columns(X: Mapping[Any, Any]) -> Editable:
    keys, columns = list(X), list(with_listed_columns(X).values())

    def copy_with(new: dict[int, Any]) -> dict[Any, Any]:
        if isinstance(X[keys[0]], Mapping):
            labels = keys_of(X.values())
            new = {at: dict(zip(labels, cells, strict=True)) for at, cells in new.items()}
        return {**X, **{keys[at]: column for at, column in new.items()}}

    return Editable(lambda at: to_host(columns[at]), copy_with)


def _editable_frame(X: Any) -> Editable:
    def pandas_with(new: dict[int, Any]) -> Any:
        result = X.copy()
        for at, column in new.items():
            result.isetitem(at, column)
        return result

    def arrow_with(new: dict[int, Any]) -> Any:
        result = X
        for at, column in new.items():
            result = result.set_column(at, X.field(at).with_type(column.type), column)
        return result

    def cudf_with(new: dict[int, Any]) -> Any:
        result = X.copy()
        for at, column in new.items():
            result[X.columns[at]] = type(X[X.columns[at]])(column, index=X.index)
        return result

    match library_of(X):
        case "pandas":
            return Editable(lambda at: X.iloc[:, at], pandas_with)
        case "polars":
            return Editable(X.to_series, lambda new: X.with_columns(*new.values()))
        case "pyarrow":
            return Editable(X.column, arrow_with)
        case "cudf":
            return Editable(lambda at: X[X.columns[at]].to_arrow(), cudf_with)
    raise TypeError(
        f"A {type(X).__name__} cannot be filled. Convert it to pandas, Polars or Arrow."
    )


def in_order(X: Any, positions: Sequence[int]) -> Any:
    """Only the columns at these positions. A table whose columns have no names is in order."""
    if isinstance(positions, range):
        return X
    if isinstance(X, np.ndarray):
        return X[[(X.dtype.names or ())[at] for at in positions]]
    if library_of(X) == "pyarrow":
        return X.select(positions)
    if library_of(X):
        return getattr(X, "iloc", X)[:, positions]
    rows = X if isinstance(X, list) else [X]
    keys = keys_of(rows)
    chosen = [{keys[at]: row.get(keys[at]) for at in positions} for row in rows]
    return chosen if isinstance(X, list) else chosen[0]


def cells_at(column: Any, rows: Array) -> list[Any]:
    """Some of a column's cells, as its library gives them."""
    match library_of(column):
        case "pandas":
            return column.take(rows).tolist()
        case "pyarrow":
            return [column[row].as_py() for row in rows.tolist()]
    return [column[row] for row in rows.tolist()]


def with_cells(column: Any, rows: Array, cells: list[Any], chosen: Array) -> Any:
    """A copy of a column, in which `rows[i]` holds `cells[chosen[i]]`.

    The type changes only if it cannot hold the cells, as with text for a blank column of floats.
    """
    order = np.arange(len(column))
    order[rows] = len(column) + chosen
    if isinstance(column, list | tuple):
        joined = [*column, *cells]
        return [joined[at] for at in order.tolist()]
    return _WRITERS[library_of(column)](column, cells, order)


def _converted(column: Any, cells: list[Any]) -> list[Any] | None:
    """The cells for a column that holds no Python objects. See `in_machine_type`."""
    known = read_column(column)
    return in_machine_type(cells, known) if isinstance(known, Numbers) else cells


def _write_numpy(column: Any, cells: list[Any], order: Array) -> Array:
    column = np.asanyarray(column)
    if column.dtype.kind in "SUT":
        new = np.fromiter(cells, object).astype(column.dtype.kind)
    elif column.dtype != object and (own := _converted(np.asarray(column), cells)) is not None:
        new = np.array(own, column.dtype)
    else:
        column, new = column.astype(object), np.fromiter(cells, object)
    join: Any = np.ma.concatenate if np.ma.isMaskedArray(column) else np.concatenate
    return join([column, new])[order]


def _write_pandas(column: Any, cells: list[Any], order: Array) -> Any:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        array = _write_arrow(column.array.__arrow_array__(), cells, order)
        return pd.Series(pd.arrays.ArrowExtensionArray(array), column.index, name=column.name)
    if isinstance(dtype, pd.CategoricalDtype):
        absent = [cell for cell in dict.fromkeys(cells) if cell not in dtype.categories]
        column = column.cat.add_categories(absent) if absent else column
        new = pd.Series(cells, dtype=column.dtype)
    elif dtype == np.dtype(object) or (own := _converted(column, cells)) is None:
        column, new = column.astype(object), pd.Series(cells, dtype=object)
    elif isinstance(dtype, pd.DatetimeTZDtype):
        new = pd.Series(pd.to_datetime(own, utc=True)).astype(dtype)
    else:
        new = pd.Series(own, dtype=dtype)
    result = pd.concat([column, new], ignore_index=True).take(order)
    result = result.set_axis(column.index).rename(column.name)
    return result if result.dtype == dtype else result.infer_objects()


def _write_polars(column: Any, cells: list[Any], order: Array) -> Any:
    import polars as pl

    name, dtype = column.name, column.dtype
    column = column.alias("cells")  # Polars takes a name such as ^x$ for a pattern.
    if dtype == pl.Object:
        new = pl.Series(cells, dtype=dtype)
    elif dtype == pl.Null or (own := _converted(column, cells)) is None:
        new = pl.Series(cells)
    elif dtype in (pl.Enum, pl.Categorical):
        new = pl.Series(cells).cast(pl.String)
        if dtype == pl.Enum:
            dtype = pl.Enum(list(dict.fromkeys([*dtype.categories, *new])))
        new = new.cast(dtype)
    elif dtype == pl.Time:
        new = pl.Series(own).cast(pl.Duration("ns")).to_physical().cast(dtype)
    else:
        new = pl.Series(own, dtype=dtype if dtype.is_integer() else None).cast(dtype)
    return pl.concat([column.cast(new.dtype), new]).gather(order).alias(name)


def _write_arrow(column: Any, cells: list[Any], order: Array) -> Any:
    import pyarrow as pa
    from pyarrow import compute

    kind, whole = column.type, pa.chunked_array(getattr(column, "chunks", [column]))
    if wide := {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind):
        return _write_arrow(whole.cast(wide), cells, order).cast(kind)  # Arrow cannot take views.
    if pa.types.is_dictionary(kind):
        own = whole.unify_dictionaries().combine_chunks()
        known = pa.concat_arrays([own.dictionary, pa.array(cells).cast(kind.value_type)])
        distinct = known.unique()  # This keeps the order, with any new categories at its end.
        codes = np.asarray(compute.index_in(known, distinct))
        rows = np.asarray(own.indices.cast(pa.int64()).fill_null(-1))
        rows = np.concatenate([rows, np.arange(len(own.dictionary), len(known))])[order]
        indices = pa.array(codes[rows], kind.index_type, mask=rows < 0)
        return pa.DictionaryArray.from_arrays(indices, distinct, ordered=kind.ordered)
    if pa.types.is_null(kind) or (own := _converted(column, cells)) is None:
        new = pa.array(cells)
    elif pa.types.is_time(kind):
        new = pa.array(own, pa.duration("ns")).cast(pa.int64()).cast(pa.time64("ns")).cast(kind)
    else:
        new = pa.array(own, kind if pa.types.is_integer(kind) else None).cast(kind)
    return pa.concat_arrays([*whole.cast(new.type).chunks, new]).take(order)


_WRITERS = {
    None: _write_numpy,
    "pandas": _write_pandas,
    "polars": _write_polars,
    "pyarrow": _write_arrow,
}
