"""The feature matrix: learning a schema from a table, and applying it to another."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend
from gpuforest._arrays.operations import as_float64
from gpuforest._model.schema import FLOAT32, PLAIN, Schema, kind_of
from gpuforest._tables import matrices
from gpuforest._tables.calendar import calendar_of_value, encode_calendar
from gpuforest._tables.categories import number_of_unknown
from gpuforest._tables.cells import Numbers, as_coded, some_rows
from gpuforest._tables.encoding import ROWS_FOR_A_WARNING, encode_cells, encode_value
from gpuforest._tables.learning import learn_column, needs_target
from gpuforest._tables.libraries import library_of
from gpuforest._tables.matching import check_unique, chosen_categories, match_columns
from gpuforest._tables.matrices import is_sparse
from gpuforest._tables.messages import AboutColumn
from gpuforest._tables.opening import Table, open_table
from gpuforest._tables.tallies import Tally, target_ranks
from gpuforest._tables.values import ColumnError, as_value

_MOST_RECORDS_ONE_BY_ONE = 32
_MOST_CATEGORIES_AS_OBJECTS = 5000


class SparseCategoriesError(ValueError, NotImplementedError):
    """scikit-learn raises the second base class, and gpuforest 0.1.0 raised the first."""


class Features(NamedTuple):
    matrix: Array
    """float32 or float64 (rows, columns), dense or sparse. It may be the caller's own memory."""
    input_backend: Backend
    """The backend of the caller's input, to which results return."""


def learn_features(
    table: Table, categorical_features: Any, rows: Array | None = None, target: Array | None = None
) -> tuple[Schema, Features]:
    """Learn a schema from `rows` (None is all), and encode the whole table with it.

    The `target` of those rows tells amounts from codes, where whole numbers are held as text.
    """
    chosen = categories_of(table, categorical_features)
    with table.backend.made_current():
        if not chosen and (dtype := plain_type(table)):
            X: Any = table.matrix
            holds_floats = table.backend.xp.isdtype(X.dtype, "real floating")
            column = FLOAT32 if holds_floats and dtype == "float32" else PLAIN
            schema = Schema(table.names, (column,) * table.n_columns)
            return schema, Features(matrices.as_floats(X, dtype), table.input_backend)
        rows = None if rows is None else table.backend.put(rows)
        columns, floats, ranks = [], {}, None
        for at in range(table.n_columns):
            with AboutColumn(table.names, at) as about:
                cells = table.read(at)
            counted = cells if rows is None else some_rows(cells, rows)
            categorical = None if chosen is None else at in chosen
            is_numeric = isinstance(counted, Numbers) and not categorical
            summary: Any = counted if is_numeric else Tally.of(as_coded(counted))
            if target is not None and needs_target(summary, categorical):
                ranks = target_ranks(target) if ranks is None else ranks
                summary.add_ranks(as_coded(counted), ranks)
            columns.append(learn_column(summary, categorical, about.warn))
            if table.matrix is None or not columns[-1].is_plain:
                floats[at] = encode_cells(columns[-1], cells)
        schema = Schema(table.names, tuple(columns))
        if table.matrix is None:
            return schema, _stacked(table, list(floats.values()))
        return schema, Features(_whole_matrix(schema, table.matrix, floats), table.input_backend)


def add_calendars(schema: Schema, table: Table, features: Features) -> Features:
    """Append the calendar features to what `learn_features` made of the same table."""
    if not schema.calendar:
        return features
    with table.backend.made_current():
        floats = [features.matrix[:, at] for at in range(table.n_columns)]
        for at in dict(schema.calendar):
            floats += encode_calendar(schema.columns[at], table.read(at))
        return _stacked(table, floats)


def categories_of(table: Table, categorical_features: Any) -> set[int] | None:
    """See `chosen_categories`. This is also where a training table's names are checked."""
    check_unique(table.names)
    chosen = chosen_categories(categorical_features, table.names, table.n_columns)
    if chosen and is_sparse(table.matrix):
        raise SparseCategoriesError(
            "Categorical features not supported with sparse X, whose absent cells are the number "
            "zero. Pass a frame or a dense array, or one-hot encode the categories."
        )
    return chosen


def plain_type(table: Table) -> str | None:
    """The float type of a matrix that needs no encoding, or None for any other table."""
    X = table.matrix
    if X is None:
        return None
    # pandas reads a blank column as floats, whatever it will hold later.
    if table.names is not None and np.isnan(X[:, np.isnan(X[0])]).all(axis=0).any():
        return None
    return matrices.float_type(X)


def read_features(schema: Schema, X: Any, owner: str) -> Features:
    """`X` as the matrix that a forest with this schema takes. `owner` names it in messages."""
    if (matrix := _few_rows(schema, X)) is not None:
        if schema.float32 and matrix.itemsize > 4:
            matrix = matrices.with_float32_columns(matrix, schema.float32)
        return Features(matrix, HOST)
    table = open_table(X)
    return encode_table(schema, table, match_columns(schema, table, owner))


def encode_table(schema: Schema, table: Table, positions: Sequence[int]) -> Features:
    """`positions` are those of the schema's columns in the table."""
    with table.backend.made_current():
        X: Array = table.matrix
        floats, calendars = {}, []
        is_whole = X is not None and not (schema.special if is_sparse(X) else schema.calendar)
        for at, column in schema.special.items() if is_whole else enumerate(schema.columns):
            with AboutColumn(table.names, positions[at]) as about:
                floats[at] = encode_cells(column, cells := table.read(positions[at]), about.warn)
            if column.calendar:
                calendars += encode_calendar(column, cells)
        if not is_whole:
            return _stacked(table, [*floats.values(), *calendars])
        X = X if isinstance(positions, range) else X[:, positions]
        return Features(_whole_matrix(schema, X, floats), table.input_backend)


def _whole_matrix(schema: Schema, X: Array, encoded: dict[int, Array]) -> Array:
    """`X` as floats, with its `encoded` columns replaced.

    Copying a wide matrix column by column would take ten times as long.
    """
    matrix = matrices.as_floats(X, matrices.float_type(X) or "float64")
    matrix = matrices.with_float32_columns(matrix, schema.float32)
    if any(column.itemsize > 4 for column in encoded.values()):
        matrix = as_float64(matrix)
    if encoded and matrix is X:
        matrix = X.copy(order="K")
    for at, column in encoded.items():
        matrix[:, at] = column
    return matrix


def _few_rows(schema: Schema, X: Any) -> Array | None:
    """Fast paths for serving. None leaves anything unusual, errors too, to the general path."""
    if type(X) is np.ndarray:
        is_ready = X.dtype.char in "fd" and X.dtype.isnative and X.ndim == 2 and X.size > 0
        fits = is_ready and X.shape[1] == len(schema.columns)
        return X if fits and schema.names is None and not schema.special else None
    if schema.names is not None and (records := _few_records(schema, X)):
        with contextlib.suppress(KeyError, ColumnError):
            is_short = len(records) < ROWS_FOR_A_WARNING
            rows = [_encode_record(schema, record, is_short) for record in records]
            return None if None in rows else np.array(rows, np.float64)
    return None


def _few_records(schema: Schema, X: Any) -> list[dict[Any, Any]]:
    if type(X) is dict:
        return [X]
    if type(X) is list and len(X) <= _MOST_RECORDS_ONE_BY_ONE:
        return X if all(type(record) is dict for record in X) else []
    # Taking a column out of a pandas frame costs as much as encoding a hundred cells.
    if library_of(X) == "pandas" and X.ndim == 2 and len(X) == 1 and X.columns.is_unique:
        # As objects, though, a categorical column converts every one of its categories.
        if schema.most_categories > _MOST_CATEGORIES_AS_OBJECTS and any(
            len(getattr(dtype, "categories", ())) > _MOST_CATEGORIES_AS_OBJECTS
            for dtype in X.dtypes
        ):
            return []
        return [dict(zip(X.columns.tolist(), X.to_numpy(object)[0], strict=True))]
    return []


def _encode_record(schema: Schema, record: dict[Any, Any], is_short: bool) -> list[float] | None:
    """The result is None if a cell needs `review_unread`. A short batch's new category does not."""
    row, calendars = [], []
    for name, column in zip(schema.names or (), schema.columns, strict=True):
        cell = record[name]
        if type(cell) is float and column.is_plain:
            pass
        elif type(cell) is str and cell in column.category_index:
            cell = column.category_index[cell]
        elif not (type(cell) is int and column.is_plain and abs(cell) < matrices.EXACT_IN_FLOAT64):
            value = as_value(cell)
            cell = encode_value(column, value)
            if cell != cell and value is not None and column.kind != "empty":
                is_new = kind_of(value) in column.value_kinds
                if not ((is_short and is_new) or value in column.stray_set):
                    return None
                cell = number_of_unknown(column, value)
        row.append(cell)
        if column.calendar:
            calendars += calendar_of_value(column, as_value(record[name]))
    return row + calendars


def _stacked(table: Table, floats: Sequence[Array]) -> Features:
    """The matrix is in Fortran order, so that each column is one contiguous copy."""
    if not table.backend.is_host and len({str(column.dtype) for column in floats}) > 1:
        floats = [as_float64(column) for column in floats]
    return Features(table.backend.xp.stack(floats).T, table.input_backend)
