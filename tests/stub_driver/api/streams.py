"""Streams and events. All work is done as it is queued, so a wait is only counted."""

import itertools
import time
from ctypes import POINTER, c_float, c_int, c_uint64

from tests.stub_driver import machine
from tests.stub_driver.api.devices import current_gpu
from tests.stub_driver.entries import entry

_handles = itertools.count(0x10000)
_recorded_at = {}


@entry("cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize")
@entry("cuStreamSynchronize", "cuCtxSynchronize")
def wait():
    gpu = current_gpu()
    machine.counts["waits"] += gpu.is_busy
    gpu.is_busy = False


@entry("cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
@entry("cudaEventCreate", "cudaEventCreateWithFlags")
def create(handle: POINTER(c_uint64)):
    handle[0] = next(_handles)


@entry("cudaStreamDestroy", "cudaEventDestroy")
def destroy(handle: c_uint64):
    _recorded_at.pop(handle, None)


@entry("cudaStreamWaitEvent", "cudaStreamQuery", "cudaEventQuery")
def is_finished():
    pass


@entry("cudaStreamIsCapturing", "cudaStreamGetFlags")
def answer_no(stream: c_uint64, answer: POINTER(c_int)):
    answer[0] = 0


@entry("cudaEventRecord")
def record(event: c_uint64):
    _recorded_at[event] = time.perf_counter()


@entry("cudaEventElapsedTime")
def time_between(milliseconds: POINTER(c_float), first: c_uint64, second: c_uint64):
    """This is the time that the CPU took, and says nothing about a GPU."""
    milliseconds[0] = 1000 * (_recorded_at[second] - _recorded_at[first])
