"""Errors and warnings that name a column."""

import inspect
import warnings
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

from gpuforest._arrays.threads import dask_worker
from gpuforest._model.schema import Name, Ticks
from gpuforest._tables.values import ColumnError

_LONGEST_SHOWN = 40


def warn(message: str) -> None:
    """Warn at the first caller outside gpuforest, however deep the call is."""
    frame, depth = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gpuforest":
        frame, depth = frame.f_back, depth + 1
    if dask_worker() is None:
        warnings.warn(message, stacklevel=depth)
    else:
        import distributed

        distributed.warn(message, stacklevel=depth)  # This one also reaches the client.


def some_of(items: Collection[object], most: int = 5) -> str:
    shown = ", ".join(map(_shown, islice(items, most)))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def _shown(item: object) -> str:
    if isinstance(item, Ticks):
        return f"a {item.measure}"
    is_long = isinstance(item, str) and len(item) > 2 * _LONGEST_SHOWN
    return repr(f"{str(item)[:_LONGEST_SHOWN]}..." if is_long else item)


class AboutColumn(NamedTuple):
    """Starts messages with a column's name. As a context, it does so for each `ColumnError`."""

    names: Sequence[Name] | None
    at: int

    def _message(self, rest: object) -> str:
        return f"Column {self.at if self.names is None else self.names[self.at]!r} {rest}"

    def warn(self, rest: str | None) -> None:
        if rest:
            warn(self._message(rest))

    def __enter__(self) -> "AboutColumn":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, ColumnError):
            raise ColumnError(self._message(error)) from None
