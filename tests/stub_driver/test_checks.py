"""The stub driver finds the bugs that are planted here, and counts what it says it counts."""

import numpy as np
import pytest

from tests.kernels.cuda.count_work import work_of

pytestmark = [pytest.mark.only_on("cuda"), pytest.mark.usefixtures("stub")]

FULL_MASK = 0xFFFFFFFF


@pytest.fixture
def cuda():
    from gpuforest._kernels.cuda.compiler import cuda

    return cuda


@pytest.fixture
def cupy():
    import cupy

    return cupy


def launch(*arguments, **options):
    from gpuforest._kernels.cuda.compiler import launch

    launch(*arguments, **options)


def fault_of(stub, *arguments, **options):
    with pytest.raises(Exception, match="ILLEGAL_ADDRESS"):
        launch(*arguments, **options)
    return stub.faults.pop()


def test_an_address_just_outside_an_array(stub, cuda, cupy):
    @cuda.jit
    def stray(values, route, index):
        first, second = cuda.shared.array(4, np.int64), cuda.shared.array(4, np.int32)
        if route == 0:
            values[index] = 1
        elif route == 1:
            values[0] = values[index]
        elif route == 2:
            cuda.atomic.add(values, index, 1)
        elif route == 3:
            first[index] = 1
        else:
            cuda.shared.array(0, np.int64)[index] = 1
        second[values[3]] = 1
        cuda.syncthreads()
        values[1] = first[values[2]] + second[values[2]]

    values = cupy.zeros(100, np.int64)[50:54]  # Its neighbours belong to the same allocation.
    for route in range(5):
        launch(stray, 1, 1, values, route, 1, shared_bytes=32)
        fault = fault_of(stub, stray, 1, 1, values, route, 4, shared_bytes=32)
        space = "global" if route < 3 else "shared"
        assert fault.endswith(f"8 bytes, 32 bytes from the start of a {space} array of 32")
    assert "out-of-range" in fault_of(stub, stray, 1, 1, values, 0, -5, shared_bytes=32)


def test_an_array_that_is_not_on_the_gpu(stub, cuda, cupy):
    on_host = np.zeros(4)
    memory = cupy.cuda.UnownedMemory(on_host.ctypes.data, on_host.nbytes, on_host, device_id=0)
    values = cupy.ndarray(4, float, cupy.cuda.MemoryPointer(memory, 0))
    assert "not on this GPU" in fault_of(stub, cuda.jit(lambda values: None), 1, 1, values)


def test_bad_masks_and_barriers(stub, cuda):
    @cuda.jit
    def misuse(bug):
        thread = cuda.threadIdx.x
        if bug == 0:
            cuda.syncwarp(0xFFFF)
        elif bug == 1:
            cuda.shfl_xor_sync(0xFF << (thread & 24), thread, 8)
        elif bug == 2 and thread != 7:
            cuda.shfl_sync(FULL_MASK, thread, 7)
        elif bug == 3:
            if thread < 8:
                cuda.ballot_sync(FULL_MASK, True)
            cuda.syncthreads()
        elif bug == 4:
            cuda.syncwarp(FULL_MASK if thread else 0b11)
            cuda.syncthreads()
        elif bug == 5:
            if thread < 8:
                cuda.syncthreads()
            cuda.syncthreads()

    messages = ["its own mask", "outside the mask", "reads lane 7", "deadlock", "deadlock"]
    for bug, message in enumerate([*messages, "different barriers"]):
        assert message in fault_of(stub, misuse, 1, 32, bug)
    launch(misuse, 1, 32, -1)


@pytest.mark.parametrize("n_threads", [32, 128])
def test_a_missing_barrier_changes_the_answer(cuda, cupy, n_threads):
    @cuda.jit
    def reverse(values, synchronise):
        shared, thread = cuda.shared.array(128, np.int64), cuda.threadIdx.x
        shared[thread] = values[thread]
        if synchronise:
            cuda.syncthreads()
        values[thread] = shared[cuda.blockDim.x - 1 - thread]

    for synchronise in (True, False):
        values = cupy.arange(n_threads)
        launch(reverse, 1, n_threads, values, synchronise)
        assert (values.tolist() == list(range(n_threads))[::-1]) == synchronise


def test_a_missing_atomic_loses_updates(cuda, cupy):
    @cuda.jit
    def add(totals):
        cuda.atomic.add(totals, 0, 1)
        totals[1] += 1

    totals = cupy.zeros(2, np.int64)
    launch(add, 4, 256, totals)
    assert totals[1] < totals[0] == 1024


def test_blocks_run_once_each_and_in_no_fixed_order(cuda, cupy):
    @cuda.jit
    def enlist(order, count):
        order[cuda.atomic.add(count, 0, 1)] = cuda.blockIdx.x

    orders = cupy.zeros((8, 50), np.int64)
    for order in orders:
        launch(enlist, 50, 1, order, cupy.zeros(1, np.int64))
    assert (np.sort(orders.get()) == np.arange(50)).all()
    assert len(np.unique(orders.get(), axis=0)) > 1


@pytest.mark.parametrize(("n_threads", "shared_bytes"), [(1025, 0), (32, 48 * 1024 + 1)])
def test_a_launch_beyond_a_gpus_limits(cuda, n_threads, shared_bytes):
    with pytest.raises(Exception, match="INVALID_VALUE"):
        launch(cuda.jit(lambda number: None), 1, n_threads, 0, shared_bytes=shared_bytes)


def test_a_warp_pays_for_its_busiest_lane(cuda, cupy):
    @cuda.jit
    def add_up(totals, values, n_busy):
        if cuda.threadIdx.x < n_busy:
            total = 0.0
            for value in values:
                total += value
            totals[cuda.threadIdx.x] = total

    by_warps = []
    for n_busy, n_busy_warps in [(1, 1), (32, 1), (33, 2)]:
        (work,) = work_of(launch, add_up, 1, 64, cupy.zeros(64), cupy.ones(100), n_busy).values()
        assert work[[1, 2, 4]].tolist() == [100 * n_busy, 100 * n_busy, 100 * n_busy_warps]
        assert work[0] > 200 * n_busy
        by_warps.append(work[3])
    assert 200 < by_warps[0] == by_warps[1] < 0.6 * by_warps[2]


def test_waits_launches_and_pinned_bytes_are_counted(stub, cupy):
    def add_and_wait_twice(values):
        (values + 1).get()
        cupy.cuda.Device().synchronize()

    counts = stub.counts_of(add_and_wait_twice, cupy.zeros(10))
    assert [counts[name] for name in ("array launches", "waits", "bytes to host")] == [1, 1, 80]
    before = stub.pinned.used_bytes
    pinned = cupy.cuda.alloc_pinned_memory(2**20)
    assert stub.pinned.used_bytes - before == pinned.size() == 2**20


def test_a_gpu_that_is_small_full_or_broken(stub, cupy):
    gpu, values = stub.gpus[0], cupy.zeros(3)
    gpu.memory_bytes = gpu.memory.used_bytes + 2**22
    with pytest.raises(MemoryError):
        cupy.empty(2**23, np.uint8)
    gpu.taken_bytes = gpu.memory_bytes
    assert cupy.cuda.Device().mem_info == (0, gpu.memory_bytes)

    gpu.launches_left, gpu.failures_last = 1, True
    values += 1
    assert values.tolist() == [1, 1, 1]
    with pytest.raises(RuntimeError, match="LAUNCH_FAILED"):
        values += 1
    with pytest.raises(RuntimeError, match="LaunchFailure"):
        values.get()
