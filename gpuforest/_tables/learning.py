"""A column's entry in the schema, from its training cells."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuforest._arrays.place import place_of
from gpuforest._model.schema import PLAIN, Column, Name, Ticks, Value, kind_of
from gpuforest._tables import scales
from gpuforest._tables.cells import Cells, Coded, Numbers, as_coded, is_float, used_levels

_EMPTY = Column("empty")


def chosen_categories(
    setting: Any, names: tuple[Name, ...] | None, n_columns: int
) -> set[int] | None:
    """The columns that `categorical_features` lists, or None to go by each column's type."""
    if isinstance(setting, str):
        return None
    items = [] if setting is None else list(setting)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} columns, but X has {n_columns}."
            )
        return set(np.flatnonzero(items).tolist())
    return {_position(item, names or (), n_columns) for item in items}


def _position(item: Any, names: tuple[Name, ...], n_columns: int) -> int:
    if isinstance(item, str) and item in names:
        return names.index(item)
    if isinstance(item, Integral) and 0 <= int(item) < n_columns:
        return int(item)
    raise ValueError(
        f"categorical_features holds {item!r}, which is neither the name nor the index of one "
        f"of the {n_columns} columns of X."
    )


def learn_column(cells: Cells, categorical: bool | None) -> Column:
    """With `categorical` None, the type of the cells decides whether they are categories."""
    if isinstance(cells, Numbers) and not categorical:
        return _learn_numbers(cells)
    return _learn_coded(as_coded(cells), categorical)


def _learn_numbers(cells: Numbers) -> Column:
    values = cells.values
    xp = place_of(values).xp
    if is_float(values):
        return _EMPTY if xp.isnan(values[0]) and xp.all(xp.isnan(values)) else PLAIN
    if cells.missing is not None and xp.any(cells.missing):
        values = values[~cells.missing]
    if values.shape[0] == 0:
        return _EMPTY
    if values.dtype not in (xp.int64, xp.uint64):
        return PLAIN
    return scales.learn_from_integers(cells.measure, values, cells.unit)


def _learn_coded(cells: Coded, categorical: bool | None) -> Column:
    used = used_levels(cells)
    if not used:
        return _EMPTY
    if cells.declared == "ordered" and not categorical:
        # A declared level has its place in the order even if no training row holds it.
        declared = dict.fromkeys(level for level in cells.levels if level is not None)
        return Column("ordered", levels=tuple(declared))
    if categorical is None and cells.declared:
        categorical = True
    kinds = set(map(kind_of, used))
    if not categorical and kinds == {"number"}:
        return scales.learn_from_values("number", list(used))
    if not categorical and kinds in ({"time"}, {"duration"}):
        ticks = [level for level in used if isinstance(level, Ticks)]
        return scales.learn_from_values(ticks[0].measure, [level.nanoseconds for level in ticks])
    levels = sorted(used, key=_kind_then_value) if len(kinds) > 1 else sorted(used)
    return Column("ordered" if categorical is False else "category", levels=tuple(levels))


def _kind_then_value(level: Value) -> tuple[str, Any]:
    return kind_of(level), level
