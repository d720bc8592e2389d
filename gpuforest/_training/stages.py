"""Where the time of a fit goes, for the benchmark."""

import contextlib
import threading
import time
from collections.abc import Iterator

from gpuforest._arrays.backend import Backend

_records: list[dict[str, float]] = []
_lock = threading.Lock()
_UNTIMED = contextlib.nullcontext()


@contextlib.contextmanager
def record_stages() -> Iterator[dict[str, float]]:
    """Collect the seconds spent in each stage, summed over threads.

    A GPU is waited for at the end of each stage, which slows the fit a little.
    """
    _records.append({})
    try:
        yield _records[-1]
    finally:
        _records.pop()


def stage(name: str, backend: Backend) -> contextlib.AbstractContextManager[None]:
    return _timed(name, backend) if _records else _UNTIMED


@contextlib.contextmanager
def _timed(name: str, backend: Backend) -> Iterator[None]:
    began = time.perf_counter()
    yield
    backend.finish()
    with _lock:
        for seconds in _records:
            seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - began
