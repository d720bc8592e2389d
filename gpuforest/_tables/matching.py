"""Finding columns by name: the training columns in a new table, and those that a setting lists."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gpuforest._model.schema import Name, Schema
from gpuforest._tables.libraries import library_of
from gpuforest._tables.messages import some_of, warn
from gpuforest._tables.opening import Table

NAMES_SHOWN = 10


def check_unique(names: Sequence[Name] | None, wanted: Iterable[Name] | None = None) -> None:
    """Refuse a name that repeats, if it is among the `wanted` ones (None is all)."""
    if names is not None and len(set(names)) < len(names):
        counts = Counter(names)
        if repeated := [name for name in wanted or counts if counts[name] > 1]:
            raise ValueError(f"Column names must be unique, but X repeats {repeated}.")


def positions_by_name(names: Sequence[Name]) -> dict[Any, int]:
    """Each name's position. The names 1 and "1" match, because CSV and JSON keep only text."""
    position: dict[Any, int] = {}
    for at, name in enumerate(names):
        if not isinstance(name, str):
            position[str(name)] = at
        elif name.removeprefix("-").isdecimal() and len(name) < 20 and str(int(name)) == name:
            position[int(name)] = at
    return position | {name: at for at, name in enumerate(names)}


def match_columns(schema: Schema, table: Table, owner: str) -> Sequence[int]:
    """Each training column's position in `table`. `owner` names the model in messages."""
    if schema.names is not None and table.names is not None and table.names != schema.names:
        position = {name: at for at, name in enumerate(table.names)}
        if not all(map(position.__contains__, schema.names)):
            position = positions_by_name(table.names)
        absent = [name for name in schema.names if name not in position]
        if not absent:
            found = [position[name] for name in schema.names]
            check_unique(table.names, map(table.names.__getitem__, found))
            return found
        # Text beside numbers, with nothing in common, is a table whose header was left out.
        lacks_header = _has_text(schema.names) != _has_text(table.names)
        lacks_header &= len(absent) == len(schema.names)
        if _has_names(schema.names) and _has_names(table.names) and not lacks_header:
            shown = some_of(absent, NAMES_SHOWN)
            raise ValueError(f"X lacks columns that {owner} was fitted with: {shown}.")
    if table.n_columns != len(schema.columns):
        raise ValueError(
            f"X has {table.n_columns} features, but {owner} is expecting {len(schema.columns)} "
            "features as input."
        )
    if table.names != schema.names:
        _warn_of_positions(schema, table, owner)
    return range(table.n_columns)


def _has_names(names: Sequence[Any] | None) -> bool:
    """Whether there are names other than a frame's default 0, 1, 2 and so on."""
    return any(name != at for at, name in enumerate(names or ()))


def _has_text(names: Sequence[Any]) -> bool:
    return any(isinstance(name, str) for name in names)


def _warn_of_positions(schema: Schema, table: Table, owner: str) -> None:
    """This uses scikit-learn's words, so that existing warning filters still apply."""
    if _has_names(names := schema.names):
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
    elif _has_names(names := table.names):
        message = f"X has feature names, but {owner} was fitted without feature names"
    else:
        return
    warn(f"{message}. The columns {some_of(names or ())} are matched by position.")


def column_finder(names: Sequence[Name] | None, n_columns: int) -> Callable[[Any], int | None]:
    """A function that gives the column for a name or a position, or None if there is none."""
    position = positions_by_name(names or ())

    def find(key: Any) -> int | None:
        if isinstance(key, str):
            return position.get(key)
        if not isinstance(key, Integral) or isinstance(key, bool):
            return None
        number = int(key)
        if not 0 <= number < n_columns:
            return position.get(number)
        if names and names[position.get(number, number)] == number != names[number]:
            warn(
                f"{number} is both the name of one column and the position of another. It is taken "
                f"as the position of column {names[number]!r}. To choose by name, write the name "
                f"as text: '{number}' or '{names[number]}'."
            )
        return number

    return find


def by_column_name(setting: Any, names: Sequence[Name] | None) -> Any:
    """A pandas series whose index names columns, as a dict. Any other setting is left as it is."""
    if names is None or library_of(setting) != "pandas" or not hasattr(setting, "to_dict"):
        return setting
    labels = setting.index.tolist()
    # A series that was filtered has a numbered index too, which names nothing.
    names_columns = _has_names(labels) and positions_by_name(names).keys() >= set(labels)
    has_text = _has_text(labels) and _has_names(names)
    return setting.to_dict() if has_text or names_columns else setting


def for_each_column(
    parameter: str, setting: Mapping[Any, Any], names: Sequence[Name], default: Any
) -> list[Any]:
    """The values of a dict by column name, in the columns' order."""
    position, values = positions_by_name(names), [default] * len(names)
    if unknown := [name for name in setting if name not in position]:
        raise ValueError(f"{parameter} has the keys {unknown}, which are not columns of X.")
    for name, value in setting.items():
        values[position[name]] = value
    return values


def chosen_categories(
    setting: Any, names: tuple[Name, ...] | None, n_columns: int
) -> set[int] | None:
    """The columns that `categorical_features` lists, or None to go by each column's cells."""
    if isinstance(setting, str):
        return None
    items = [] if setting is None else list(setting)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if names and isinstance(named := by_column_name(setting, names), Mapping):
            items = for_each_column("categorical_features", named, names, False)
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} columns, but X has {n_columns}. "
                "A boolean mask must have shape (n_features,)."
            )
        return set(np.flatnonzero(items).tolist())
    chosen, find = set(), column_finder(names, n_columns)
    for item in items:
        if (at := find(item)) is None:
            raise ValueError(
                f"categorical_features holds {item!r}, which is neither the name nor the index of "
                f"one of the {n_columns} columns of X. It must be an array-like of bool, int or "
                "str, and an index must be in [0, n_features - 1]."
            )
        chosen.add(at)
    return chosen
