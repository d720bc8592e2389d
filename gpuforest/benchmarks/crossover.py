"""The sizes from which a GPU beats the CPU on host data, and the CPU's seconds there."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from gpuforest.benchmarks.contenders import CPU, Contender
from gpuforest.benchmarks.measure import Case, seconds_of
from gpuforest.benchmarks.tables import MIN_ROWS, load_table
from gpuforest.benchmarks.workers import Workers

Timing = dict[str, Any]
"""The rows, the size of the work, and the seconds."""

_ROWS = (300, 1_000, 3_000, 10_000, 30_000, 100_000, 200_000)
_UNITS = {"Fit": "rows x trees x candidate columns", "Predict": "rows x trees"}


def measure(candidate: Contender, workers: Workers, *settings: Any) -> dict[str, dict[str, Any]]:
    """The findings for fits and for predictions, as JSON. `settings` go to `time_each_size`."""
    on_cpu, on_gpu = (workers.call(time_each_size, each, *settings) for each in (CPU, candidate))
    return {
        work: {"unit": unit, "least_winning_size": winning_size(cpu, gpu), "cpu": cpu, "gpu": gpu}
        for (work, unit), cpu, gpu in zip(_UNITS.items(), on_cpu, on_gpu, strict=True)
    }


def verdict(work: str, found: dict[str, Any]) -> str:
    size = found["least_winning_size"]
    at = next((timing for timing in found["cpu"] if timing["size"] == size), found["cpu"][-1])
    return (
        f"{work}: the GPU {'wins from' if size else 'still loses at'} {at['size']:.1e} "
        f"{found['unit']}, which takes the CPU {at['seconds']:.2g} s."
    )


def winning_size(cpu: list[Timing], gpu: list[Timing]) -> int | None:
    """The least size at which the GPU is faster, and at every greater one."""
    size = None
    for on_cpu, on_gpu in zip(reversed(cpu), reversed(gpu), strict=True):
        if on_gpu["seconds"] >= on_cpu["seconds"]:
            break
        size = on_gpu["size"]
    return size


def time_each_size(
    contender: Contender, trees: int, threads: int, scale: float
) -> tuple[list[Timing], list[Timing]]:
    """Fits of each number of rows, and then predictions by the last of those fits."""
    case = Case(load_table("tall", scale), trees, None, threads)
    X, y, model = case.table.X, case.table.y, case.build(contender)
    heights = sorted({min(len(y), max(MIN_ROWS, round(n * scale))) for n in _ROWS})
    per_row = trees * math.isqrt(X.shape[1])
    fits = [_timing(n, per_row, partial(model.fit, X[:n], y[:n])) for n in heights]
    return fits, [_timing(n, trees, partial(case.predict, model, X[:n])) for n in heights]


def _timing(rows: int, size_per_row: int, work: Callable[[], Any]) -> Timing:
    seconds = min(seconds_of(work) for _ in range(3))  # The first call may compile.
    return {"rows": rows, "size": rows * size_per_row, "seconds": seconds}
