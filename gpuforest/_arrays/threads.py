"""Plain threads for kernels that release the GIL.

numba's own parallel layers are not all safe under fork or with concurrent callers.

Python handles Ctrl-C only in the main thread, and only between calls to compiled code. Long work
therefore runs in other threads while the main thread waits. If the wait is interrupted, those
threads stop before their next item.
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

_cancel_tests = contextvars.ContextVar[tuple[Callable[[], bool], ...]]("cancel_tests", default=())
"""For each enclosing thread pool or `cancelled_when`, whether its work is cancelled."""


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for."""
    if n_jobs is not None:
        n_jobs = int(n_jobs)  # A NumPy integer would overflow once it is multiplied by bytes.
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    # joblib limits the threads of its worker processes through this variable.
    limit, n_cores = os.environ.get("OMP_NUM_THREADS", ""), joblib.cpu_count()
    if worker := dask_worker():
        limit = str(worker.state.nthreads)
    return max(1, min(n_cores, int(limit))) if limit.isdecimal() else n_cores


def dask_worker() -> Any:
    """The Dask worker whose task this thread is running, or None."""
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with contextlib.suppress(ValueError):
            return get_worker()
    return None


def check_cancelled() -> None:
    """Stop this thread's work if its result is no longer wanted, after an error or Ctrl-C."""
    for is_cancelled in _cancel_tests.get():
        if is_cancelled():
            raise CancelledError


@contextlib.contextmanager
def cancelled_when(is_due: Callable[[], bool]) -> Generator[None, None, None]:
    """Cancel the work in this block at the first `check_cancelled` at which `is_due` is true."""
    token = _cancel_tests.set((*_cancel_tests.get(), is_due))
    try:
        yield
    finally:
        _cancel_tests.reset(token)


def each_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int, slow: bool = False
) -> Generator[Result, None, None]:
    """Yield `function` of each item, in order. Closing the iterator cancels the rest.

    `slow` keeps even a single item off the main thread, so that Ctrl-C need not wait for it. Use
    it only for work on the host: CuPy's current device and stream differ in another thread.
    """
    main = threading.main_thread()  # Once it has ended, Python starts no more pools.
    frees_main_thread = slow and threading.current_thread() is main
    if (min(n_threads, len(items)) <= 1 and not frees_main_thread) or not main.is_alive():
        for item in items:
            check_cancelled()
            yield function(item)
        return
    cancelled = threading.Event()
    context = contextvars.copy_context()  # The threads see their caller's context variables.
    context.run(_cancel_tests.set, (*_cancel_tests.get(), cancelled.is_set))

    def work_on(item: Item) -> Result:
        check_cancelled()
        return function(item)

    pool = ThreadPoolExecutor(n_threads, "gpuforest")
    try:
        yield from pool.map(lambda item: context.copy().run(work_on, item), items)
    except MemoryError:
        cancelled.set()
        pool.shutdown(cancel_futures=True)  # Wait for the threads' memory, as the caller may retry.
        raise
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    if len(items) == 1:  # A one-row prediction would notice the cost of the generator.
        check_cancelled()
        return [function(items[0])]
    return list(each_in_threads(function, items, n_threads))


def interruptibly(function: Callable[[], Result], slow: bool) -> Result:
    """Call `function`. If it is `slow`, as in `each_in_threads`, Ctrl-C need not wait for it."""
    if not slow:
        return function()
    (result,) = each_in_threads(lambda call: call(), [function], 1, slow)
    return result


def even_ranges(total: int, longest: int, n_threads: int = 1) -> list[range]:
    """Divide `range(total)` into near-equal parts, the same number for each thread."""
    if n_threads == 1 and 0 < total <= longest:
        return [range(total)]
    rounds = -(-total // (max(1, longest) * n_threads))
    parts = min(total, rounds * n_threads)
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]


def even_slices(total: int, longest: int, n_threads: int = 1) -> list[slice]:
    return [slice(part.start, part.stop) for part in even_ranges(total, longest, n_threads)]
