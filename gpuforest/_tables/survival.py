"""The target of a survival forest: whether each row's event was seen, and its time."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._tables.targets import on_host, read_numbers, read_target

_WANTED = (
    "a structured array or a frame of two columns: the event (True or 1 if seen), and the time"
)
_ADVICE = (
    "Neither may be missing or infinite. Give a duration as a number, such as stay.dt.days, and a "
    "status as a comparison, such as status == 'dead'."
)


def read_survival_target(y: Any, n_rows: int) -> Array:
    """A structured array of `event` and `time`. Their order is free wherever the values show it."""
    if not getattr(getattr(y, "dtype", None), "names", None):
        y = read_target(y, n_rows, warn_of_column=False)
    names = y.dtype.names
    columns = [y[name] for name in names] if names else list(y.reshape(n_rows, -1).T)
    if len(columns) != 2:
        raise ValueError(f"y must be {_WANTED}. It has {len(columns)}.")
    columns = [read_target(column, n_rows) for column in columns]
    try:
        event, time = map(read_numbers, columns)
    except ValueError as error:
        raise ValueError(f"y must be {_WANTED}. {_ADVICE}") from error
    if not _is_binary(event):
        event, time = time, event
    if not _is_binary(event):
        raise ValueError(f"y must be {_WANTED}. Neither column holds only 0 and 1.")
    if time.min() < 0:
        raise ValueError(f"y has a negative time: row {time.argmin()} is {time.min()}.")
    target = np.empty(n_rows, [("event", bool), ("time", np.float64)])
    target["event"], target["time"] = event, time + 0.0
    return target


def _is_binary(values: Array) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def read_times(times: Any) -> Array:
    """The times at which a curve is wanted, as flat float64."""
    given = np.array(on_host(times).tolist(), ndmin=1)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or not (given >= 0).all():
        raise ValueError(f"times must be a list of numbers that are not negative. Got {times!r}.")
    return given.astype(np.float64)
