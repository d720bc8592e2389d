"""Trimming CuPy's memory pool. It keeps every freed block, which other libraries cannot use."""

import contextlib
import threading

_MOST_SPARE_BYTES = 2**28  # Less than CUDA itself takes in each process.
_MOST_SPARE_FRACTION = 1 / 32


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.sizes: dict[int, int] = {}
        """The size of each GPU's pool when the current call first used that GPU."""


_thread_state = _ThreadState()
_grown: dict[int, int] = {}
"""What gpuforest has added to each GPU's pool since it last trimmed it."""


def free_bytes() -> int:
    """The current GPU's free memory, including the pool's unused blocks."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def watch(index: int) -> None:
    """Record the size of a GPU's pool before this thread uses it."""
    if index not in _thread_state.sizes:
        import cupy

        with cupy.cuda.Device(index):
            _thread_state.sizes[index] = cupy.get_default_memory_pool().total_bytes()


class Trimming:
    """A context that calls `trim` on exit. Of nested contexts, only the outermost does."""

    def __init__(self, keep_some: bool) -> None:
        self._keep_some = keep_some

    def __enter__(self) -> None:
        _thread_state.depth += 1

    def __exit__(self, *_: object) -> None:
        _thread_state.depth -= 1
        if _thread_state.sizes and not _thread_state.depth:
            trim(self._keep_some)
            _thread_state.sizes.clear()


def trim(keep_some: bool) -> None:
    """Give unused blocks back to the driver, if this thread's call made the pool grow.

    A pool that did not grow is left as the user made it. With `keep_some`, a pool that grew only a
    little is left too, so that repeated predictions allocate nothing.
    """
    for index, before in _thread_state.sizes.items():
        import cupy

        # CUDA's errors are RuntimeErrors. A broken GPU must not spoil a result from the CPU.
        with contextlib.suppress(RuntimeError), cupy.cuda.Device(index) as device:
            pool = cupy.get_default_memory_pool()
            if (growth := pool.total_bytes() - before) <= 0:
                continue
            _grown[index] = _grown.get(index, 0) + growth
            allowed = min(_MOST_SPARE_BYTES, _MOST_SPARE_FRACTION * device.mem_info[1])
            if not keep_some or min(_grown[index], pool.free_bytes()) > allowed:
                pool.free_all_blocks()
                _grown[index] = 0
