"""Learning a schema from a table in parts, with the result that the whole table would give.

A part's sketch of a column is a few of its cells: those that decide the column's entry. Sketches
are pooled, and `learn_column` then reads the pool as if it were the column.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import to_host
from gpuforest._model.schema import PLAIN, Name, Schema, Value, kind_of
from gpuforest._tables import scales
from gpuforest._tables.cells import (
    Cells,
    Coded,
    Numbers,
    as_coded,
    is_float,
    some_rows,
    used_levels,
)
from gpuforest._tables.features import categories_of, naming_column, plain_type
from gpuforest._tables.learning import learn_column
from gpuforest._tables.opening import Table
from gpuforest._tables.values import ColumnError


class Sketch(NamedTuple):
    cells: Cells
    """On the host, and none of them missing."""
    is_whole: bool
    """Whether they are all of the distinct cells."""


_SOME_FLOATS = Sketch(Numbers(np.zeros(1)), False)
_BLANK = Numbers(np.full(1, np.nan))


class TableSketch(NamedTuple):
    names: tuple[Name, ...] | None
    n_columns: int
    chosen: set[int] | None
    """See `chosen_categories`."""
    columns: dict[int, Sketch | None]
    """None for a column with no value. One that is left out holds floats."""


def sketch_table(
    table: Table, categorical_features: Any, rows: Array | None, in_full: Collection[int] = ()
) -> TableSketch:
    """The sketch of some `rows` (None is all), with every distinct cell of columns `in_full`."""
    chosen = categories_of(table, categorical_features)
    in_full = {*in_full, *(chosen or ())}
    columns = {}
    with table.place.made_current():
        if in_full or not (plain_type(table) and is_float(table.matrix)):
            rows = None if rows is None else table.place.put(rows)
            for at in range(table.n_columns):
                with naming_column(table.names, at):
                    cells = table.read(at)
                counted = cells if rows is None else some_rows(cells, rows)
                columns[at] = _sketch_column(counted, at in in_full)
    return TableSketch(table.names, table.n_columns, chosen, columns)


def _sketch_column(cells: Cells, in_full: bool) -> Sketch | None:
    if isinstance(cells, Coded):
        used = used_levels(cells)
        order = cells.levels if cells.declared == "ordered" else list(used)
        return Sketch(_listed(used, order, cells.declared), True) if used else None
    values = to_host(cells.values)
    if is_float(values):
        values = values[~np.isnan(values)]
    elif cells.missing is not None:
        values = values[~to_host(cells.missing)]
    if not len(values):
        return None
    if not in_full and is_float(values):
        values = values[:1]
    elif not in_full:
        values = scales.deciding_integers(cells.measure, values, cells.unit)
    return Sketch(cells._replace(values=np.unique(values), missing=None), in_full)


def _listed(used: set[Value], order: Sequence[Value | None], declared: Any) -> Coded:
    levels: list[Value | None] = [level for level in dict.fromkeys(order) if level is not None]
    return Coded(np.flatnonzero([level in used for level in levels]), levels, declared)


def pool_sketches(sketches: Sequence[TableSketch]) -> TableSketch:
    first = sketches[0]
    for other in sketches:
        if (other.names, other.n_columns) != (first.names, first.n_columns):
            raise ValueError(
                "The partitions of X must have the same columns in the same order, but one has "
                f"{first.names or first.n_columns} and another {other.names or other.n_columns}."
            )
    columns = {}
    for at in set().union(*(sketch.columns for sketch in sketches)):
        parts = [part for sketch in sketches if (part := sketch.columns.get(at, _SOME_FLOATS))]
        with naming_column(first.names, at):
            columns[at] = _pool_column(parts) if parts else None
    return first._replace(columns=columns)


def _pool_column(parts: list[Sketch]) -> Sketch:
    is_whole = all(part.is_whole for part in parts)
    numbers = [part.cells for part in parts if isinstance(part.cells, Numbers)]
    if len(numbers) == len(parts) and len({(each.measure, each.unit) for each in numbers}) == 1:
        values = np.unique(np.concatenate([each.values for each in numbers]))
        return Sketch(numbers[0]._replace(values=values), is_whole)
    coded = [as_coded(part.cells) for part in parts]
    used = set().union(*map(used_levels, coded))
    if all(each.declared == "ordered" for each in coded):
        return Sketch(_listed(used, _common_order(coded), "ordered"), is_whole)
    declared = "category" if any(each.declared for each in coded) else None
    return Sketch(_listed(used, list(used), declared), is_whole)


def _common_order(parts: list[Coded]) -> list[Any]:
    """Parts that found their own categories hold different ones, each in sorted order."""
    orders: list[list[Any]] = [part.levels for part in parts]
    if all(order == orders[0] for order in orders):
        return orders[0]
    levels = set().union(*orders)
    if len(set(map(kind_of, levels))) == 1 and all(order == sorted(order) for order in orders):
        return sorted(levels)
    raise ColumnError("is ordered, but its partitions give its categories different orders.")


def undecided_columns(sketch: TableSketch) -> list[int]:
    """Those whose entry depends on every distinct cell, and which must be sketched in full."""
    return [at for at, own in sketch.columns.items() if own and not _is_decided(own)]


def _is_decided(sketch: Sketch) -> bool:
    cells = sketch.cells
    if sketch.is_whole or isinstance(cells, Coded):
        return sketch.is_whole
    if cells.values.dtype not in (np.int64, np.uint64):
        return True
    return scales.linear_scale_of(cells.measure, cells.values, cells.unit)[1]


def schema_of(sketch: TableSketch) -> Schema:
    columns = [PLAIN] * sketch.n_columns
    for at, own in sketch.columns.items():
        categorical = None if sketch.chosen is None else at in sketch.chosen
        columns[at] = learn_column(own.cells if own else _BLANK, categorical)
    return Schema(sketch.names, tuple(columns))
