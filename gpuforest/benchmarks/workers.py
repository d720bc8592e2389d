"""A process for each contender, so that they share no memory and one can be stopped alone.

Each has a plain pipe. A `ProcessPoolExecutor` can wait for ever on a process that was killed.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from ctypes import c_double
from math import inf
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from tqdm import tqdm

from gpuforest._arrays import gpu
from gpuforest.benchmarks import compile_time, memory
from gpuforest.benchmarks.contenders import Contender

T = TypeVar("T")

STOPPED = "stopped at the time limit"
_SECONDS_TO_END = 3


class Failure(Exception):
    """A contender raised, crashed or ran out of time. A note holds its traceback, if it has one."""


class OutOfTime(Failure):
    """The whole run's time was spent before a call had used its own."""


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
        with self._lock:
            if self.seconds_left() <= 0:
                raise OutOfTime("the whole run's time was spent before it began")
            worker = self._worker(contender)
        try:
            worker.pipe.send((function, contender, arguments))
            answer = self._await_answer(worker, limit)
        except (EOFError, OSError):
            worker.process.join(_SECONDS_TO_END)
            answer = Failure(f"its process crashed, with exit code {worker.process.exitcode}")
        if isinstance(answer, Failure):
            self._stop(contender.name)
            raise answer
        return answer

    def _await_answer(self, worker: _Worker, limit: float) -> Any:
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
            (pipe, other_end), seconds = context.Pipe(), context.RawValue(c_double)
            process = context.Process(target=_serve, args=(other_end, seconds))
            with other_end, nullcontext() if afresh else memory.one_arena_for_new_processes():
                process.start()
            self._running[contender.name] = _Worker(process, pipe, seconds)
        return self._running[contender.name]

    def _stop(self, name: str) -> None:
        with self._lock:
            if name in self._running:
                process = self._running.pop(name).process
                process.kill()
                process.join(_SECONDS_TO_END)


def _starts_afresh(contender: Contender) -> bool:
    # CPU peers start quickly, and oneDAL's allocator keeps what it has used. The others would
    # compile again or set CUDA up again, so they stay, and hand back their free memory instead.
    return contender.is_peer and not contender.on_gpu


def _serve(pipe: Connection, seconds_compiling: c_double) -> None:
    """Answer calls until the parent kills this process, or ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too.
    # tqdm would make a named semaphore, and Python warns of one that a killed process leaves.
    tqdm.set_lock(threading.RLock())
    compile_time.start_counting(seconds_compiling)
    while True:
        try:
            pipe.send(_call(*pipe.recv()))
        except EOFError:
            return
        except Exception as error:  # Not every error of CUDA's libraries can be unpickled.
            failure = Failure(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            pipe.send(failure)


def _call(function: Callable[..., T], contender: Contender, arguments: tuple[Any, ...]) -> T:
    result = function(contender, *arguments)
    if contender.on_gpu and not gpu.problem():
        memory.release_device_memory()  # the next contender needs the whole device
    return result
