"""Opening any kind of table as a `Table`, which reads each column on demand."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, adopted, backend_of, on_gpu, working_backend
from gpuforest._model.schema import Name
from gpuforest._rules.packing import MAX_ROWS
from gpuforest._tables.cells import Cells, Numbers
from gpuforest._tables.libraries import library_of, read_column
from gpuforest._tables.libraries.numpy import from_lists
from gpuforest._tables.matrices import canonical_sparse, is_machine_numbers

_MAX_COLUMNS = 2**28  # Random draws number eight permutations of the columns in 32 bits.


class Table(NamedTuple):
    n_rows: int
    n_columns: int
    read: Callable[[int], Cells]
    names: tuple[Name, ...] | None = None
    """The column names, which may repeat."""
    matrix: Array | None = None
    """The whole table, where it is one dense or sparse matrix of machine numbers."""
    backend: Backend = HOST
    """The backend that holds the cells."""
    input_backend: Backend = HOST
    """The backend of the caller's input, to which results return."""


def open_table(X: Any) -> Table:
    table = _open(X)
    check_size(table.n_rows, table.n_columns)
    return table


def check_size(n_rows: int, n_columns: int) -> None:
    shape = n_rows, n_columns
    if 0 in shape:
        what = "sample" if n_rows == 0 else "feature"
        raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and the limit is {MAX_ROWS:,}.")
    if n_columns > _MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {_MAX_COLUMNS:,}.")


def _open(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return _open_numpy(X)
    if type(X).__module__.startswith("cupyx.scipy.sparse"):
        X = X.get()
    if scipy.sparse.issparse(X):  # One of its formats is also a dict.
        return _open_sparse(X)
    if isinstance(X, Mapping):
        return _open_mapping(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _open_records(X)
    if hasattr(type(X), "columns"):
        return _open_frame(X)
    X = adopted(X)
    input_backend = backend_of(X)
    if input_backend is HOST:
        return _open_numpy(from_lists(X))
    return _open_other_array(X, input_backend)


def _open_numpy(X: Array) -> Table:
    if X.dtype.names and X.ndim == 1:
        return _open_columns(X.dtype.names, [X[name] for name in X.dtype.names])
    check_axes(X.shape)
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind == "f":
        X = X.filled(np.nan)
    if not isinstance(X, np.ma.MaskedArray):
        X = np.asarray(X)
    matrix = X if type(X) is np.ndarray and is_machine_numbers(X.dtype) else None
    return Table(X.shape[0], X.shape[1], lambda at: read_column(X[:, at]), None, matrix)


def _open_sparse(X: Any) -> Table:
    check_axes(X.shape)
    X = canonical_sparse(X)
    return Table(X.shape[0], X.shape[1], lambda at: Numbers(X[:, [at]].toarray()[:, 0]), None, X)


def _open_other_array(X: Array, input_backend: Backend) -> Table:
    check_axes(tuple(X.shape))
    backend = working_backend(input_backend)
    with backend.made_current():
        X = backend.put(X)
        if backend is HOST:
            return _open_numpy(X)._replace(input_backend=input_backend)
        xp = backend.xp
        if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
            raise ValueError(f"X must hold real numbers, but its dtype is {X.dtype}.")
        if xp.isdtype(X.dtype, "real floating") and X.dtype != xp.float64:
            X = xp.astype(X, xp.float32, copy=False)
    n_rows, n_columns = X.shape
    return Table(n_rows, n_columns, lambda at: Numbers(X[:, at]), None, X, backend, input_backend)


def _open_frame(X: Any) -> Table:
    if library_of(X) == "pandas":
        return _open_pandas(X)
    if library_of(X) == "pyarrow":  # narwhals takes tables, but not record batches.
        from gpuforest._tables.libraries.arrow import columns_of

        return _open_columns(X.column_names, columns_of(X))
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(X)
    if not isinstance(frame, narwhals.DataFrame):
        raise TypeError(
            f"X is a lazy {type(X).__name__}. Collect or compute it first. gpuforest.dask takes "
            "a Dask frame as it is."
        )
    if library_of(frame.to_native()) is None:
        return _open_pandas(frame.to_pandas())
    if frame.implementation.is_polars():  # Selecting by name would take ^x$ for a pattern.
        return _open_columns(frame.columns, frame.to_native().get_columns())
    table = _open_columns(frame.columns, [column.to_native() for column in frame.iter_columns()])
    return table._replace(backend=on_gpu(None)) if frame.implementation.is_cudf() else table


def _open_pandas(X: Any) -> Table:
    """A frame of one float type is already a matrix, and often needs no copy."""
    dtype, *others = set(X.dtypes.tolist()) or {None}
    is_matrix = not others and isinstance(dtype, np.dtype) and dtype in (np.float32, np.float64)
    matrix = X.to_numpy() if is_matrix else None
    labels, is_unique = X.columns.tolist(), X.columns.is_unique

    def read(at: int) -> Cells:
        return read_column(X[labels[at]] if is_unique else X.iloc[:, at])  # A label is faster.

    return Table(X.shape[0], X.shape[1], read, _names(labels), matrix)


def _open_mapping(X: Mapping[Any, Any]) -> Table:
    if is_one_record(X):
        return _open_records([X])
    return _open_columns(list(X), list(with_listed_columns(X).values()))


def is_one_record(X: Mapping[Any, Any]) -> bool:
    """Whether a dict holds the cells of one row, and not columns."""
    return any(isinstance(own, str | bytes) or not hasattr(own, "__len__") for own in X.values())


def with_listed_columns(X: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A dict of columns. Those that are dicts by row, as from `DataFrame.to_dict`, become lists."""
    are_dicts = [isinstance(column, Mapping) for column in X.values()]
    if not any(are_dicts):
        return X
    if not all(are_dicts):
        raise ValueError("X is a dict whose columns are partly dicts and partly of another kind.")
    rows = keys_of(X.values())
    return {name: [column.get(row) for row in rows] for name, column in X.items()}


def keys_of(dicts: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """Every key, in order of appearance."""
    return list(dict.fromkeys(itertools.chain.from_iterable(dicts)))


def _open_records(rows: Sequence[Mapping[Any, Any]]) -> Table:
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError("X mixes dicts with rows of another kind.")
    keys = keys_of(rows)

    def read(at: int) -> Cells:
        return read_column([row.get(keys[at]) for row in rows])

    return Table(len(rows), len(keys), read, _names(keys))


def _open_columns(labels: Sequence[Any], columns: Sequence[Any]) -> Table:
    n_rows = len(columns[0]) if columns else 0
    for label, column in zip(labels, columns, strict=True):
        if len(column) != n_rows:
            raise ValueError(
                f"Column {label!r} has {len(column)} rows, but {labels[0]!r} has {n_rows}."
            )
    return Table(n_rows, len(columns), lambda at: read_column(columns[at]), _names(labels))


def _names(labels: Sequence[Any]) -> tuple[Name, ...]:
    if set(map(type, labels)) == {str}:
        return tuple(labels)
    return tuple(int(label) if isinstance(label, Integral) else str(label) for label in labels)


def check_axes(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array of shape {shape} instead. Reshape your "
            "data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
