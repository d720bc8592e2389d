"""A process for each contender, so that they share no memory and one can be stopped alone."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import nullcontext, suppress
from math import inf
from time import monotonic
from typing import Any, TypeVar

from gpuforest.benchmarks import memory
from gpuforest.benchmarks.contenders import Contender

T = TypeVar("T")

STOPPED = "stopped at the time limit"


class Failure(Exception):
    """A contender raised, crashed or ran out of time."""


class Workers:
    """Runs one call at a time, each within `time_limit` seconds and all within `total_limit`."""

    def __init__(self, time_limit: float, total_limit: float = inf) -> None:
        self._time_limit = time_limit
        self._deadline = monotonic() + total_limit
        self._running: dict[str, tuple[ProcessPoolExecutor, int]] = {}
        self.ration: Callable[[Callable[..., Any], Contender], float] = lambda *_: inf
        """A tighter limit for some calls."""

    def seconds_left(self) -> float:
        return self._deadline - monotonic()

    def call(self, function: Callable[..., T], contender: Contender, *arguments: Any) -> T:
        """`function(contender, *arguments)` in the contender's process, or `Failure`."""
        limit = min(self._time_limit, self.seconds_left(), self.ration(function, contender))
        if limit <= 0:
            raise Failure("not run: the whole run's time is spent")
        try:
            future = self._executor(contender).submit(_call, function, contender, *arguments)
            if wait([future], timeout=limit).done:
                return future.result()
            reason = f"{STOPPED} of {limit:.3g} s"
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
        self._stop(contender.name)
        raise Failure(reason)

    def refresh(self, contender: Contender) -> None:
        """Make the contender's next peak memory that of a fresh process."""
        if _starts_afresh(contender):
            self._stop(contender.name)

    def close(self) -> None:
        for name in list(self._running):
            self._stop(name)

    def _executor(self, contender: Contender) -> ProcessPoolExecutor:
        if contender.name not in self._running:
            # A fork server imports scikit-learn once for all the processes that start afresh.
            afresh = _starts_afresh(contender)
            method = "forkserver" if afresh and os.name != "nt" else "spawn"
            context: Any = multiprocessing.get_context(method)
            context.set_forkserver_preload(["gpuforest.benchmarks.measure", "sklearn.ensemble"])
            with nullcontext() if afresh else memory.one_arena_for_new_processes():
                executor = ProcessPoolExecutor(1, context)
                self._running[contender.name] = executor, executor.submit(os.getpid).result()
        return self._running[contender.name][0]

    def _stop(self, name: str) -> None:
        if name in self._running:
            executor, process = self._running.pop(name)
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGTERM)
            executor.shutdown()


def _starts_afresh(contender: Contender) -> bool:
    # CPU peers start quickly, and oneDAL's allocator keeps what it has used. The others would
    # compile again or set CUDA up again, so they stay, and hand back their free memory instead.
    return contender.is_peer and not contender.on_gpu


def _call(function: Callable[..., T], contender: Contender, *arguments: Any) -> T:
    result = function(contender, *arguments)
    if contender.on_gpu:
        memory.release_device_memory()  # the next contender needs the whole device
    return result
