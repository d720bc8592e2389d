"""The real path of a launch's arguments, which the emulator replaces, up to the driver."""

import contextlib
import ctypes
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from tests.kernels.cuda.workout import name_of


@pytest.fixture
def compiler(launches, monkeypatch):
    """The module, with a stand-in for the CUDA context."""
    from numba.cuda import api
    from numba.cuda.cudadrv import devices

    from gpuforest._kernels.cuda import compiler

    context = mock.Mock(device=SimpleNamespace(id=0))
    monkeypatch.setattr(devices._runtime, "ensure_context", contextlib.nullcontext)
    monkeypatch.setattr(devices, "get_context", lambda *_: context)
    monkeypatch.setattr(api, "current_context", lambda *_: context)
    yield compiler
    compiler._view.cache_clear()


def like_cupy(value):
    """An argument in which each array has only those of CuPy's attributes that a launch reads."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(like_cupy, value))
    if not hasattr(value, "__dlpack__"):
        return value
    array = np.from_dlpack(value)
    data = SimpleNamespace(ptr=array.ctypes.data if array.size else 0)
    return SimpleNamespace(
        device=SimpleNamespace(id=0),
        data=data,
        shape=array.shape,
        dtype=array.dtype,
        flags=array.flags,
    )


def without_empty_arrays(value):
    if isinstance(value, tuple):
        return tuple(map(without_empty_arrays, value))
    return value if getattr(value, "size", 1) else 0


def prepared(compiler, kernel, value):
    """The values that numba-cuda hands to cuda.core's launch for one argument."""
    from numba.cuda.dispatcher import _Kernel

    launcher = object.__new__(_Kernel)
    launcher.extensions = []
    argument, values = compiler._as_argument(like_cupy(value)), []
    launcher._prepare_args(kernel.typeof_pyval(argument), argument, 0, [], values)
    return values


def test_numba_types_the_arguments_as_the_emulator_does(launches, compiler):
    for (kernel, signature), arguments in launches.items():
        converted = map(compiler._as_argument, like_cupy(arguments))
        assert tuple(map(kernel.typeof_pyval, converted)) == signature, name_of(kernel)


def test_a_launch_accepts_every_argument_and_passes_the_bytes_that_the_emulator_does(
    launches, compiler
):
    from cuda.core._kernel_arg_handler import ParamHolder

    from tests.emulator.arguments import flatten

    for (kernel, _), arguments in launches.items():
        ParamHolder(prepared(compiler, kernel, arguments))  # It raises on a type it cannot pass.

        # An empty array's address and strides are never used, and may be anything.
        arguments, expected = without_empty_arrays(arguments), []
        flatten(arguments, expected, name_of(kernel))
        values = prepared(compiler, kernel, arguments)
        holder = ParamHolder(values)
        addresses = (ctypes.c_void_p * len(values)).from_address(holder.ptr)
        for address, wanted in zip(addresses, expected, strict=True):
            assert ctypes.string_at(address, wanted.itemsize) == wanted.tobytes(), name_of(kernel)


@pytest.mark.parametrize("shape", [(0,), (0, 0), (0, 3), (3, 0), (1, 1), (3, 1), (1, 3)])
def test_empty_and_thin_arrays_need_no_signature_of_their_own(launches, compiler, shape):
    from cuda.core._kernel_arg_handler import ParamHolder
    from numba.cuda import types

    (kernel, _), *_ = launches
    array = np.zeros(shape, np.int32)
    view = compiler._as_argument(like_cupy(array))
    assert kernel.typeof_pyval(view) == types.Array(types.int32, len(shape), "C")
    values = prepared(compiler, kernel, array)
    ParamHolder(values)
    assert tuple(values[5 : 5 + len(shape)]) == shape
