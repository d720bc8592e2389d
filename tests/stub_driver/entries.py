"""Make Python functions the entry points of a libcuda.so.1, and of CuPy's CUDA runtime."""

import atexit
import ctypes
import enum
import functools
import os
import traceback
from ctypes import c_int, c_void_p
from types import SimpleNamespace

from tests.stub_driver import building, machine


class Status(enum.IntEnum):
    """The driver and the runtime give these the same numbers."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    INVALID_HANDLE = 400
    ILLEGAL_ADDRESS = 700
    LAUNCH_FAILED = 719
    NOT_SUPPORTED = 801
    UNKNOWN = 999


class CudaError(Exception):
    """An entry point raises this with a `Status`, which its caller then gets."""


_HANDLERS = {}
_NEED_NO_GPU = ("cuGetProcAddress", "cuGetError", "cuGetExportTable", "cuDriverGetVersion")
_process = SimpleNamespace(has_used_cuda=False, is_forked=False)


def entry(*names):
    """Answer calls of these names with a function. Its annotations are its C parameter types."""

    def register(function):
        types = function.__annotations__.values()
        needs_gpu = not names[0].startswith(_NEED_NO_GPU)
        handler = ctypes.CFUNCTYPE(c_int, *types)(functools.partial(_call, function, needs_gpu))
        _HANDLERS.update(dict.fromkeys(names, handler))
        return function

    return register


def _note_fork():
    """A forked child cannot use the CUDA that its parent has started."""
    _process.is_forked = _process.has_used_cuda


def _call(function, needs_gpu, *arguments):
    if needs_gpu:
        if _process.is_forked:
            return Status.NOT_INITIALIZED
        if not machine.gpus:
            return Status.NO_DEVICE
        _process.has_used_cuda = True
    try:
        function(*arguments)
    except CudaError as error:
        return error.args[0]
    except BaseException:  # No exception can pass through the caller's C.
        traceback.print_exc()
        return Status.UNKNOWN
    return 0


def _symbol(name):
    """The real runtime stays loaded too, so its names are not taken."""
    return f"stub_{name}" if name.startswith("cuda") else name


@functools.cache
def library():
    """Load the driver. Whoever later asks the system for libcuda.so.1 gets this one."""
    path = building.driver_library(map(_symbol, sorted(_HANDLERS)))
    loaded = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    for name, handler in _HANDLERS.items():
        pointer = c_void_p.in_dll(loaded, f"handler_of_{_symbol(name)}")
        pointer.value = ctypes.cast(handler, c_void_p).value
    atexit.register(setattr, c_int.in_dll(loaded, "python_has_stopped"), "value", 1)
    os.register_at_fork(after_in_child=_note_fork)
    loaded.run_grid.restype = ctypes.c_char_p
    return loaded


def address_of(name):
    """The address of an entry point. One that the stub lacks answers that it is not supported."""
    symbol = _symbol(name) if name in _HANDLERS else "not_supported"
    return ctypes.cast(library()[symbol], c_void_p).value
