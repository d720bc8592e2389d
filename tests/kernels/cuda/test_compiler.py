"""The real path of a launch, which the emulator replaces, up to the driver."""

import contextlib
import ctypes
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from tests.kernels.cuda.workout import name_of


@pytest.fixture
def no_driver(launches, monkeypatch):
    """A stand-in for the CUDA context."""
    from numba.cuda import api
    from numba.cuda.cudadrv import devices

    context = mock.Mock(device=SimpleNamespace(id=0))
    monkeypatch.setattr(devices._runtime, "ensure_context", contextlib.nullcontext)
    monkeypatch.setattr(devices, "get_context", lambda *_: context)
    monkeypatch.setattr(api, "current_context", lambda *_: context)


@pytest.fixture
def queue(no_driver, monkeypatch):
    """Launch as gpuforest does. Return the signature that is compiled, and the driver's call."""
    from gpuforest._kernels.cuda import compiler

    monkeypatch.setattr(compiler, "_COMPILED", {})

    def queue(kernel, arguments, stream=0):
        with (
            mock.patch.object(kernel, "compile", compiled),
            mock.patch.object(compiler.core, "launch") as launch,
            mock.patch.object(compiler.gpu, "current_stream", return_value=stream),
        ):
            compiler._queue(kernel, 300, 64, *each_array(like_cupy, arguments), shared_bytes=128)
        return launch.call_args.args[2], as_the_driver_sees(*launch.call_args.args)

    return queue


def compiled(signature):
    """numba-cuda's record of a kernel, in which the signature stands for the machine code."""
    from numba.cuda.dispatcher import _Kernel

    kernel = object.__new__(_Kernel)
    kernel.extensions, kernel.debug, kernel.cooperative = [], False, False
    kernel.signature = SimpleNamespace(args=signature)
    kernel._codelibrary = SimpleNamespace(get_cufunc=lambda: SimpleNamespace(kernel=signature))
    return kernel


def numbas_own_launch(kernel, arguments, stream=0):
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import driver

    arguments = each_array(as_numba_array, arguments)
    signature = tuple(map(kernel.typeof_pyval, arguments))
    stream = driver.Stream(driver.binding.CUstream(stream), external=True) if stream else 0
    grid = kernel[300, 64, stream, 128]
    with mock.patch.object(dispatcher, "launch") as launch:
        compiled(signature).launch(arguments, grid.griddim, grid.blockdim, grid.stream, 128)
    return signature, as_the_driver_sees(*launch.call_args.args)


def as_the_driver_sees(stream, config, _, *values):
    from cuda.core._kernel_arg_handler import ParamHolder

    holder = ParamHolder(values)  # It raises on a type that it cannot pass.
    addresses = (ctypes.c_void_p * len(values)).from_address(holder.ptr)
    parameters = list(map(ctypes.string_at, addresses, map(size_of, values)))
    return int(stream.handle), config.grid, config.block, config.shmem_size, parameters


def size_of(value):
    is_ctype = isinstance(value, ctypes._SimpleCData)
    return ctypes.sizeof(value) if is_ctype else np.asarray(value).itemsize


def each_array(convert, value):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(each_array(convert, member) for member in value)
    return convert(value) if hasattr(value, "__dlpack__") else value


def like_cupy(array):
    """An array with only those of CuPy's attributes that a launch reads."""
    array = np.from_dlpack(array)
    shared = {
        name: getattr(array, name) for name in ("shape", "size", "itemsize", "dtype", "flags")
    }
    return SimpleNamespace(data=SimpleNamespace(ptr=array.ctypes.data), **shared)


def as_numba_array(array):
    from numba import cuda

    interface = np.from_dlpack(array).__array_interface__
    return cuda.from_cuda_array_interface(interface, sync=False)


def never_empty(arguments):
    """An empty array's address and strides are never used, and may be anything."""

    def filled(array):
        return (
            array
            if array.size
            else array.__array_namespace__().ones(
                (1,) * array.ndim, dtype=array.dtype, device=array.device
            )
        )

    return each_array(filled, arguments)


def test_each_launch_finds_the_signature_that_the_emulator_runs(launches, queue):
    for (kernel, signature), arguments in 2 * list(launches.items()):
        assert queue(kernel, arguments)[0] == signature, name_of(kernel)


@pytest.mark.parametrize("stream", [0, 0x7F0012345600])
def test_the_driver_gets_what_numba_would_give_it(launches, queue, stream):
    from tests.emulator.arguments import flatten

    for (kernel, _), arguments in launches.items():
        arguments, emulated = never_empty(arguments), []
        found = queue(kernel, arguments, stream)
        assert found == numbas_own_launch(kernel, arguments, stream), name_of(kernel)
        flatten(arguments, emulated, name_of(kernel))
        assert found[1][-1] == [parameter.tobytes() for parameter in emulated], name_of(kernel)


@pytest.mark.parametrize("shape", [(0,), (0, 0), (0, 3), (3, 0), (1, 1), (3, 1), (1, 3)])
def test_empty_and_thin_arrays_need_no_signature_of_their_own(launches, queue, shape):
    from numba.cuda import types

    (kernel, _), *_ = launches
    signature, (*_, parameters) = queue(kernel, (np.zeros(shape, np.int32),))
    assert signature == (types.Array(types.int32, len(shape), "C"),)
    assert b"".join(parameters[5 : 5 + len(shape)]) == np.array(shape).tobytes()


def test_an_array_with_gaps_is_refused(launches, queue):
    (kernel, _), *_ = launches
    with pytest.raises(ValueError, match="C order"):
        queue(kernel, (np.zeros(8)[::2],))
