"""Learning a column's entry in the schema from its training cells."""

from dataclasses import replace
from typing import Any, TypeAlias, TypeGuard

from gpuforest._arrays.backend import backend_of
from gpuforest._model.schema import FLOAT32, PLAIN, Column, Schema, Ticks
from gpuforest._tables import scales
from gpuforest._tables.categories import (
    find_category,
    is_of_known_kind,
    sorted_categories,
    sorted_values,
)
from gpuforest._tables.cells import Numbers, is_float
from gpuforest._tables.encoding import NEARLY_ALL, ROWS_FOR_A_WARNING, Warn, strays_warning
from gpuforest._tables.messages import some_of
from gpuforest._tables.tallies import Tally
from gpuforest._tables.text import as_text, is_marker
from gpuforest._tables.whole_numbers import are_codes
from gpuforest._tables.zones import zone_of, zone_of_values

Summary: TypeAlias = Numbers | Tally

_EMPTY = Column("empty")


def needs_target(summary: Summary, categorical: bool | None) -> TypeGuard[Tally]:
    """Whether `learn_column` would use the tally's `rank_sums`."""
    if isinstance(summary, Numbers) or summary.is_declared or categorical is not None:
        return False
    return summary.may_be_codes and len(summary.counts) > 2


def learn_column(summary: Summary, categorical: bool | None, warn: Warn) -> Column:
    """With `categorical` None, the cells themselves decide whether they are categories."""
    if isinstance(summary, Numbers):
        return _learn_numbers(summary)
    column = _learn_tally(summary, categorical) if summary.counts else _EMPTY
    if column.strays:
        warn(strays_warning(column, {stray: summary.counts[stray] for stray in column.strays}))
    if column.categories and not categorical and not summary.is_declared:
        n_rows = sum(summary.counts.values())
        if n_rows >= ROWS_FOR_A_WARNING and len(column.categories) >= NEARLY_ALL * n_rows:
            warn(
                f"holds text that is nearly all different ({len(column.categories):,} values in "
                f"{n_rows:,} rows, such as {some_of(column.categories[:2])}), so it teaches little "
                "about new rows. Convert amounts or dates first, and drop an ID."
            )
    return column


def open_columns(schema: Schema) -> dict[int, Column]:
    """The columns that a warm start may extend without changing what the earlier trees do."""
    return {at: own for at, own in schema.special.items() if own.kind in ("empty", "category")}


def with_new_categories(column: Column, summary: Summary) -> Column:
    """Append the new categories, so that the earlier ones keep their indices."""
    values = summary.counts if isinstance(summary, Tally) else {}
    unknown = {value for value in values if find_category(column, value) is None}
    new = {v for v in unknown if not is_marker(v) and is_of_known_kind(column, v)}
    return replace(column, categories=column.categories + sorted_categories(new)) if new else column


def _learn_numbers(cells: Numbers) -> Column:
    values = cells.values
    xp = backend_of(values).xp
    if is_float(values):
        if xp.isnan(values[0]) and xp.all(xp.isnan(values)):
            return _EMPTY
        return FLOAT32 if values.dtype == xp.float32 else PLAIN
    if cells.missing is not None and xp.any(cells.missing):
        values = values[~cells.missing]
    if values.shape[0] == 0:
        return _EMPTY
    if values.dtype not in (xp.int64, xp.uint64):
        return PLAIN
    column = scales.learn_from_integers(cells.measure, values, cells.unit)
    return column if cells.zone is None else replace(column, zone=zone_of(cells.zone))


def _learn_tally(tally: Tally, categorical: bool | None) -> Column:
    if tally.order and not categorical:
        # A declared category keeps its position in the order even if no training row holds it.
        return Column("ordered", categories=tuple(tally.order))
    is_declared = categorical or (categorical is None and tally.is_declared)
    if is_declared or (parsed := tally.parsed) is None:
        if not is_declared and all(as_text(value) in ("", "?") for value in tally.counts):
            return _EMPTY
        kind: Any = "ordered" if categorical is False else "category"
        return Column(kind, categories=sorted_categories(tally.counts))
    if categorical is None and tally.may_be_codes and are_codes(tally, parsed):
        markers = set(filter(is_marker, parsed.strays))
        categories = sorted_categories(tally.counts.keys() - markers)
        return Column("category", categories=categories, strays=tuple(sorted_values(markers)))
    values = {v.nanoseconds if isinstance(v, Ticks) else v for v in parsed.values.values()}
    measure: Any = parsed.kind
    column = scales.learn_from_values(measure, list(values))
    if measure == "time":
        column = replace(column, zone=zone_of_values(parsed.values.values()))
    return replace(column, strays=tuple(sorted_values(parsed.strays))) if parsed.strays else column
