"""The few changes that the real libraries need. Each is made as its module is imported."""

import ctypes
from ctypes import c_void_p, py_object
from importlib.util import find_spec


def load_driver(_):
    from tests.stub_driver import api, entries  # noqa: F401 (`api` registers the entry points)

    entries.library()


def redirect_runtime(cyruntime):
    """The real runtime needs a driver's private tables, so CuPy is given the stub's own."""
    from tests.stub_driver import entries

    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_void_p)
    set_pointer = set_pointer(("PyCapsule_SetPointer", ctypes.pythonapi))
    for name, capsule in cyruntime.__pyx_capi__.items():
        if name.startswith("cuda") and not name.startswith("cudaGetError"):
            set_pointer(capsule, entries.address_of(name))


def replace_sorts(thrust):
    from tests.stub_driver import sorting

    thrust.sort, thrust.argsort, thrust.lexsort = sorting.sort, sorting.argsort, sorting.lexsort


def stop_at_ptx(codegen):
    """Have numba-cuda load PTX in place of machine code. None of it enters numba's own cache."""
    from cuda.core import ObjectCode

    def get_cubin(library, cc=None):
        return ObjectCode.from_cubin(library.get_asm_str(cc).encode())

    codegen.CUDACodeLibrary.get_cubin = get_cubin


_ADAPTERS = {
    "cuda.pathfinder": load_driver,
    "cuda.bindings.cyruntime": redirect_runtime,
    "cupy.cuda.thrust": replace_sorts,
    "numba.cuda.codegen": stop_at_ptx,
}


class AdaptingFinder:
    """An import hook, so that a process that never uses CUDA never pays for the stub."""

    def find_spec(self, name, path=None, target=None):
        if not (adapt := _ADAPTERS.pop(name, None)):
            return None
        try:
            spec = find_spec(name)
        finally:
            _ADAPTERS[name] = adapt
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), adapt(module))
        return spec
