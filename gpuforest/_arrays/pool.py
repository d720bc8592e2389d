"""CuPy's memory pool, which keeps every freed block. Other libraries cannot use those."""

import contextlib
import threading

_MOST_SPARE_BYTES = 2**28  # Less than CUDA itself takes in each process.
_MOST_SPARE_SHARE = 1 / 32


class _Watched(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.sizes: dict[int, int] = {}
        """The size of each GPU's pool when this thread's present call first used that GPU."""


_watched = _Watched()
_grown: dict[int, int] = {}
"""What gpuforest has added to each GPU's pool since it last trimmed it."""


def free_bytes() -> int:
    """Memory that the current GPU can still give, counting what the pool holds unused."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def watch(index: int) -> None:
    """Note that this thread is about to use a GPU."""
    if index not in _watched.sizes:
        import cupy

        with cupy.cuda.Device(index):
            _watched.sizes[index] = cupy.get_default_memory_pool().total_bytes()


class Trimming:
    """A context that ends with `trim`. One inside another leaves that to the outer one."""

    def __init__(self, keep_some: bool) -> None:
        self._keep_some = keep_some

    def __enter__(self) -> None:
        _watched.depth += 1

    def __exit__(self, *_: object) -> None:
        _watched.depth -= 1
        if _watched.sizes and not _watched.depth:
            trim(self._keep_some)
            _watched.sizes.clear()


def trim(keep_some: bool) -> None:
    """Give unused blocks back to the driver, if this thread's call made the pool grow.

    A pool that was large enough is as the user made it, and is left alone. With `keep_some`, so is
    one that has grown only a little: repeated predictions then allocate nothing.
    """
    for index, before in _watched.sizes.items():
        # CUDA's errors are RuntimeErrors. A broken GPU must not spoil a result from the CPU.
        with contextlib.suppress(RuntimeError):
            _trim(index, before, keep_some)


def _trim(index: int, before: int, keep_some: bool) -> None:
    import cupy

    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Device(index) as device:
        if (growth := pool.total_bytes() - before) <= 0:
            return
        _grown[index] = _grown.get(index, 0) + growth
        allowed = min(_MOST_SPARE_BYTES, _MOST_SPARE_SHARE * device.mem_info[1])
        if not keep_some or min(_grown[index], pool.free_bytes()) > allowed:
            pool.free_all_blocks()
            _grown[index] = 0
