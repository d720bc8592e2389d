"""Where arrays live, and moving them from one place to another."""

import contextlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import array_api_compat
import array_api_compat.numpy
import numpy as np

from gpuforest._arrays import Array, gpu


@dataclass(frozen=True)
class Place:
    """An array library and one of its devices."""

    xp: Any
    device: Any
    gpu_index: int | None = None

    @property
    def name(self) -> str:
        return "cpu" if self.gpu_index is None else f"cuda:{self.gpu_index}"

    def made_current(self) -> contextlib.AbstractContextManager[Any]:
        if self.gpu_index is None:
            return contextlib.nullcontext()
        return gpu.made_current(self.gpu_index)

    def free_bytes(self) -> int:
        return _free_host_bytes() if self.gpu_index is None else gpu.free_bytes()

    def put(self, array: Array) -> Array:
        """`array` in this place: the same memory where that is possible, else a copy."""
        source = place_of(array)
        if source == self:
            return array
        if source.gpu_index is None or self.gpu_index is None:
            return self.xp.asarray(to_host(array), device=self.device)
        return self.xp.asarray(self.xp.from_dlpack(array), device=self.device)

    def empty(self, shape: int | tuple[int, ...], dtype: str) -> Array:
        if self is HOST:  # The loop asks for many small arrays; this saves the wrapper's time.
            return np.empty(shape, dtype)
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: str) -> Array:
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: str) -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def arange(self, stop: int, dtype: str = "int64") -> Array:
        return self.xp.arange(stop, dtype=getattr(self.xp, dtype), device=self.device)


HOST = Place(array_api_compat.numpy, "cpu")


def _free_host_bytes() -> int:
    """Linux kills a process that outgrows memory. Other systems swap, and so set no limit here."""
    with contextlib.suppress(OSError):
        if free := re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text()):
            return 1024 * int(free[1])
    return sys.maxsize


def on_gpu(index: int | None) -> Place:
    """CuPy on a GPU; None is the current one."""
    return Place(*gpu.open_device(index))


def place_of(array: Any) -> Place:
    """The place of an array. Frames and lists count as NumPy's."""
    if isinstance(array, np.ndarray | np.generic) or not array_api_compat.is_array_api_obj(array):
        return HOST
    xp = array_api_compat.array_namespace(array)
    return Place(xp, array_api_compat.device(array), gpu.index_of(array))


def to_host(array: Any) -> Any:
    """An array of any library as a NumPy array. Frames and lists pass through."""
    if place_of(array) is HOST:
        return array
    if array_api_compat.is_cupy_array(array):
        return array.get()
    return np.from_dlpack(array, device="cpu")
