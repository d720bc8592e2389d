"""The one module that names the CUDA compiler, and through which every kernel is launched."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._arrays import gpu
from gpuforest._kernels.numba_internals import DiskCache
from gpuforest._rules import primitives
from gpuforest._rules.registry import Function, register_with

# numba-cuda 0.30.4 uses an alias that NumPy 2.5 removed, and a time unit that it deprecated.
vars(np).setdefault("row_stack", np.vstack)
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import numba_cuda
    from cuda import core
    from numba import cuda
    from numba.cuda import cgutils, libdevice
    from numba.cuda.core import imputils
    from numba.cuda.dispatcher import _Kernel
    from numba.cuda.extending import intrinsic, models, overload, register_model
    from numba.cuda.typing import templates

__all__ = ["cgutils", "cuda", "imputils", "intrinsic", "models", "register_model", "templates"]

THREADS = 256
"""The most threads in a block."""

_COMPILED: dict[tuple[Any, ...], Any] = {}
_SCALARS = (int, float, np.generic)

fast_divide = libdevice.fast_fdividef
"""A float32 quotient that may be wrong in its last two bits."""

_CUDA_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    primitives.product: lambda left, right: libdevice.dmul_rn(left, right),
    primitives.bit_length: lambda value: 32 - cuda.clz(np.int32(value)),
    primitives.add_at: lambda totals, index, value: cuda.atomic.add(totals, index, value),
}


def _register(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    body = _CUDA_FORMS.get(function, body)
    options = {"forceinline": True}
    overload(function, strict=False, target="cuda", jit_options=options)(lambda *_: body)


register_with(_register)


def device_function(function: Function) -> Function:
    """Make a function callable from kernels."""
    return cuda.jit(function, device=True, forceinline=True)


def kernel(function: Callable[..., None]) -> Any:
    """Make a kernel, to be compiled or read from disk at its first launch."""
    # Nothing is linked in, and link-time optimisation would have NVVM compile it twice.
    dispatcher, version = cuda.jit(function, lto=False), numba_cuda.__version__
    DiskCache(dispatcher, _Kernel._reduce_states, lambda state: _Kernel._rebuild(**state), version)
    return dispatcher


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
    """Queue a kernel on CuPy's current stream. Arrays must be in C order, with no gaps."""
    if blocks:
        _queue(kernel, blocks, threads, *arguments, shared_bytes=shared_bytes)


def launch_each(kernel: Any, n_threads: int, *arguments: Any) -> None:
    """Queue a kernel with at least `n_threads` threads."""
    launch(kernel, -(-n_threads // THREADS), THREADS, *arguments)


def _queue(kernel: Any, blocks: int, threads: int, *arguments: Any, shared_bytes: int) -> None:
    """The last steps of numba-cuda's own launch, on parameters that are flat already."""
    values: list[Any] = []
    kinds = [kernel]
    _flatten(arguments, values, kinds)
    if (compiled := _COMPILED.get(key := tuple(kinds))) is None:
        signature = tuple(map(kernel.typeof_pyval, _stand_in(arguments)))
        compiled = _COMPILED[key] = kernel.compile(signature)
    function = compiled.library.get_cufunc().kernel  # It is loaded once for each GPU.
    grid = core.LaunchConfig(grid=blocks, block=threads, shmem_size=shared_bytes)
    core.launch(core.Stream.from_handle(gpu.current_stream()), grid, function, *values)


def _flatten(values: tuple[Any, ...], parameters: list[Any], kinds: list[Any]) -> None:
    """Append the parameters that carry `values`, and all that their compiled types depend on.

    numba-cuda would find the types and unpack the values at every launch, which for a level's
    records takes ten times as long.
    """
    kinds += type(values), len(values)
    for value in values:
        if isinstance(value, tuple):
            _flatten(value, parameters, kinds)
        elif isinstance(value, _SCALARS):
            kinds.append(type(value))
            parameters.append(value)
        else:
            if not value.flags.c_contiguous:
                raise ValueError("A kernel takes only arrays in C order, with no gaps.")
            shape, step = value.shape, value.itemsize
            kinds += value.dtype.char, len(shape)
            # The first two words are for an owner of the memory, which device arrays lack.
            parameters += 0, 0, value.size, step, value.data.ptr, *shape
            parameters += (step,) if len(shape) == 1 else _strides(shape, step)


def _strides(shape: tuple[int, ...], step: int) -> list[int]:
    """An array's own stride may be anything along an axis of length one."""
    return [step * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _stand_in(value: Any) -> Any:
    """A value on the host that has the same compiled type."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_stand_in, value))
    return value if isinstance(value, _SCALARS) else np.empty((0,) * len(value.shape), value.dtype)
