"""When a job on the CPU waits for the compiled kernels, and when it uses the portable ones.

The compiled kernels have two prices: importing numba, in each process, and compiling, once for an
installation. Jobs use the portable kernels until the time that they have spent there adds up to
the price. So a small job pays neither, a large job pays both at once, and a run of small jobs
loses about as much again as if it had known how long it would be. (This is the ski rental rule.)
"""

import contextvars
import functools
import logging
import os
import sys
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from time import perf_counter, process_time
from typing import NamedTuple, TypeVar

from gpuforest._arrays.backend import NoRoomError
from gpuforest._arrays.threads import cancelled_when, check_cancelled
from gpuforest._kernels import caching

Result = TypeVar("Result")

ALWAYS_COMPILE = "GPUFOREST_ALWAYS_COMPILE"
"""The environment variable that, set to 1, makes even the smallest job wait for the compiler."""

_SECONDS_TO_IMPORT = 0.4
_SECONDS_TO_COMPILE = {
    "split_nodes": 10.0,
    "_route": 2.0,
    "_explain": 3.0,
    "_sweep": 2.0,
    "_add_changes": 2.0,
}
"""The main kernel of each kind of job, by the start of its name."""
_SECONDS_FOR_OTHER_KERNELS = 1.0
_OVERRUN = 3.0  # A job may take this many times its estimate before it is judged again.


class Workload(NamedTuple):
    """A job's main kernel, and an estimate of the job's time on the portable kernels."""

    kernel: str
    seconds: float


class NotCompiledError(Exception):
    """A kernel is not in the cache, and the job is too small to wait for it."""


@dataclass
class _Attempt:
    job: Workload
    has_paid: bool = False
    """Whether it has compiled its main kernel, after which it compiles whatever else it needs."""


current = contextvars.ContextVar[_Attempt | None]("attempt", default=None)
"""The job that this thread is working on, if its size decides whether it may compile."""


class _Stopwatch:
    """It leaves out time spent waiting for a core, as a busy machine would compile slowly too."""

    def __init__(self, limit: float) -> None:
        self._limit, self._wall, self._cpu = limit, perf_counter(), process_time()

    @property
    def seconds(self) -> float:
        return min(perf_counter() - self._wall, process_time() - self._cpu)

    def has_run_out(self) -> bool:
        return self.seconds > self._limit


_spent_in_process = caching.SpentTime()
_compiled: set[str] = set()
"""The main kernels that are known to be compiled, for some argument types."""


@functools.cache
def _spent_before_compiling(kernel: str) -> caching.SpentTime:
    return caching.SpentTime(f"cpu-{kernel}")


def _is_imported() -> bool:
    return "gpuforest._kernels.cpu" in sys.modules


def _is_compiled(kernel: str) -> bool:
    if kernel not in _compiled and caching.has_entry(kernel):
        _compiled.add(kernel)
    return kernel in _compiled


def _unpaid_import() -> float:
    return 0.0 if _is_imported() else _SECONDS_TO_IMPORT - _spent_in_process.seconds


def _unpaid_compiling(kernel: str) -> float:
    return _SECONDS_TO_COMPILE[kernel] - _spent_before_compiling(kernel).seconds


def run(job: Workload, compiled: Callable[[], Result], portable: Callable[[], Result]) -> Result:
    """Do a job in one of two ways, which give the same result and can be given up half way."""
    if os.environ.get(ALWAYS_COMPILE) == "1":
        return compiled()
    while True:
        must_compile = not _is_compiled(job.kernel)
        unpaid = max(_unpaid_import(), _unpaid_compiling(job.kernel) if must_compile else 0.0)
        if job.seconds >= unpaid:
            try:
                return _as_current(job, compiled)
            except NotCompiledError:  # The cache is for other types, or another processor.
                must_compile, unpaid = True, _unpaid_compiling(job.kernel)
        watch = _Stopwatch(max(unpaid, _OVERRUN * job.seconds, _SECONDS_TO_IMPORT))
        try:
            with cancelled_when(watch.has_run_out):
                return _as_current(job, portable)
        except CancelledError:  # The estimate was far too low.
            check_cancelled()
            job = job._replace(seconds=watch.seconds)
        except (MemoryError, NoRoomError):  # The compiled kernels need less memory.
            break
        finally:
            _spent_in_process.add(seconds := watch.seconds)
            if must_compile:
                _spent_before_compiling(job.kernel).add(seconds)
    return compiled()


def _as_current(job: Workload, work: Callable[[], Result]) -> Result:
    token = current.set(_Attempt(job))
    try:
        return work()
    finally:
        current.reset(token)


def before_compiling(name: str) -> None:
    """Raise `NotCompiledError`, unless this kernel is worth its wait to the current job."""
    main = next(filter(name.startswith, _SECONDS_TO_COMPILE), None)
    if (attempt := current.get()) and not attempt.has_paid:
        job, price = attempt.job, _SECONDS_TO_COMPILE.get(main or "", _SECONDS_FOR_OTHER_KERNELS)
        spent = _spent_before_compiling(job.kernel)
        if spent.seconds + job.seconds < price:
            raise NotCompiledError(name)
        if main == job.kernel:  # Other argument types must earn their own wait.
            spent.add(-spent.seconds)
            attempt.has_paid = True
    if main:
        _compiled.add(main)
    _explain_the_wait()


@functools.cache
def _explain_the_wait() -> None:
    logging.getLogger("gpuforest").warning(
        "gpuforest is compiling its kernels for this machine and this kind of data, which takes "
        "some seconds. They are kept on disk if it is writable, so that later runs do not wait."
    )
