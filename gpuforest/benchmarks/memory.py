"""The peak memory of a call, above what the process held when the call began."""

import contextlib
import ctypes
import gc
import platform
import re
import threading
from collections.abc import Callable
from pathlib import Path

from gpuforest._arrays import gpu

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_DEVICE_POLL_SECONDS = 0.002


def host_peak(work: Callable[[], object]) -> int | None:
    """Resident bytes, from the kernel's high-water mark. It is None without Linux and glibc."""
    before = None
    if _GLIBC:
        gc.collect()
        _GLIBC.malloc_trim(0)
        with contextlib.suppress(OSError, IndexError):  # Not every kernel has the mark.
            Path("/proc/self/clear_refs").write_text("5")  # This resets it.
            before = _high_water_mark()
    work()
    return None if before is None else max(0, _high_water_mark() - before)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def peak_mebibytes(work: Callable[[], object]) -> str:
    return "unknown" if (peak := host_peak(work)) is None else f"{peak / 2**20:,.0f} MiB"


def release_device_memory() -> None:
    """Return CuPy's cached blocks to the driver."""
    import cupy

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()


def device_peak(work: Callable[[], object]) -> int:
    """Device bytes, polled from the driver so that every allocator is counted alike."""
    release_device_memory()
    memory_info, finished = gpu.cuda().runtime.memGetInfo, threading.Event()
    free = [memory_info()[0]]

    def poll() -> None:
        while not finished.wait(_DEVICE_POLL_SECONDS):
            free.append(memory_info()[0])

    threading.Thread(target=poll).start()
    try:
        work()
    finally:
        finished.set()
    return free[0] - min(*free, memory_info()[0])
