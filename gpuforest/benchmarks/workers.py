"""A process for each contender, so that they share no memory and one can be stopped alone."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from ctypes import c_double
from math import inf
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from tqdm import tqdm

from gpuforest._arrays import gpu
from gpuforest.benchmarks import compile_time, memory
from gpuforest.benchmarks.contenders import Contender

T = TypeVar("T")

STOPPED = "stopped at the time limit"


class Failure(Exception):
    """A contender raised, crashed or ran out of time."""


class OutOfTime(Failure):
    """The whole run's time was spent before a call had used its own."""


class _Worker(NamedTuple):
    executor: ProcessPoolExecutor
    process_id: int
    seconds_compiling: c_double


class Workers:
    """Runs each call within `time_limit` seconds, and all within `total_limit`.

    Compiling counts only towards the second limit. Calls for different contenders may come from
    different threads.
    """

    def __init__(self, time_limit: float, total_limit: float = inf) -> None:
        self._time_limit = time_limit
        self._deadline = monotonic() + total_limit
        self._running: dict[str, _Worker] = {}
        self._lock = threading.RLock()  # Held while a process starts or stops.
        self.ration: Callable[[Callable[..., Any], Contender], float] = lambda *_: inf
        """A tighter limit for some calls."""

    def seconds_left(self) -> float:
        return self._deadline - monotonic()

    @contextmanager
    def keeping(self, seconds: float) -> Iterator[None]:
        """Keep some of the whole run's time for the calls that follow this block."""
        self._deadline -= seconds
        try:
            yield
        finally:
            self._deadline += seconds

    def call(self, function: Callable[..., T], contender: Contender, *arguments: Any) -> T:
        """`function(contender, *arguments)` in the contender's process, or `Failure`.

        The process is replaced after any failure, since its CUDA context may be beyond repair.
        """
        limit = min(self._time_limit, self.ration(function, contender))
        try:
            with self._lock:
                if self.seconds_left() <= 0:
                    raise OutOfTime("the whole run's time was spent before it began")
                worker = self._worker(contender)
                began, compiled_before = monotonic(), worker.seconds_compiling.value
                future = worker.executor.submit(_call, function, contender, *arguments)
            own_left = limit
            while not wait([future], timeout=min(own_left, self.seconds_left())).done:
                elapsed = monotonic() - began
                own_left = limit - elapsed + worker.seconds_compiling.value - compiled_before
                if own_left <= 0:
                    raise Failure(f"{STOPPED} of {limit:.3g} s")
                if self.seconds_left() <= 0:
                    raise OutOfTime(f"{STOPPED} of the whole run, after {elapsed:.0f} s")
            return future.result()
        except Exception as error:
            self._stop(contender.name)
            if isinstance(error, Failure):
                raise
            raise Failure(_describe(error)) from error

    def refresh(self, contender: Contender) -> None:
        """Make the contender's next peak memory that of a fresh process."""
        if _starts_afresh(contender):
            self._stop(contender.name)

    def close(self) -> None:
        with self._lock:
            self._deadline = -inf  # Or a thread that is still calling would start a new process.
            for name in list(self._running):
                self._stop(name)

    def _worker(self, contender: Contender) -> _Worker:
        if contender.name not in self._running:
            # A fork server imports scikit-learn once for all the processes that start afresh.
            afresh = _starts_afresh(contender)
            method = "forkserver" if afresh and os.name != "nt" else "spawn"
            context: Any = multiprocessing.get_context(method)
            context.set_forkserver_preload(["gpuforest.benchmarks.measure", "sklearn.ensemble"])
            with nullcontext() if afresh else memory.one_arena_for_new_processes():
                seconds = context.RawValue(c_double)
                executor = ProcessPoolExecutor(1, context, _set_up, (seconds,))
                process_id = executor.submit(os.getpid).result()
            self._running[contender.name] = _Worker(executor, process_id, seconds)
        return self._running[contender.name]

    def _stop(self, name: str) -> None:
        with self._lock:
            if name in self._running:
                executor, process_id, _ = self._running.pop(name)
                with suppress(OSError):  # It has ended by itself.
                    os.kill(process_id, signal.SIGTERM)
                executor.shutdown()


def _starts_afresh(contender: Contender) -> bool:
    # CPU peers start quickly, and oneDAL's allocator keeps what it has used. The others would
    # compile again or set CUDA up again, so they stay, and hand back their free memory instead.
    return contender.is_peer and not contender.on_gpu


def _set_up(seconds_compiling: c_double) -> None:
    compile_time.start_counting(seconds_compiling)
    # tqdm would make a named semaphore, and Python warns of one that a killed process leaves.
    tqdm.set_lock(threading.RLock())


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _call(function: Callable[..., T], contender: Contender, *arguments: Any) -> T:
    try:
        result = function(contender, *arguments)
        if contender.on_gpu and not gpu.problem():
            memory.release_device_memory()  # the next contender needs the whole device
    except Exception as error:  # Not every error of CUDA's libraries can be unpickled.
        raise Failure(_describe(error)) from error
    return result
