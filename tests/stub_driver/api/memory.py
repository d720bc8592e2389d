"""Allocating, copying and filling memory."""

import ctypes
from ctypes import POINTER, c_int, c_size_t, c_ubyte, c_uint64

from tests.stub_driver import machine
from tests.stub_driver.api.devices import current_gpu
from tests.stub_driver.api.streams import wait
from tests.stub_driver.entries import CudaError, Status, entry

_PAGEABLE, _PINNED, _ON_GPU = range(3)


class _PointerAttributes(ctypes.Structure):
    _fields_ = (("kind", c_int), ("gpu", c_int), ("on_gpu", c_uint64), ("on_host", c_uint64))


def _owner(address, size=1):
    """The index of the GPU that holds these bytes, or None if they are the host's."""
    for index, gpu in enumerate(machine.gpus):
        if gpu.memory.holds(address):
            if not gpu.memory.holds(address, size):
                raise CudaError(Status.INVALID_VALUE)
            return index
    return None


@entry("cudaMemGetInfo", "cuMemGetInfo")
def get_sizes(free_bytes: POINTER(c_size_t), all_bytes: POINTER(c_size_t)):
    gpu = current_gpu()
    free_bytes[0], all_bytes[0] = gpu.free_bytes, gpu.memory_bytes


@entry("cudaMalloc")
def allocate(address: POINTER(c_uint64), size: c_size_t):
    gpu = current_gpu()
    if size > gpu.free_bytes or gpu.allocations_left <= 0:
        raise CudaError(Status.OUT_OF_MEMORY)
    gpu.allocations_left -= 1
    machine.counts["allocations"] += 1
    address[0] = size and gpu.memory.allocate(size)


@entry("cudaFree")
def free(address: c_uint64):
    if address:
        machine.gpus[_owner(address)].memory.free(address)


@entry("cudaHostAlloc")
def allocate_pinned(address: POINTER(c_uint64), size: c_size_t):
    address[0] = size and machine.pinned.allocate(size)


@entry("cudaFreeHost")
def free_pinned(address: c_uint64):
    if address:
        machine.pinned.free(address)


@entry("cudaPointerGetAttributes")
def describe(attributes: POINTER(_PointerAttributes), address: c_uint64):
    if (index := _owner(address)) is not None:
        attributes[0] = _PointerAttributes(_ON_GPU, index, address, 0)
    elif machine.pinned.holds(address):
        attributes[0] = _PointerAttributes(_PINNED, 0, address, address)
    else:
        attributes[0] = _PointerAttributes(_PAGEABLE, -2, 0, address)


@entry("cudaMemcpyAsync")
def queue_copy(target: c_uint64, source: c_uint64, size: c_size_t):
    to_host, from_host = _owner(target, size) is None, _owner(source, size) is None
    current_gpu().is_busy = True
    ctypes.memmove(target, source, size)
    if to_host != from_host:
        machine.counts["bytes to host" if to_host else "bytes to gpu"] += size
    if to_host and not machine.pinned.holds(target):  # Only a copy to pinned memory can be queued.
        wait()


@entry("cudaMemcpy")
def copy(target: c_uint64, source: c_uint64, size: c_size_t):
    queue_copy(target, source, size)
    wait()


@entry("cudaMemcpyPeer", "cudaMemcpyPeerAsync")
def copy_between_gpus(
    target: c_uint64, target_gpu: c_int, source: c_uint64, source_gpu: c_int, size: c_size_t
):
    queue_copy(target, source, size)


@entry("cudaMemset", "cudaMemsetAsync")
def fill(address: c_uint64, value: c_ubyte, size: c_size_t):
    if size and _owner(address, size) is None:
        raise CudaError(Status.INVALID_VALUE)
    ctypes.memset(address, value, size)
    current_gpu().is_busy = True
