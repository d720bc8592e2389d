"""Starting up, what each GPU is, and which one is current in each thread."""

import ctypes
import threading
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p

from tests.stub_driver import entries, machine
from tests.stub_driver.entries import CudaError, Status, entry

_NAME = b"Stub GPU"
_FIRST_CONTEXT = 0x1000  # Each GPU has one context, and its handle is this plus the GPU's index.
_N_MULTIPROCESSORS = 4
_ERROR_NAMES = {status: f"CUDA_ERROR_{status.name}".encode() for status in Status}

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76
_ATTRIBUTES = {
    1: 1024,  # Threads in a block.
    2: 1024,
    3: 1024,
    4: 64,  # The sides of a block.
    5: 2**31 - 1,
    6: 65535,
    7: 65535,  # The sides of a grid.
    8: 48 * 1024,  # Shared bytes in a block.
    10: 32,  # Lanes in a warp.
    12: 65536,  # Registers in a block.
    16: _N_MULTIPROCESSORS,
    38: 4 * 2**20,  # Bytes of L2 cache.
    39: 2048,  # Threads in a multiprocessor.
    41: 1,  # Addresses are unified.
    81: 64 * 1024,  # Shared bytes in a multiprocessor.
    97: 48 * 1024,  # Shared bytes that a block can opt in to.
}


class _Properties(ctypes.Structure):
    """The start of CUDA 13's cudaDeviceProp."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("identifiers", ctypes.c_char * 28),
        ("memory_bytes", c_size_t),
        ("block_shared_bytes", c_size_t),
        ("block_registers", c_int),
        ("warp_size", c_int),
        ("limits", ctypes.c_char * 48),
        ("major", c_int),
        ("minor", c_int),
        ("texture_alignments", c_size_t * 2),
        ("n_multiprocessors", c_int),
        ("the_rest", ctypes.c_char * 600),
    )


class _Thread(threading.local):
    def __init__(self):
        self.contexts = [0]  # A stack, whose top is current. Zero means that none is.


_thread = _Thread()


def _gpu_at(index):
    if not 0 <= index < len(machine.gpus):
        raise CudaError(Status.INVALID_DEVICE)
    return machine.gpus[index]


def _current_index():
    return max(0, _thread.contexts[-1] - _FIRST_CONTEXT)


def current_gpu():
    """The GPU of the current context. The runtime makes the first one current if none is."""
    _thread.contexts[-1] = _thread.contexts[-1] or _FIRST_CONTEXT
    return gpu_of_context()


def gpu_of_context():
    """The driver, unlike the runtime, needs a context to be current already."""
    if not _thread.contexts[-1]:
        raise CudaError(Status.INVALID_CONTEXT)
    if machine.gpus[_current_index()].is_lost:
        raise CudaError(Status.LAUNCH_FAILED)
    return machine.gpus[_current_index()]


@entry("cuGetProcAddress", "cuGetProcAddress_v2")
def find_entry(name: c_char_p, address: POINTER(c_void_p)):
    address[0] = entries.address_of(name.decode())


@entry("cuGetErrorName", "cuGetErrorString")
def name_error(status: c_int, name: POINTER(c_char_p)):
    name[0] = _ERROR_NAMES.get(status, _ERROR_NAMES[Status.UNKNOWN])


@entry("cuGetExportTable")
def get_private_table():
    """NVIDIA's compilers ask for these, and do without."""
    raise CudaError(Status.NOT_SUPPORTED)


@entry("cuInit", "cudaGetLastError", "cuDevicePrimaryCtxRelease")
def do_nothing():
    pass


@entry("cuDriverGetVersion", "cudaDriverGetVersion", "cudaRuntimeGetVersion")
def get_version(version: POINTER(c_int)):
    version[0] = 13000


@entry("cuDeviceGetCount", "cudaGetDeviceCount")
def count_devices(count: POINTER(c_int)):
    count[0] = len(machine.gpus)


@entry("cuDeviceGet")
def get_device(device: POINTER(c_int), index: c_int):
    _gpu_at(index)
    device[0] = index


@entry("cuDeviceGetName")
def get_name(name: c_void_p):
    ctypes.memmove(name, _NAME, len(_NAME) + 1)


@entry("cuDeviceGetUuid")
def get_uuid(uuid: c_void_p, index: c_int):
    ctypes.memset(uuid, 1 + index, 16)


@entry("cuDeviceGetAttribute", "cudaDeviceGetAttribute")
def get_attribute(value: POINTER(c_int), attribute: c_int, index: c_int):
    major, minor = divmod(_gpu_at(index).capability, 10)
    own = {_COMPUTE_CAPABILITY_MAJOR: major, _COMPUTE_CAPABILITY_MINOR: minor}
    value[0] = (_ATTRIBUTES | own).get(attribute, 0)


@entry("cudaGetDeviceProperties")
def get_properties(properties: POINTER(_Properties), index: c_int):
    gpu = _gpu_at(index)
    properties[0] = _Properties(
        name=_NAME,
        memory_bytes=gpu.memory_bytes,
        block_shared_bytes=48 * 1024,
        block_registers=65536,
        warp_size=32,
        major=gpu.capability // 10,
        minor=gpu.capability % 10,
        n_multiprocessors=_N_MULTIPROCESSORS,
    )


@entry("cudaDeviceCanAccessPeer", "cuDeviceCanAccessPeer")
def can_access_peer(answer: POINTER(c_int)):
    answer[0] = 0


@entry("cudaGetDevice")
def get_current_device(index: POINTER(c_int)):
    index[0] = _current_index()


@entry("cudaSetDevice")
def set_device(index: c_int):
    _gpu_at(index)
    _thread.contexts[-1] = _FIRST_CONTEXT + index


@entry("cuDevicePrimaryCtxRetain")
def get_primary_context(context: POINTER(c_uint64), index: c_int):
    context[0] = _FIRST_CONTEXT + index


@entry("cuCtxGetCurrent")
def get_context(context: POINTER(c_uint64)):
    context[0] = _thread.contexts[-1]


@entry("cuStreamGetCtx")
def get_context_of_stream(stream: c_uint64, context: POINTER(c_uint64)):
    get_context(context)


@entry("cuCtxSetCurrent")
def set_context(context: c_uint64):
    _thread.contexts[-1] = context


@entry("cuCtxPushCurrent")
def push_context(context: c_uint64):
    _thread.contexts.append(context)


@entry("cuCtxPopCurrent")
def pop_context(context: POINTER(c_uint64)):
    if context:
        get_context(context)
    _thread.contexts = _thread.contexts[:-1] or [0]


@entry("cuCtxGetDevice")
def get_device_of_context(index: POINTER(c_int)):
    if not _thread.contexts[-1]:
        raise CudaError(Status.INVALID_CONTEXT)
    index[0] = _current_index()
