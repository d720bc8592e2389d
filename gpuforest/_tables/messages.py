"""Errors and warnings that name a column."""

import contextlib
import inspect
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from gpuforest._arrays.threads import dask_worker
from gpuforest._model.schema import Name, Ticks
from gpuforest._tables.values import ColumnError

_LONGEST_SHOWN = 40


def warn(message: str) -> None:
    """Point at the first caller outside gpuforest, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gpuforest":
        frame, level = frame.f_back, level + 1
    if dask_worker() is None:
        warnings.warn(message, stacklevel=level)
    else:
        import distributed

        distributed.warn(message, stacklevel=level)  # This one also reaches the client.


def some_of(items: Collection[object], most: int = 5) -> str:
    shown = ", ".join(map(_shown, islice(items, most)))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def _shown(item: object) -> str:
    if isinstance(item, Ticks):
        return f"a {item.measure}"
    is_long = isinstance(item, str) and len(item) > 2 * _LONGEST_SHOWN
    return repr(f"{str(item)[:_LONGEST_SHOWN]}..." if is_long else item)


def about_column(names: Sequence[Name] | None, at: int, rest: object) -> str:
    return f"Column {at if names is None else names[at]!r} {rest}"


@contextlib.contextmanager
def naming_column(names: Sequence[Name] | None, at: int) -> Iterator[None]:
    try:
        yield
    except ColumnError as error:
        raise ColumnError(about_column(names, at, error)) from None
