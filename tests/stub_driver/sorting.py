"""NumPy's sorts in place of Thrust's, which CuPy ships only as machine code."""

import ctypes
import math

import numpy as np

from tests.stub_driver import machine


def _view(address, dtype, shape):
    memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape)


def _pay_for_sorting(*arrays):
    """Thrust's sorts launch kernels, and take a second buffer from CuPy's pool."""
    import cupy

    cupy.zeros(sum(array.nbytes for array in arrays), np.uint8)
    machine.counts["array launches"] += 1


def sort(dtype, address, keys_address, shape, descending=False):
    if descending:
        raise NotImplementedError("The stub driver sorts only in ascending order.")
    values = _view(address, dtype, shape)
    _pay_for_sorting(values)
    values.sort(kind="stable")
    if values.ndim == 1 and values.dtype.kind == "f":
        # A radix sort goes by the bits, and so puts a NaN first if its sign bit is set.
        values[:] = np.roll(values, np.count_nonzero(np.isnan(values) & np.signbit(values)))


def argsort(dtype, order_address, address, keys_address, shape, descending=False):
    if descending:
        raise NotImplementedError("The stub driver sorts only in ascending order.")
    values, order = _view(address, dtype, shape), _view(order_address, np.int64, shape)
    _pay_for_sorting(values, order)
    order[...] = values.argsort(kind="stable")


def lexsort(dtype, order_address, address, n_keys, length):
    order = _view(order_address, np.int64, (length,))
    _pay_for_sorting(order)
    order[:] = np.lexsort(_view(address, dtype, (n_keys, length)))
