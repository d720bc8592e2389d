"""The sizes from which a GPU beats the CPU on host data, in the units of `device="auto"`."""

import math
from collections.abc import Callable
from functools import partial
from timeit import repeat
from typing import Any, NamedTuple

from gpuforest.benchmarks import report
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.measure import Case
from gpuforest.benchmarks.tables import MIN_ROWS, load_table
from gpuforest.benchmarks.workers import Workers

_ROWS = (300, 1_000, 3_000, 10_000, 30_000, 100_000, 200_000)


class Timing(NamedTuple):
    rows: int
    size: int
    seconds: float


def section(candidate: Contender, workers: Workers, trees: int, threads: int, scale: float) -> str:
    case = Case(load_table("tall", scale), trees, None, threads)
    heights = sorted({min(len(case.table.y), max(MIN_ROWS, round(n * scale))) for n in _ROWS})
    cpu, gpu = (
        workers.call(time_each_size, contender, case, heights)
        for contender in (CONTENDERS["gpuforest-cpu"], candidate)
    )
    parts = [
        f"## Where {candidate.name} overtakes {threads} CPU thread(s)",
        f"{trees} fully grown trees, from host arrays to host arrays, once CUDA has started.",
    ]
    units = {"Fit": "rows x trees x candidate columns", "Predict": "rows x trees"}
    for (work, unit), on_cpu, on_gpu in zip(units.items(), cpu, gpu, strict=True):
        lines = [
            {
                f"{work}: rows": f"{ours.rows:,}",
                "Size": f"{ours.size:.1e}",
                "CPU (ms)": f"{theirs.seconds * 1e3:.2f}",
                "GPU (ms)": f"{ours.seconds * 1e3:.2f}",
            }
            for theirs, ours in zip(on_cpu, on_gpu, strict=True)
        ]
        size = least_winning_size(on_cpu, on_gpu)
        verdict = f"wins from {size:.1e}" if size else f"still loses at {on_gpu[-1].size:.1e}"
        parts += report.markdown(lines), f"**{work}: the GPU {verdict} {unit}.**"
    return "\n\n".join(parts) + "\n"


def least_winning_size(cpu: list[Timing], gpu: list[Timing]) -> int | None:
    """The least size at which the GPU is faster, and at every greater one."""
    size = None
    for theirs, ours in zip(reversed(cpu), reversed(gpu), strict=True):
        if ours.seconds >= theirs.seconds:
            break
        size = ours.size
    return size


def time_each_size(
    contender: Contender, case: Case, heights: list[int]
) -> tuple[list[Timing], list[Timing]]:
    """Fits of each height, then predictions of each height by the last of those fits."""
    X, y, model = case.table.X, case.table.y, case.build(contender, seed=0)
    per_row = case.trees * math.isqrt(X.shape[1])
    fits = [Timing(n, n * per_row, _best(partial(model.fit, X[:n], y[:n]))) for n in heights]
    predict = partial(case.predict, model)
    return fits, [Timing(n, n * case.trees, _best(partial(predict, X[:n]))) for n in heights]


def _best(work: Callable[[], Any]) -> float:
    """The first call may compile."""
    return min(repeat(work, number=1, repeat=3))
