"""Backends, each an array library on a device, and moving arrays between them."""

import contextlib
import functools
import os
import re
import sys
import time
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import array_api_compat
import numpy as np

from gpuforest._arrays import Array, gpu, pool


class NoRoomError(ValueError):
    """Work was refused because it needs more memory than its device has free."""


@dataclass(frozen=True)
class Backend:
    """An array library and one of its devices."""

    xp: Any
    device: Any
    gpu_index: int | None = None

    @property
    def name(self) -> str:
        return "cpu" if self.gpu_index is None else f"cuda:{self.gpu_index}"

    @property
    def is_host(self) -> bool:
        return self.gpu_index is None

    def made_current(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which CuPy, and so every kernel, works on this backend's GPU."""
        if self.gpu_index is None:
            return contextlib.nullcontext()
        pool.watch(self.gpu_index)
        return gpu.cuda().Device(self.gpu_index)

    def finish(self) -> None:
        """Wait for queued work, so that its results may be used from any stream."""
        if self.gpu_index is not None:
            with self.made_current():
                gpu.synchronize()

    def free_bytes(self) -> int:
        with self.made_current():
            return _free_host_bytes() if self.gpu_index is None else pool.free_bytes()

    def put(self, array: Array) -> Array:
        """`array` on this backend: the same memory where that is possible, else a copy.

        float64 is never rounded. If the backend lacks that type, the array goes to the host.
        """
        source = backend_of(array)
        if source is self or source == self:
            return array
        is_cupy = array_api_compat.is_cupy_namespace(self.xp)
        if self._lacks_float64() and array.dtype == source.xp.float64:
            is_torch = array_api_compat.is_torch_namespace(self.xp)
            return self.xp.asarray(to_host(array), device="cpu") if is_torch else to_host(array)
        if source.is_host and is_cupy:
            with self.made_current():
                return gpu.upload(np.asarray(to_host(array)))
        if source.is_host or self.is_host:
            return self.xp.asarray(to_host(array), device=self.device)
        if array_api_compat.is_cupy_array(array):
            with source.made_current():  # Neither JAX nor another GPU takes a strided array.
                array = source.xp.ascontiguousarray(array)
        elif is_cupy:
            return self.put(self.xp.from_dlpack(_exportable(array)))
        return self.xp.asarray(self.xp.from_dlpack(_exportable(array)), device=self.device)

    def _lacks_float64(self) -> bool:
        """JAX lacks it unless `jax_enable_x64` is set, and so does PyTorch on Apple's GPUs."""
        if array_api_compat.is_torch_namespace(self.xp):
            return self.device is not None and self.device.type == "mps"
        if array_api_compat.is_jax_namespace(self.xp):
            return self.xp.result_type(float) != np.float64
        return False

    def empty(self, shape: int | tuple[int, ...], dtype: str) -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def empty_fields(self, size: int, dtypes: tuple[str, ...]) -> list[Array]:
        xp, device = self.xp, self.device
        if xp is np:  # The level loop asks for many, and this way takes half the time.
            return [np.empty(size, dtype) for dtype in dtypes]
        return [xp.empty(size, dtype=getattr(xp, dtype), device=device) for dtype in dtypes]

    def full(self, shape: int | tuple[int, ...], value: float, dtype: str) -> Array:
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: str) -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def arange(self, stop: int, dtype: str = "int64") -> Array:
        return self.xp.arange(stop, dtype=getattr(self.xp, dtype), device=self.device)


HOST = Backend(np, "cpu")  # NumPy meets the standard by itself, and a wrapper would cost time.
_NUMPY_TYPES = (np.ndarray, np.generic)
_BYTES_WORTH_CHECKING = 2**26
_ROOT = ""  # Tests put a folder of their own before each path.
_CGROUP_VERSIONS = (
    ("", "sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    (
        r"(?:\w+,)*memory(?:,\w+)*",
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        ("total_rss", "total_shmem"),
    ),
)
"""For cgroup v2 and v1: the controller, the mount, the limit's file, and the unreclaimable uses."""
_NO_LIMIT = 2**62


def _free_host_bytes() -> int:
    """Linux kills a process that outgrows memory. Other systems swap, and so set no limit here."""
    kilobytes = _number_in(_text_of(f"{_ROOT}/proc/meminfo"), "MemAvailable:")
    free = sys.maxsize if kilobytes is None else 1024 * kilobytes
    # That is the whole machine's. A container, a Slurm job or a service has limits of its own.
    for limit, usage_file, uses in _cgroup_limits(_ROOT, int(time.monotonic())):
        usage = _text_of(usage_file)
        free = min(free, limit - sum(_number_in(usage, name) or 0 for name in uses))
    return max(0, free)


@functools.lru_cache(1)
def _cgroup_limits(root: str, second: int) -> list[tuple[int, str, tuple[str, str]]]:
    """The limits of this process's cgroups and their parents, read once in each `second`."""
    memberships, limits = _text_of(f"{root}/proc/self/cgroup"), []
    for controller, mount, limit_file, uses in _CGROUP_VERSIONS:
        found = re.search(rf"^\d+:{controller}:/(.*)", memberships, re.MULTILINE)
        own = PurePosixPath(found[1] if found else "")
        # A container may be told a path that it cannot see. Its own cgroup is then the top one.
        for folder in (f"{root}/{mount}/{each}" for each in (own, *own.parents)):
            limit = _number_in(_text_of(f"{folder}/{limit_file}"), "")
            if limit is not None and limit < _NO_LIMIT:
                limits.append((limit, f"{folder}/memory.stat", uses))
    return limits


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())
    return ""


def _number_in(text: str, label: str) -> int | None:
    found = re.search(rf"\n{label} *(\d+)", f"\n{text}")
    return int(found[1]) if found else None


def check_room(backend: Backend, n_rows: int, width: int, what: str, n_copies: int = 1) -> None:
    """Refuse a float64 matrix that the host has no memory for. A GPU refuses it by itself."""
    needed = 8 * n_rows * width * n_copies
    is_checked = needed > _BYTES_WORTH_CHECKING and backend.is_host
    if is_checked and needed > (free := backend.free_bytes()):
        raise NoRoomError(
            f"{what} ({n_rows:,} x {width:,} values) need {needed:,} bytes of memory, but only "
            f"{free:,} are free."
        )


def on_gpu(index: int | None) -> Backend:
    """CuPy on a GPU; None is the current one."""
    import array_api_compat.cupy as xp

    device = gpu.cuda().Device(index)
    return Backend(xp, device, device.id)


def working_backend(input_backend: Backend) -> Backend:
    """Where to work on arrays of any library: CuPy or NumPy, on the same memory if possible."""
    index = input_backend.gpu_index
    return on_gpu(index) if index is not None and gpu.works_or_warns(index) else HOST


def backend_of(array: Any) -> Backend:
    """The backend of an array. Frames, lists and lazy arrays count as NumPy's."""
    if isinstance(array, _NUMPY_TYPES) or not hasattr(type(array), "__dlpack_device__"):
        return HOST
    if not array_api_compat.is_array_api_obj(array):
        return HOST
    xp = array_api_compat.array_namespace(array)
    try:
        index = gpu.index_of(array)
    except BufferError:  # It is sharded, or on a device that DLPack has no name for.
        return Backend(xp, None)
    return Backend(xp, array_api_compat.device(array), index)


def adopted(data: Any) -> Any:
    """View a bare DLPack or CUDA buffer as a NumPy or CuPy array. Other data passes through."""
    if backend_of(data) is not HOST or isinstance(data, _NUMPY_TYPES):
        return data
    if hasattr(type(data), "__dlpack_device__"):
        return np.from_dlpack(data) if gpu.index_of(data) is None else gpu.adopt(data)
    return gpu.adopt(data) if hasattr(data, "__cuda_array_interface__") else data


def to_host(array: Any) -> Any:
    """An array of any library as a NumPy array. Frames and lists pass through."""
    if backend_of(array) is HOST:
        return array
    if array_api_compat.is_cupy_array(array):
        return array.get(order="A")  # Changing the order would take a second copy on the GPU.
    array = _exportable(array)
    if array_api_compat.is_torch_array(array):
        return array.numpy(force=True)
    if array_api_compat.is_jax_array(array):  # DLPack cannot gather one that is sharded.
        return np.asarray(array)
    return np.from_dlpack(array, device="cpu")


def _exportable(array: Array) -> Array:
    """`array` with no gradient, which DLPack refuses, and in a type that NumPy and CuPy have."""
    if array_api_compat.is_torch_array(array):
        array = array.detach()
    if "bfloat16" in str(array.dtype) or "float8" in str(array.dtype):
        xp = array_api_compat.array_namespace(array)
        return xp.astype(array, xp.float32)
    return array
