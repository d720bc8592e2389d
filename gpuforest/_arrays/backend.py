"""Where arrays live, and moving them from one place to another."""

import contextlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import array_api_compat
import numpy as np

from gpuforest._arrays import Array, gpu, pool


class NoRoomError(ValueError):
    """Work was refused because it needs more memory than its place can spare."""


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
        if self.gpu_index is None:
            return contextlib.nullcontext()
        return gpu.made_current(self.gpu_index)

    def finish(self) -> None:
        """Wait for queued work, so that its results may be used from any stream."""
        if self.gpu_index is not None:
            with self.made_current():
                gpu.synchronize()

    def free_bytes(self) -> int:
        with self.made_current():
            return _free_host_bytes() if self.gpu_index is None else pool.free_bytes()

    def put(self, array: Array) -> Array:
        """`array` in this place: the same memory where that is possible, else a copy.

        float64 is never rounded. Where the place lacks that type, the array goes to the host.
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
            with source.made_current():  # Neither JAX nor another GPU takes an array with gaps.
                array = source.xp.ascontiguousarray(array)
        elif is_cupy:
            return self.put(self.xp.from_dlpack(_exportable(array)))
        return self.xp.asarray(self.xp.from_dlpack(_exportable(array)), device=self.device)

    def _lacks_float64(self) -> bool:
        """As JAX does unless `jax_enable_x64` is set, and PyTorch on Apple's GPUs."""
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
_ROOT = Path("/")
_CGROUP_VERSIONS = (
    ("", "sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    (
        r"(?:\w+,)*memory(?:,\w+)*",
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        ("total_rss", "total_shmem"),
    ),
)
"""Of cgroup v2 and v1: the controller, the mount, the limit, and what the kernel cannot reclaim."""
_NO_LIMIT = 2**62


def _free_host_bytes() -> int:
    """Linux kills a process that outgrows memory. Other systems swap, and so set no limit here."""
    free = sys.maxsize
    if (kilobytes := _number_in("proc/meminfo", "MemAvailable:")) is not None:
        free = 1024 * kilobytes
    # That is the whole machine's. A container, a Slurm job or a service has limits of its own.
    return max(0, min([free, *_free_bytes_of_cgroups()]))


def _free_bytes_of_cgroups() -> Iterator[int]:
    """Under the limit of this process's cgroup, and under those of the cgroups above it."""
    memberships = _text_of("proc/self/cgroup")
    for controller, mount, limit_file, held in _CGROUP_VERSIONS:
        found = re.search(rf"^\d+:{controller}:/(.*)", memberships, re.MULTILINE)
        own = PurePosixPath(found[1] if found else "")
        # A container may be told a path that it cannot see. Its own cgroup is then the top one.
        for folder in (f"{mount}/{each}" for each in (own, *own.parents)):
            limit = _number_in(f"{folder}/{limit_file}", "")
            if limit is not None and limit < _NO_LIMIT:
                yield limit - sum(_number_in(f"{folder}/memory.stat", name) or 0 for name in held)


def _text_of(file: str) -> str:
    try:
        return (_ROOT / file).read_text(errors="surrogateescape")
    except OSError:
        return ""


def _number_in(file: str, label: str) -> int | None:
    found = re.search(rf"^{label} *(\d+)", _text_of(file), re.MULTILINE)
    return int(found[1]) if found else None


def check_room(backend: Backend, n_rows: int, width: int, what: str, n_copies: int = 1) -> None:
    """Refuse a float64 matrix that the host has no memory for. A GPU refuses it by itself."""
    needed = 8 * n_rows * width * n_copies
    if (
        needed > _BYTES_WORTH_CHECKING
        and backend.is_host
        and needed > (free := backend.free_bytes())
    ):
        raise NoRoomError(
            f"{what} ({n_rows:,} x {width:,} values) need {needed:,} bytes of memory, but only "
            f"{free:,} are free."
        )


def on_gpu(index: int | None) -> Backend:
    """CuPy on a GPU; None is the current one."""
    return Backend(*gpu.open_device(index))


def working_backend(input_backend: Backend) -> Backend:
    """Where to work on arrays of any library: CuPy or NumPy, on the same memory if possible."""
    return (
        on_gpu(input_backend.gpu_index)
        if not input_backend.is_host and gpu.works_or_warns(input_backend.gpu_index)
        else HOST
    )


def backend_of(array: Any) -> Backend:
    """The place of an array. Frames, lists and lazy arrays count as NumPy's."""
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
    """A NumPy or CuPy view of memory that comes with no array library. Anything else as it is."""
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
