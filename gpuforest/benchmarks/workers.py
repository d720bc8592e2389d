"""A process for each contender, so that they share no memory and one can be stopped alone.

Each has a plain pipe. A `ProcessPoolExecutor` can wait for ever on a process that was killed.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_double
from math import inf
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from time import monotonic, sleep
from typing import Any, NamedTuple, TypeVar
from unittest import mock

from tqdm import tqdm

from gpuforest._arrays import gpu
from gpuforest.benchmarks.contenders import Contender
from gpuforest.benchmarks.measure import release_device_memory

T = TypeVar("T")

STOPPED = "stopped at the time limit"
_SECONDS_TO_END = 3
_SECONDS_BETWEEN_SAMPLES = 0.25
# `malloc_trim` leaves the top of each thread's arena resident, and a later fit would reuse that
# memory unmeasured. `mallopt` would come too late, because imports already start threads.
_ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}


class Failure(Exception):
    """A contender raised, crashed or ran out of time. A note holds its traceback, if it has one."""


class OutOfTime(Failure):
    """The time limit of the whole run was reached before that of the call."""


class _Worker(NamedTuple):
    process: BaseProcess
    pipe: Connection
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
        self.limit_for: Callable[[Callable[..., Any], Contender], float] = lambda *_: inf
        """Gives a lower time limit for a function and a contender."""

    def seconds_left(self) -> float:
        return self._deadline - monotonic()

    @contextmanager
    def reserving(self, seconds: float) -> Iterator[None]:
        """Reserve some of the whole run's time for the calls that follow this block."""
        self._deadline -= seconds
        try:
            yield
        finally:
            self._deadline += seconds

    def call(self, function: Callable[..., T], contender: Contender, *arguments: Any) -> T:
        """`function(contender, *arguments)` in the contender's process, or `Failure`.

        The process is replaced after any failure, since its CUDA context may be beyond repair.
        """
        limit = min(self._time_limit, self.limit_for(function, contender))
        with self._lock:
            if self.seconds_left() <= 0:
                raise OutOfTime("the whole run's time was spent before it began")
            worker = self._worker(contender)
        try:
            worker.pipe.send((function, contender, arguments))
            reply = self._await_reply(worker, limit)
        except (EOFError, OSError):
            worker.process.join(_SECONDS_TO_END)
            reply = Failure(f"its process crashed, with exit code {worker.process.exitcode}")
        if isinstance(reply, Failure):
            self._stop(contender.name)
            raise reply
        return reply

    def _await_reply(self, worker: _Worker, limit: float) -> Any:
        began, compiled_before, left = monotonic(), worker.seconds_compiling.value, limit
        while not worker.pipe.poll(max(0, min(left, self.seconds_left()))):
            elapsed = monotonic() - began
            left = limit - elapsed + worker.seconds_compiling.value - compiled_before
            if left <= 0:
                return Failure(f"{STOPPED} of {limit:.3g} s")
            if self.seconds_left() <= 0:
                return OutOfTime(f"{STOPPED} of the whole run, after {elapsed:.0f} s")
        return worker.pipe.recv()

    def refresh(self, contender: Contender) -> None:
        """Make the contender's next peak memory that of a fresh process."""
        if contender.is_restarted:
            self._stop(contender.name)

    def close(self) -> None:
        with self._lock:
            self._deadline = -inf  # Or a thread that is still calling would start a new process.
            for name in list(self._running):
                self._stop(name)

    def _worker(self, contender: Contender) -> _Worker:
        if contender.name not in self._running:
            # A fork server imports scikit-learn once for all the processes that are restarted.
            method = "forkserver" if contender.is_restarted and os.name != "nt" else "spawn"
            context: Any = multiprocessing.get_context(method)
            context.set_forkserver_preload(["gpuforest.benchmarks.measure", "sklearn.ensemble"])
            (pipe, other_end), seconds = context.Pipe(), context.RawValue(c_double)
            process = context.Process(target=_serve, args=(other_end, seconds))
            variables = {} if contender.is_restarted else _ONE_ARENA
            with other_end, mock.patch.dict(os.environ, variables):
                process.start()
            self._running[contender.name] = _Worker(process, pipe, seconds)
        return self._running[contender.name]

    def _stop(self, name: str) -> None:
        with self._lock:
            if name in self._running:
                process = self._running.pop(name).process
                process.kill()
                process.join(_SECONDS_TO_END)


def _serve(pipe: Connection, seconds_compiling: c_double) -> None:
    """Run calls until the parent kills this process, or ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    # tqdm would make a named semaphore, and Python warns of one that a killed process leaves.
    tqdm.set_lock(threading.RLock())
    threading.Thread(target=_count_compile_time, args=[seconds_compiling], daemon=True).start()
    while True:
        try:
            function, contender, arguments = pipe.recv()
            result = function(contender, *arguments)
            if contender.on_gpu and not gpu.problem():
                release_device_memory()  # The next contender needs the whole device.
            pipe.send(result)
            del arguments, result  # They must not count towards the next call's memory.
        except EOFError:
            return
        except Exception as error:  # Not every error of CUDA's libraries can be unpickled.
            failure = Failure(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            pipe.send(failure)


def _count_compile_time(total: c_double) -> None:
    """Sample the threads' stacks, so that slow compiling does not look like a hang.

    numba, numba-cuda and CuPy all compile inside a function whose name starts with "compile".
    """
    while True:
        began = monotonic()
        sleep(_SECONDS_BETWEEN_SAMPLES)
        if any(
            frame.f_code.co_name.lstrip("_").startswith("compile")
            for innermost in sys._current_frames().values()
            for frame, _ in traceback.walk_stack(innermost)
        ):
            total.value += monotonic() - began
