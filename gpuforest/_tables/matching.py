"""Finding the training columns in a new table."""

import warnings
from collections.abc import Sequence

from gpuforest._model.schema import Schema
from gpuforest._tables.opening import Table

_NAMES_SHOWN = 10


def match_columns(schema: Schema, table: Table, owner: str) -> Sequence[int]:
    """Each training column's position in `table`. `owner` names the model in messages."""
    if schema.names is not None and table.names is not None and table.names != schema.names:
        position = {name: at for at, name in enumerate(table.names)}
        absent = [name for name in schema.names if name not in position]
        if not absent:
            return [position[name] for name in schema.names]
        # Numbered columns are often a frame's default, and then say nothing.
        if _has_names(schema.names) and _has_names(table.names):
            shown = ", ".join(map(repr, absent[:_NAMES_SHOWN]))
            more = f" and {len(absent) - _NAMES_SHOWN} more" if len(absent) > _NAMES_SHOWN else ""
            raise ValueError(f"X lacks columns that {owner} was fitted with: {shown}{more}.")
    if table.n_columns != len(schema.columns):
        raise ValueError(
            f"X has {table.n_columns} features, but {owner} is expecting {len(schema.columns)} "
            "features as input."
        )
    if table.names != schema.names:
        _warn_of_positions(schema, table, owner)
    return range(table.n_columns)


def _has_names(names: Sequence[object] | None) -> bool:
    return any(isinstance(name, str) for name in names or ())


def _warn_of_positions(schema: Schema, table: Table, owner: str) -> None:
    """In scikit-learn's words, so that existing warning filters still apply."""
    if _has_names(schema.names):
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
    elif _has_names(table.names):
        message = f"X has feature names, but {owner} was fitted without feature names"
    else:
        return
    warnings.warn(message, stacklevel=7)
