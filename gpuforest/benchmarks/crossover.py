"""The sizes from which a GPU beats the CPU on host data, and the CPU's seconds there."""

import math
from collections.abc import Callable
from functools import partial
from timeit import repeat
from typing import Any, NamedTuple

from gpuforest.benchmarks import report
from gpuforest.benchmarks.contenders import CPU, Contender
from gpuforest.benchmarks.measure import Case
from gpuforest.benchmarks.tables import MIN_ROWS, load_table
from gpuforest.benchmarks.workers import Workers

_ROWS = (300, 1_000, 3_000, 10_000, 30_000, 100_000, 200_000)


class Timing(NamedTuple):
    rows: int
    size: int
    seconds: float


class Crossover(NamedTuple):
    work: str
    unit: str
    cpu: list[Timing]
    gpu: list[Timing]

    @property
    def verdict(self) -> str:
        size = least_winning_size(self.cpu, self.gpu)
        at = next(timing for timing in self.cpu if timing.size == size) if size else self.cpu[-1]
        return (
            f"{self.work}: the GPU {'wins from' if size else 'still loses at'} {at.size:.1e} "
            f"{self.unit}, which takes the CPU {at.seconds:.2g} s."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "least_winning_size": least_winning_size(self.cpu, self.gpu),
            "cpu": [timing._asdict() for timing in self.cpu],
            "gpu": [timing._asdict() for timing in self.gpu],
        }


def measure(
    candidate: Contender, workers: Workers, trees: int, threads: int, scale: float
) -> list[Crossover]:
    cpu, gpu = (
        workers.call(time_each_size, contender, trees, threads, scale)
        for contender in (CPU, candidate)
    )
    return [
        Crossover("Fit", "rows x trees x candidate columns", cpu[0], gpu[0]),
        Crossover("Predict", "rows x trees", cpu[1], gpu[1]),
    ]


def section(candidate: Contender, workers: Workers, trees: int, threads: int, scale: float) -> str:
    parts = [
        f"## Where {candidate.name} overtakes {threads} CPU thread(s)",
        f"{trees} fully grown trees, from host arrays to host arrays, once CUDA has started.",
    ]
    for found in measure(candidate, workers, trees, threads, scale):
        lines = [
            {
                f"{found.work}: rows": f"{ours.rows:,}",
                "Size": f"{ours.size:.1e}",
                "CPU (ms)": f"{theirs.seconds * 1e3:.2f}",
                "GPU (ms)": f"{ours.seconds * 1e3:.2f}",
            }
            for theirs, ours in zip(found.cpu, found.gpu, strict=True)
        ]
        parts += report.markdown(lines), f"**{found.verdict}**"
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
    contender: Contender, trees: int, threads: int, scale: float
) -> tuple[list[Timing], list[Timing]]:
    """Fits of each height, then predictions of each height by the last of those fits."""
    case = Case(load_table("tall", scale), trees, None, threads)
    heights = sorted({min(len(case.table.y), max(MIN_ROWS, round(n * scale))) for n in _ROWS})
    X, y, model = case.table.X, case.table.y, case.build(contender, seed=0)
    per_row = case.trees * math.isqrt(X.shape[1])
    fits = [Timing(n, n * per_row, _best(partial(model.fit, X[:n], y[:n]))) for n in heights]
    predict = partial(case.predict, model)
    return fits, [Timing(n, n * case.trees, _best(partial(predict, X[:n]))) for n in heights]


def _best(work: Callable[[], Any]) -> float:
    """The first call may compile."""
    return min(repeat(work, number=1, repeat=3))
