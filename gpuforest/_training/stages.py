"""Where the time of a fit goes, for the benchmark."""

import contextlib
import threading
import time
from collections.abc import Iterator

from gpuforest._arrays.place import Place

_records: list[dict[str, float]] = []
_lock = threading.Lock()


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


@contextlib.contextmanager
def stage(name: str, place: Place) -> Iterator[None]:
    began = time.perf_counter()
    yield
    for seconds in _records:
        place.finish()
        with _lock:
            seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - began
