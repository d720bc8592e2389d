"""Loading modules and launching their kernels. CuPy loads modules, and numba-cuda libraries."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_uint, c_uint64, c_void_p

from tests.stub_driver.api.devices import gpu_of_context
from tests.stub_driver.entries import entry
from tests.stub_driver.launching import MAX_THREADS, Kernel

_MAX_THREADS_ATTRIBUTE = 0
_loaded = {}  # The PTX of each module, and each `Kernel`, by handle.


class _Configuration(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_uint64),
    )


def _keep(value):
    _loaded[id(value)] = value
    return id(value)


@entry("cuModuleLoadData", "cuLibraryLoadData")
def load(module: POINTER(c_uint64), ptx: c_char_p):
    module[0] = _keep(ptx.decode())


@entry("cuModuleUnload", "cuLibraryUnload")
def unload(module: c_uint64):
    _loaded.pop(module, None)


@entry("cuModuleGetFunction")
def find_function(kernel: POINTER(c_uint64), module: c_uint64, name: c_char_p):
    kernel[0] = _keep(Kernel(_loaded[module], name.decode(), is_numbas=False))


@entry("cuLibraryGetKernel")
def find_kernel(kernel: POINTER(c_uint64), module: c_uint64, name: c_char_p):
    kernel[0] = _keep(Kernel(_loaded[module], name.decode(), is_numbas=True))


@entry("cuFuncGetAttribute", "cuKernelGetAttribute")
def get_attribute(value: POINTER(c_int), attribute: c_int):
    """There is no machine code here, so its registers and the like are given as zero."""
    value[0] = MAX_THREADS if attribute == _MAX_THREADS_ATTRIBUTE else 0


@entry("cuLaunchKernel")
def launch(
    kernel: c_uint64,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    stream: c_uint64,
    parameters: c_void_p,
):
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    gpu = gpu_of_context()
    gpu.last_stream = stream
    _loaded[kernel].launch(gpu, grid, block, shared_bytes, parameters)


@entry("cuLaunchKernelEx")
def launch_configured(pointer: POINTER(_Configuration), kernel: c_uint64, parameters: c_void_p):
    shape = pointer.contents
    launch(kernel, *shape.grid, *shape.block, shape.shared_bytes, shape.stream, parameters)
