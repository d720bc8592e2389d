"""Counting the time that a worker spends compiling, so that a slow machine does not look hung."""

import sys
import threading
import time
import traceback
from ctypes import c_double

_SECONDS_BETWEEN_SAMPLES = 0.25


def start_counting(total: c_double) -> None:
    """Keep adding this process's seconds of compiling to `total`, which its parent shares."""

    def sample() -> None:
        while True:
            began = time.monotonic()
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
            if _is_compiling():
                total.value += time.monotonic() - began

    threading.Thread(target=sample, daemon=True).start()


def _is_compiling() -> bool:
    """numba, numba-cuda and CuPy all work inside a function whose name starts with that verb."""
    return any(
        frame.f_code.co_name.lstrip("_").startswith("compile")
        for innermost in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(innermost)
    )
