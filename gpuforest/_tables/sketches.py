"""Learning a schema from a partitioned table, with the result that the whole table would give.

A partition's sketch of a column holds the few cells that decide the column's entry in the schema.
The sketches are pooled, and `learn_column` reads the pool as if it were the column. If that is not
enough, a second pass collects every distinct cell.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._model.schema import Name, Schema
from gpuforest._tables import learning, scales
from gpuforest._tables.cells import Cells, Coded, Numbers, as_coded, is_float, some_rows
from gpuforest._tables.features import categories_of, plain_type
from gpuforest._tables.matching import match_columns
from gpuforest._tables.messages import AboutColumn
from gpuforest._tables.opening import Table
from gpuforest._tables.tallies import Tally, pool_tallies, target_ranks


class Request(NamedTuple):
    """What one pass asks of every partition."""

    categorical_features: Any
    earlier: Schema | None
    """The schema that a warm start extends."""
    owner: str
    in_full: Collection[int] = ()
    """The columns of which every distinct number is needed."""
    tallied: Collection[int] = ()
    """The columns whose value counts are needed."""


class Sketch(NamedTuple):
    summary: learning.Summary
    """On the host, and with no missing cell."""
    is_whole: bool
    """Whether it has all of the distinct cells."""


_BLANK = Numbers(np.full(1, np.nan))


class TableSketch(NamedTuple):
    names: tuple[Name, ...] | None
    n_columns: int
    chosen: set[int] | None
    """See `chosen_categories`."""
    columns: dict[int, Sketch | None]
    """None for a column with no value."""
    others: Sketch | None = None
    """The sketch of every column that `columns` lacks, if the table is one matrix of floats."""

    def categorical(self, at: int) -> bool | None:
        return None if self.chosen is None else at in self.chosen


def learn_schema(
    request: Request,
    sketch_of: Callable[[Request, Array | None], TableSketch],
    target: Array | None,
) -> Schema:
    """`sketch_of` makes one pass over the partitions. It may be given each row's target rank."""
    earlier = request.earlier
    if earlier is not None and not learning.open_columns(earlier):
        return earlier
    sketch = sketch_of(request, None)
    undecided = {
        at: own.summary
        for at, own in sketch.columns.items()
        if own and not _is_decided(own, sketch.categorical(at))
    }
    if undecided:
        tallied = {at for at, summary in undecided.items() if isinstance(summary, Tally)}
        ranks = target_ranks(target) if tallied and target is not None else None
        sketch = sketch_of(request._replace(in_full=set(undecided), tallied=tallied), ranks)
    return _schema_of(sketch, earlier)


def sketch_table(
    table: Table, rows: Array | None, request: Request, ranks: Array | None = None
) -> TableSketch:
    """The sketch of some `rows` (None is all). `ranks` are those of just these rows."""
    wanted: Collection[int] = range(table.n_columns)
    tallied = set(request.tallied)
    if request.earlier is not None:
        table = _in_order_of(request.earlier, table, request)
        wanted = learning.open_columns(request.earlier)
        tallied.update(request.earlier.categorical)
    chosen = categories_of(table, request.categorical_features)
    tallied.update(chosen or ())
    sketch = TableSketch(table.names, table.n_columns, chosen, {})
    with table.backend.made_current():
        is_enough = not (tallied or request.in_full or request.earlier)
        if is_enough and (dtype := plain_type(table)) and is_float(table.matrix):
            return sketch._replace(others=Sketch(Numbers(np.zeros(1, dtype)), False))
        rows = None if rows is None else table.backend.put(rows)
        for at in wanted:
            with AboutColumn(table.names, at):
                cells = table.read(at)
            cells = cells if rows is None else some_rows(cells, rows)
            sketch.columns[at] = _sketch_column(
                as_coded(cells) if at in tallied else cells,
                at in request.in_full,
                ranks if at in request.tallied else None,
            )
    return sketch


def _in_order_of(schema: Schema, table: Table, request: Request) -> Table:
    positions = match_columns(schema, table, request.owner)
    return table._replace(
        n_columns=len(positions), names=schema.names, read=lambda at: table.read(positions[at])
    )


def _sketch_column(cells: Cells, in_full: bool, ranks: Array | None) -> Sketch | None:
    if isinstance(cells, Coded):
        tally = Tally.of(cells)
        if ranks is not None:
            tally.add_ranks(cells, ranks)
        return Sketch(tally, True) if tally.counts else None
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


def pool_sketches(sketches: Sequence[TableSketch]) -> TableSketch:
    first = sketches[0]
    for other in sketches:
        if (other.names, other.n_columns) != (first.names, first.n_columns):
            raise ValueError(
                "The partitions of X must have the same columns in the same order, but one has "
                f"{first.names or first.n_columns} and another {other.names or other.n_columns}."
            )
    columns = {}
    for at in sorted(set().union(*(sketch.columns for sketch in sketches))):
        with AboutColumn(first.names, at):
            columns[at] = _pool_column([own.columns.get(at, own.others) for own in sketches])
    return first._replace(columns=columns, others=_pool_column([own.others for own in sketches]))


def _pool_column(sketches: list[Sketch | None]) -> Sketch | None:
    if not (parts := [sketch.summary for sketch in sketches if sketch]):
        return None
    is_whole = all(sketch.is_whole for sketch in sketches if sketch)
    numbers = [part for part in parts if isinstance(part, Numbers)]
    if len(numbers) == len(parts) and len({(each.measure, each.unit) for each in numbers}) == 1:
        values = np.unique(np.concatenate([each.values for each in numbers]))
        return Sketch(numbers[0]._replace(values=values), is_whole)
    tallies = [part if isinstance(part, Tally) else Tally.of(as_coded(part)) for part in parts]
    return Sketch(pool_tallies(tallies), is_whole and not numbers)


def _is_decided(sketch: Sketch, categorical: bool | None) -> bool:
    summary = sketch.summary
    if isinstance(summary, Tally):
        return sketch.is_whole and not learning.needs_target(summary, categorical)
    if sketch.is_whole or summary.values.dtype not in (np.int64, np.uint64):
        return True
    return scales.linear_scale_of(summary.measure, summary.values, summary.unit)[1]


def _schema_of(sketch: TableSketch, earlier: Schema | None) -> Schema:
    if earlier is None:
        others = sketch.others.summary if sketch.others else _BLANK
        column = learning.learn_column(others, None, AboutColumn(None, 0).warn)
        columns = [column] * sketch.n_columns
    else:
        columns = list(earlier.columns)
    for at, own in sketch.columns.items():
        summary, warn = own.summary if own else _BLANK, AboutColumn(sketch.names, at).warn
        if earlier is not None and columns[at].kind == "category":
            columns[at] = learning.with_new_categories(columns[at], summary)
        else:
            columns[at] = learning.learn_column(summary, sketch.categorical(at), warn)
    if earlier is not None and tuple(columns) == earlier.columns:
        return earlier
    return Schema(sketch.names, tuple(columns))
