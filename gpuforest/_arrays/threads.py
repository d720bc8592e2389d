"""Plain threads for kernels that release the GIL.

numba's own parallel layers are not all safe under fork or with concurrent callers.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    # joblib tells its worker processes their share of the cores in this variable.
    share, n_cores = os.environ.get("OMP_NUM_THREADS", ""), joblib.cpu_count()
    if worker := dask_worker():
        share = str(worker.state.nthreads)
    return max(1, min(n_cores, int(share))) if share.isdecimal() else n_cores


def dask_worker() -> Any:
    """The Dask worker whose task this thread is running, or None."""
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with contextlib.suppress(ValueError):
            return get_worker()
    return None


def each_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> Generator[Result, None, None]:
    """Yield `function` of each item, in order. Closing the iterator drops the items not begun."""
    if n_threads == 1 or len(items) <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(min(n_threads, len(items)), "gpuforest")
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    return list(each_in_threads(function, items, n_threads))


def even_ranges(total: int, longest: int, n_threads: int = 1) -> list[range]:
    """Cut `range(total)` into near-equal parts, the same number for each thread."""
    rounds = -(-total // (max(1, longest) * n_threads))
    parts = min(total, rounds * n_threads)
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]
