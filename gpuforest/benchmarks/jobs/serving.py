"""Predicting one row at a time, as a web service does. Each call has a new row."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import Any

from gpuforest import RandomForestClassifier
from gpuforest.benchmarks.jobs import Race
from gpuforest.benchmarks.tables import load_table
from gpuforest.export import to_sklearn

_N_ROWS = 1000


def races(scale: float, threads: int) -> Iterator[Race]:
    def fitted(X: Any, y: Any) -> Any:
        return RandomForestClassifier(random_state=0, n_jobs=threads, device="cpu").fit(X, y)

    has_pandas = find_spec("pandas") is not None
    for name, share in (("breast_cancer", 1.0), ("strings", 0.5)):
        table = load_table(name, scale * share, raw=has_pandas)
        model, rows = fitted(table.X, table.y), table.X[:_N_ROWS, None]
        twin = to_sklearn(model, allow_rounding=True)
        twin.set_params(n_jobs=1)  # Threads would only slow it down.
        as_array = _in_turn(model.predict, rows)
        title = f"A NumPy row; 100 trees of {len(table.y):,} rows of {name}"
        yield Race(title, as_array, {"sklearn": _in_turn(twin.predict, rows)})
        if table.frame is not None:
            model, frame = fitted(table.frame, table.y), table.frame[:_N_ROWS]
            frames = [frame[row : row + 1] for row in range(len(frame))]
            for kind, each in (("dict", frame.to_dict("records")), ("pandas row", frames)):
                title = f"The same as a {kind}, with its strings"
                yield Race(title, _in_turn(model.predict, each), {"a NumPy row": as_array})


def _in_turn(predict: Callable[[Any], Any], rows: Iterable[Any]) -> Callable[[], object]:
    endless = itertools.cycle(rows)
    return lambda: predict(next(endless))
