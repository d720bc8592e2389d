"""What the jobs share: a model to work on, and timing one call beside others."""

from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from typing import Any, NamedTuple

from gpuforest.benchmarks.contenders import CPU
from gpuforest.benchmarks.measure import Case, seconds_of
from gpuforest.benchmarks.tables import Dataset, load_table
from gpuforest.export import to_sklearn

_SECONDS_FOR_EXTRA_ROUNDS = 2.0
_MOST_ROUNDS = 1000
_SECONDS_TOO_LONG_TO_REPEAT = 5.0


class Benchmark(NamedTuple):
    title: str
    ours: Callable[[], object]
    others: Mapping[str, Callable[[], object]] = {}
    """Peers that are installed, or another way to call gpuforest."""
    note: str = ""
    """A result that is not a time, such as a size."""


def best_seconds(benchmark: Benchmark, repeats: int) -> list[float]:
    """gpuforest's best time, and then that of each of the others. They take turns."""
    benchmark.ours()  # This call compiles.
    calls = [benchmark.ours, *benchmark.others.values()]
    times: list[list[float]] = [[] for _ in calls]
    began = perf_counter()
    for turn in range(max(repeats, _MOST_ROUNDS)):
        if turn >= repeats and perf_counter() - began > _SECONDS_FOR_EXTRA_ROUNDS:
            break
        for call, own in zip(calls, times, strict=True):
            if len(own) < 2 or min(own) < _SECONDS_TOO_LONG_TO_REPEAT:
                own.append(seconds_of(call))
    return [min(own) for own in times]


def fitted(name: str, scale: float, threads: int, trees: int = 100) -> tuple[Dataset, Any]:
    """A table, and gpuforest's random forest fitted on all of it."""
    table = load_table(name, scale)
    return table, Case(table, trees, None, threads).build(CPU).fit(table.X, table.y)


def sklearn_twin(model: Any, threads: int) -> Any:
    """The same trees as a scikit-learn estimator."""
    return to_sklearn(model, allow_rounding=True).set_params(n_jobs=threads)


def if_installed(module: str) -> Any:
    """The module, or None."""
    return find_spec(module.partition(".")[0]) and import_module(module)
