"""Timing fits and predictions on the GPU, whole and kernel by kernel. These run in its process."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import Any, NamedTuple
from unittest import mock

from gpuforest._arrays import gpu
from gpuforest._arrays.backend import HOST
from gpuforest._training import levels, train
from gpuforest.benchmarks.check.equality import FAILED, PASSED, Outcome
from gpuforest.benchmarks.contenders import Contender
from gpuforest.benchmarks.measure import describe_time, seconds_of
from gpuforest.benchmarks.tables import GENERATED, load_table

_TREES = 100
_LEAST_ROWS = 400
_MOST_CALLS, _SECONDS_FOR_MORE_CALLS = 6, 2.0
_STAGES = {"encode": (train, "_prepare"), "grow": (levels, "grow"), "assemble": (train, "assemble")}


class TimedJob(NamedTuple):
    table: str
    n_rows: int
    max_depth: int | None
    n_predicted: int = 0
    """The rows whose prediction is timed. With none, the fit is timed."""


HEADLINE = {
    "fit to depth 16": TimedJob("tall", 1_000_000, 16),
    "predict": TimedJob("tall", 1_000_000, 16, 500_000),
    "fit fully grown": TimedJob("tall", 1_000_000, None),
    "predict a small batch": TimedJob("tall", 1_000_000, 16, 10_000),
}
PROFILED = HEADLINE | {
    "fit a regression": TimedJob("regression", 500_000, 16),
    "fit 100 classes": TimedJob("many_classes", 200_000, None),
    "fit 1,000 columns": TimedJob("wide", 70_000, None),
}

SWEPT_WORKLOAD = HEADLINE["fit fully grown"]
SWEEP: dict[str, list[Any]] = {
    "block_rows": [(256, 8192), (1024, 8192), (512, 4096), (512, 16384)],
    "block_threads": [(64, 128), (32, 64), (32, 256), (64, 256)],
    "chunk_rows": [2048, 8192],
}
"""The values to try for fields of `Tuning`, one at a time."""


def trees_at(scale: float) -> int:
    return max(2, round(_TREES * min(scale, 1)))


@functools.lru_cache(1)
def _table(name: str, n_rows: int) -> Any:
    return load_table(name, n_rows / GENERATED[name][1])


def _prepare(
    contender: Contender, workload: TimedJob, scale: float
) -> tuple[Callable[[], Any], str]:
    """The call to time, and its description."""
    n_rows, n_trees = max(_LEAST_ROWS, round(workload.n_rows * scale)), trees_at(scale)
    # The tall table gets 50% more rows, which are held out for timing predictions.
    table = _table(workload.table, n_rows + n_rows // 2 * (workload.table == "tall"))
    parameters = {"n_estimators": n_trees, "max_depth": workload.max_depth, "random_state": 0}
    model = contender.build("forest", table.is_classification, **parameters)

    def fit() -> Any:
        contender.check_fitted(model.fit(table.X[:n_rows], table.y[:n_rows]))
        return model

    work = fit
    if workload.n_predicted:
        X = table.X[n_rows:][: max(1, round(workload.n_predicted * scale))]
        work, n_rows = functools.partial(fit().predict_proba, X), len(X)
    return work, f"{n_trees} trees, {n_rows:,} x {table.X.shape[1]:,} generated rows"


def _seconds_of_calls(work: Callable[[], Any]) -> list[float]:
    """At least two calls, since the first may compile. Each waits for the GPU by itself."""
    seconds: list[float] = []
    while len(seconds) < _MOST_CALLS and sum(seconds[1:]) < _SECONDS_FOR_MORE_CALLS:
        seconds.append(seconds_of(work))
    return seconds


def time_whole(contender: Contender, workload: TimedJob, scale: float) -> Outcome:
    """Time the whole call, from host arrays to host arrays."""
    work, description = _prepare(contender, workload, scale)
    seconds = _seconds_of_calls(work)
    details = {"best_seconds": min(seconds), "seconds": seconds}
    return Outcome(PASSED, f"{describe_time(min(seconds))} for {description}", details)


def time_kernels(contender: Contender, workload: TimedJob, scale: float) -> Outcome:
    """Time each compiled kernel in one call, and each stage of a fit in another."""
    from gpuforest._kernels.cuda import compiler

    work, description = _prepare(contender, workload, scale)
    queue, events = compiler._queue, defaultdict(list)

    def queue_between_events(kernel: Any, *arguments: Any, **options: Any) -> None:
        before, after = gpu.cuda().Event(), gpu.cuda().Event()
        before.record()
        queue(kernel, *arguments, **options)
        after.record()
        function = kernel.py_func
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        events[name].append((before, after))

    work()  # Compiles.
    with mock.patch.object(compiler, "_queue", queue_between_events):
        whole = seconds_of(work)
    gpu.synchronize()
    stages = _seconds_by_stage(work)

    seconds = {
        name: sum(gpu.cuda().get_elapsed_time(*pair) for pair in pairs) / 1e3
        for name, pairs in events.items()
    }
    names = sorted(seconds, key=seconds.__getitem__, reverse=True)
    kernels = {name: {"seconds": seconds[name], "launches": len(events[name])} for name in names}
    longest = ", ".join(f"{name} {describe_time(seconds[name])}" for name in names[:3])
    summary = f"{longest}, of {describe_time(whole)} for {description}"
    return Outcome(PASSED, summary, {"seconds": whole, "kernels": kernels, "stages": stages})


def _seconds_by_stage(work: Callable[[], Any]) -> dict[str, float]:
    """The GPU is waited for on both sides of each stage, which slows the work a little."""
    seconds: dict[str, float] = defaultdict(float)

    def timed(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        gpu.synchronize()
        began, result = perf_counter(), function(*arguments)
        gpu.synchronize()
        seconds[name] += perf_counter() - began
        return result

    with ExitStack() as patches:
        for name, (module, function) in _STAGES.items():
            wrapper = functools.partial(timed, name, getattr(module, function))
            patches.enter_context(mock.patch.object(module, function, wrapper))
        work()
    return dict(seconds)


def time_tuning(contender: Contender, change: dict[str, Any], scale: float) -> Outcome:
    """Time a fit with other tier sizes, which must not change the forest."""
    from gpuforest._kernels.cuda import CudaKernels

    usual_seconds, usual_digest = _usual_fit(contender, scale)
    with mock.patch.object(CudaKernels, "tuning", CudaKernels.tuning._replace(**change)):
        seconds, digest = _timed_fit(contender, scale)
    if digest != usual_digest:
        return Outcome(FAILED, "the forest differs from that of the default sizes", {})
    summary = f"{describe_time(seconds)}, against {describe_time(usual_seconds)} by default"
    details = {"best_seconds": seconds, "default_seconds": usual_seconds}
    return Outcome(PASSED, summary, details | {"defaults": CudaKernels.tuning._asdict()})


def _timed_fit(contender: Contender, scale: float) -> tuple[float, bytes]:
    """The best time, and a digest of the trees."""
    fit, _ = _prepare(contender, SWEPT_WORKLOAD, scale)
    seconds, digest = min(_seconds_of_calls(fit)), hashlib.sha256()
    for array in fit()._forest.routes:
        digest.update(HOST.put(array))
    return seconds, digest.digest()


_usual_fit = functools.cache(_timed_fit)
