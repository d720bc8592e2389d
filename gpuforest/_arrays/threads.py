"""Plain threads for kernels that release the GIL.

numba's own parallel layers are not all safe under fork or with concurrent callers.

Python hears Ctrl-C only in the main thread, and only between calls to compiled code. So long work
goes to other threads while that one waits. When it stops waiting, they stop at their next item.
"""

import contextlib
import contextvars
import os
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_abandoned = contextvars.ContextVar[tuple[threading.Event, ...]]("abandoned", default=())
"""An event for each pool that this thread works for, set once nobody waits for that pool."""


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for."""
    if n_jobs is not None:
        n_jobs = int(n_jobs)  # A NumPy integer would overflow once it is multiplied by bytes.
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


def check_cancelled() -> None:
    """Stop this thread's work if its result is no longer wanted, after an error or Ctrl-C."""
    for event in _abandoned.get():
        if event.is_set():
            raise CancelledError


def each_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int, slow: bool = False
) -> Generator[Result, None, None]:
    """Yield `function` of each item, in order. Closing the iterator drops the items not begun.

    `slow` says that one item may take longer than Ctrl-C should wait. It is for work on the host:
    CuPy's current device and stream do not carry over to another thread.
    """
    main = threading.main_thread()  # Once it has ended, Python starts no more pools.
    must_listen = slow and threading.current_thread() is main
    if (min(n_threads, len(items)) <= 1 and not must_listen) or not main.is_alive():
        for item in items:
            check_cancelled()
            yield function(item)
        return
    abandoned = threading.Event()
    events = (*_abandoned.get(), abandoned)

    def work_on(item: Item) -> Result:
        check_cancelled()
        return function(item)

    pool = ThreadPoolExecutor(n_threads, "gpuforest", _abandoned.set, (events,))
    try:
        yield from pool.map(work_on, items)
    except MemoryError:
        abandoned.set()
        pool.shutdown(cancel_futures=True)  # The caller may try again, once the others let go.
        raise
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    return list(each_in_threads(function, items, n_threads))


def interruptibly(function: Callable[[], Result], slow: bool) -> Result:
    """Call `function`. If it is `slow`, as in `each_in_threads`, Ctrl-C need not wait for it."""
    if not slow:
        return function()
    (result,) = each_in_threads(lambda call: call(), [function], 1, slow)
    return result


def even_ranges(total: int, longest: int, n_threads: int = 1) -> list[range]:
    """Cut `range(total)` into near-equal parts, the same number for each thread."""
    rounds = -(-total // (max(1, longest) * n_threads))
    parts = min(total, rounds * n_threads)
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]
