"""Peak memory of a block of code, above what the process held when the block began."""

import ctypes
import gc
import platform
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_DEVICE_POLL_SECONDS = 0.002


@dataclass
class Peak:
    bytes: int | None = None  # set when the block ends, where it can be measured


@contextmanager
def host_peak() -> Iterator[Peak]:
    """Resident memory, from the kernel's own high-water mark. Needs Linux and glibc."""
    peak = Peak()
    before = _reset_high_water_mark()
    yield peak
    if before is not None:
        peak.bytes = max(0, _high_water_mark() - before)


def peak_mebibytes(work: Callable[[], object]) -> str:
    """The peak resident memory of one call, as text."""
    with host_peak() as peak:
        work()
    return "unknown" if peak.bytes is None else f"{peak.bytes / 2**20:,.0f} MiB"


def _reset_high_water_mark() -> int | None:
    if not _GLIBC:
        return None
    gc.collect()
    _GLIBC.malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
        return _high_water_mark()
    except OSError:
        return None


def _high_water_mark() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    if not found:
        raise OSError("this kernel reports no VmHWM")
    return int(found[1]) * 1024


def release_device_memory() -> None:
    """Return CuPy's cached blocks to the driver."""
    import cupy

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()


@contextmanager
def device_peak() -> Iterator[Peak]:
    """Device memory, polled from the driver so that every allocator is counted alike."""
    from cupy.cuda.runtime import memGetInfo

    release_device_memory()
    peak = Peak()
    free = [memGetInfo()[0]]
    finished = threading.Event()

    def poll() -> None:
        while not finished.wait(_DEVICE_POLL_SECONDS):
            free.append(memGetInfo()[0])

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        yield peak
    finally:
        finished.set()
        poller.join()
    peak.bytes = free[0] - min(*free, memGetInfo()[0])
