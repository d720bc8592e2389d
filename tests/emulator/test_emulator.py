"""The emulator runs correct kernels correctly, and catches planted bugs."""

import math
from typing import Any, NamedTuple

import numpy as np
import pytest

pytest.importorskip("numba_cuda")
pytest.importorskip("array_api_strict")

import array_api_strict as xp
from numba import cuda
from numba.cuda import libdevice, types
from numba.cuda.extending import overload

from tests.emulator import (
    DEVICE,
    LAUNCHES,
    KernelError,
    KernelIndexError,
    LaunchError,
    compile_for,
    launch,
)
from tests.emulator.ahead_of_time import count_fused
from tests.emulator.traffic import counted_launch

FULL_MASK = 0xFFFFFFFF
FLOATS = types.float64[::1]

device_function = cuda.jit(device=True, forceinline=True)


def on_device(values):
    return xp.asarray(values, device=DEVICE)


def zeros(shape, dtype=np.int64):
    return on_device(np.zeros(shape, dtype))


def on_host(array):
    return np.from_dlpack(array)


@device_function
def team_mask(size):
    lane = cuda.threadIdx.x % 32
    return ((1 << size) - 1) << (lane - lane % size)


# Arguments and launches


@cuda.jit
def write_position(out):
    out[cuda.grid(1)] = cuda.gridDim.x, cuda.blockDim.x, cuda.blockIdx.x, cuda.threadIdx.x


def test_every_thread_knows_its_position():
    out = zeros((3 * 40, 4))
    launch(write_position, 3, 40, out)
    assert on_host(out).tolist() == [[3, 40, b, t] for b in range(3) for t in range(40)]


class Scale(NamedTuple):
    negate: bool
    factor: Any
    offset: Any


class Job(NamedTuple):
    source: Any
    scale: Scale
    unused: Any


@cuda.jit
def apply_job(job, addend, out):
    i, j, k = cuda.blockIdx.x, cuda.threadIdx.x // 4, cuda.threadIdx.x % 4
    value = job.source[i, j, k] * job.scale.factor + job.scale.offset + addend + job.unused.size
    out[i, j, k] = -value if job.scale.negate else value


def test_nested_tuples_and_scalars():
    source = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    job = Job(on_device(source), Scale(True, np.float32(0.5), np.int16(-3)), zeros(0))
    out = zeros(source.shape, np.float64)
    launch(apply_job, 2, 12, job, 0.25, out)
    np.testing.assert_array_equal(on_host(out), -(source * 0.5 - 3 + 0.25))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (np.zeros(4), "job.source is a host array"),
        (xp.zeros(4), "job.source is on .*CPU"),
        (zeros(8)[::2], "job.source is not contiguous"),
        (on_device(np.zeros((2, 3), order="F")), "job.source is not contiguous in C order"),
        ([1, 2], "job.source is a list"),
    ],
)
def test_only_contiguous_device_arrays_are_accepted(argument, message):
    with pytest.raises(TypeError, match=message):
        launch(apply_job, 1, 1, Job(argument, Scale(True, 1, 1), 0), 0.0, zeros(1))


@cuda.jit
def read_shared(out):
    static = cuda.shared.array(256, np.int32)
    dynamic = cuda.shared.array(0, np.int64)
    out[cuda.blockIdx.x] = np.int64(static[255]), dynamic[-1], dynamic.size
    static[255] = dynamic[-1] = 0


def test_shared_memory_is_poisoned_for_every_block():
    out = zeros((2, 3))
    launch(read_shared, 2, 1, out, shared_bytes=47 * 1024)
    assert on_host(out).tolist() == [[0x7B7B7B7B, 0x7B7B7B7B7B7B7B7B, 47 * 128]] * 2


def test_hardware_limits():
    out = zeros((2, 3))
    with pytest.raises(LaunchError, match="1025 threads"):
        launch(read_shared, 1, 1025, out)
    with pytest.raises(LaunchError, match="49153 bytes of shared memory"):
        launch(read_shared, 1, 1, out, shared_bytes=47 * 1024 + 1)
    with pytest.raises(LaunchError, match="4104 bytes of parameters"):
        launch(read_shared, 1, 1, (out,) * 57)


def test_launches_are_recorded():
    @cuda.jit
    def wait(unused):
        cuda.syncthreads()

    launch(wait, 0, 128, 1)
    launch(wait, 1, 64, 1, shared_bytes=8)
    launch(wait, 2, 16, 2, shared_bytes=24)
    usage = LAUNCHES[wait, (types.int64,)]
    assert (usage.count, usage.threads, usage.shared_bytes, usage.events) == (2, 64, 24, 96)


@pytest.mark.parametrize(("stride", "n_sectors"), [(0, 1), (1, 8), (4, 32), (8, 32)])
def test_a_block_pays_for_a_sector_once_between_barriers(stride, n_sectors):
    values = np.zeros(300, np.int64)
    values = on_device(values[-values.ctypes.data % 32 // 8 :])
    assert counted_launch(gather_twice, 3, 32, values, stride) == {
        "bytes": 3 * 2 * n_sectors * 32,
        "global accesses": 3 * 2 * 32,
        "global atomics": 3 * 32,
        "shared atomics": 3 * 32,
    }


@cuda.jit
def gather_twice(values, stride):
    shared, place = cuda.shared.array(1, np.int64), cuda.threadIdx.x * stride
    cuda.atomic.add(shared, 0, values[place])
    cuda.syncthreads()
    cuda.atomic.add(values, place, shared[0])


# Blocks


@device_function
def reverse_in_block(value, synchronise):
    staged = cuda.shared.array(1024, np.int64)
    staged[cuda.threadIdx.x] = value
    if synchronise:
        cuda.syncthreads()
    return staged[cuda.blockDim.x - 1 - cuda.threadIdx.x]


@cuda.jit
def reverse(values, synchronise):
    values[cuda.grid(1)] = reverse_in_block(values[cuda.grid(1)], synchronise)


@pytest.mark.parametrize("synchronise", [True, False])
@pytest.mark.parametrize("threads", [2, 50, 1024])
def test_a_missing_barrier_changes_the_answer(threads, synchronise):
    values = on_device(np.arange(2 * threads))
    launch(reverse, 2, threads, values, synchronise)
    expected = np.arange(2 * threads).reshape(2, threads)[:, ::-1].ravel()
    assert np.array_equal(on_host(values), expected) == synchronise


def test_slices_local_arrays_and_voting_barriers():
    @cuda.jit
    def kernel(out):
        thread = cuda.threadIdx.x
        if thread >= 40:
            return
        words = cuda.shared.array(0, np.int32)[2:]
        pairs = cuda.shared.array(0, np.int64)[1:]
        own = cuda.local.array(3, np.int32)
        own[thread % 3] = words[thread] = thread
        some = cuda.syncthreads_or(np.int32(thread == 39))
        none = cuda.syncthreads_or(np.int32(thread == 40))
        out[thread] = pairs[thread // 2] >> 32, np.int64(own[thread % 3]), some + 0, none + 0

    out = zeros((40, 4))
    launch(kernel, 1, 64, out, shared_bytes=8 + 4 * 40)
    assert on_host(out).tolist() == [[thread | 1, thread, 1, 0] for thread in range(40)]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_atomics(dtype):
    @cuda.jit
    def kernel(values, out):
        total = cuda.shared.array(1, dtype)
        total[0] = 0
        cuda.syncthreads()
        value = values[cuda.grid(1)]
        cuda.atomic.add(total, 0, value)
        cuda.atomic.min(out, 1, value)
        cuda.atomic.max(out, 2, value)
        cuda.syncthreads()
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(out, 0, total[0])

    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, 128, dtype)
    out = on_device(np.array([0, limits.max, limits.min], dtype))
    launch(kernel, 2, 64, on_device(values), out)
    assert on_host(out).tolist() == [values.sum(dtype=dtype), values.min(), values.max()]


def test_a_missing_atomic_loses_updates():
    @cuda.jit
    def kernel(total):
        total[0] += 1

    total = zeros(1)
    launch(kernel, 1, 256, total)
    assert 0 < on_host(total)[0] < 256


def test_the_seed_fixes_a_shuffled_order():
    @cuda.jit
    def kernel(counter, turns):
        turns[cuda.grid(1)] = cuda.atomic.add(counter, 0, 1)

    def turns_for(seed):
        turns = zeros(8 * 256)
        launch(kernel, 8, 256, zeros(1), turns, seed=seed)
        return on_host(turns).reshape(8, 8, 32)

    turns = turns_for(1)
    assert np.array_equal(turns, turns_for(1))
    assert not np.array_equal(turns, turns_for(2))
    for blocks_warps_or_lanes in (turns[:, 0, 0], turns[0, :, 0], turns[0, 0, :]):
        assert set(np.sign(np.diff(blocks_warps_or_lanes))) == {-1, 1}


# Warps


@cuda.jit
def shuffle_in_teams(values, size, out):
    thread = cuda.threadIdx.x
    team, member, mask = thread // size, thread % size, team_mask(size)
    if team == 1:
        return
    for _ in range(team % 3):  # Teams of one warp fall out of step.
        cuda.syncwarp(mask)
    total = running = values[thread]
    distance = 1
    while distance < size:
        total += cuda.shfl_xor_sync(mask, total, distance)
        earlier = cuda.shfl_up_sync(mask, running, distance)
        if member >= distance:
            running += earlier
        distance *= 2
    out[0, thread] = total
    out[1, thread] = running
    out[2, thread] = cuda.shfl_sync(mask, values[thread], thread % 32 - member + size - 1)


@pytest.mark.parametrize("size", [2, 8, 32])
@pytest.mark.parametrize(("dtype", "limit"), [(np.int32, 2**25), (np.int64, 2**57), (float, 2**40)])
def test_shuffles_in_teams(size, dtype, limit):
    teams = np.random.default_rng(0).integers(-limit, limit, (96 // size, size)).astype(dtype)
    out = zeros((3, 96), dtype)
    launch(shuffle_in_teams, 1, 96, on_device(teams.ravel()), size, out)
    expected = np.stack(np.broadcast_arrays(teams.sum(1)[:, None], teams.cumsum(1), teams[:, -1:]))
    expected[:, 1] = 0
    np.testing.assert_array_equal(on_host(out), expected.reshape(3, 96))


def test_votes_count_only_live_lanes_of_the_team():
    @cuda.jit
    def kernel(out):
        lane, mask = cuda.threadIdx.x, team_mask(8)
        if lane == 3:
            return
        out[0, lane] = np.uint32(cuda.ballot_sync(mask, lane % 2 == 1))
        out[1, lane] = cuda.any_sync(mask, lane == 3 or lane == 20)

    out = zeros((2, 32))
    launch(kernel, 1, 32, out)
    assert on_host(out)[:, ::8].tolist() == [
        [0xA2, 0xAA << 8, 0xAA << 16, 0xAA << 24],
        [0, 0, 1, 0],
    ]


def test_a_shift_up_from_outside_the_team_is_poison():
    @cuda.jit
    def kernel(out):
        out[cuda.threadIdx.x] = cuda.shfl_up_sync(team_mask(2), cuda.threadIdx.x, 1)

    out = zeros(4)
    launch(kernel, 1, 4, out)
    assert on_host(out).tolist() == [0, 0, 0x7B7B7B7B, 2]


# Arithmetic


def product(left, right):
    raise NotImplementedError


@overload(product, target="cuda")
def _product(left, right):
    return lambda left, right: libdevice.dmul_rn(left, right)


@cuda.jit
def multiply_add(values):
    values[3] = values[0] * values[1] + values[2]


@cuda.jit
def multiply_then_add(values):
    values[3] = product(values[0], values[1]) + values[2]


@pytest.mark.parametrize("kernel", [multiply_add, multiply_then_add])
def test_the_cpu_never_fuses(kernel):
    values = on_device([1 + 2.0**-30, 1 - 2.0**-30, -1.0, math.nan])
    launch(kernel, 1, 1, values)
    assert on_host(values)[3] == 0  # Fused, it would be -2**-60.


def test_scalar_functions():
    @cuda.jit
    def kernel(word, real, missing, width, integers, reals):
        integers[0] = cuda.popc(word)
        integers[1] = cuda.ffs(word)
        integers[2] = cuda.clz(word)
        integers[3] = cuda.ffs(np.uint64(word) << np.uint64(32))
        integers[4] = cuda.ffs(word - word)
        integers[5] = math.isnan(missing) + 2 * math.isnan(real)
        integers[6] = np.float64(real).view(np.int64)
        integers[7] = np.int64(real)
        integers[8] = np.int32(real * -1e30)
        integers[9] = np.int64(word) << width
        reals[0] = min(real, missing)
        reals[1] = max(real, 1.0)
        reals[2] = abs(real)
        reals[3] = word

    integers, reals = zeros(10), zeros(4, float)
    launch(kernel, 1, 1, np.uint32(0b101100), -2.5, math.nan, 64, integers, reals)
    bits = np.float64(-2.5).view(np.int64)
    assert on_host(integers).tolist() == [3, 3, 26, 35, 0, 1, bits, -2, 2**31 - 1, 0]
    assert on_host(reals).tolist() == [-2.5, 1, 2.5, 44]


# Planted bugs


@device_function
def read(values, index):
    return values[index]


@cuda.jit
def stray(values, place, index):
    shared = cuda.shared.array(6, np.int64)
    local = cuda.local.array(4, np.int64)
    if cuda.blockIdx.x == 2 and cuda.threadIdx.x == 5:
        if place == 0:
            values[0, index] = 1  # Inside the buffer, but outside the row.
        elif place == 1:
            values[0, 0] = read(values[1], index)
        elif place == 2:
            cuda.atomic.add(values[1], index, 1)
        elif place == 3:
            shared[2:][index] = 1
        elif place == 4:
            cuda.shared.array(0, np.int64)[index] = 1
        else:
            local[index] = 1


@pytest.mark.parametrize("index", [4, -5])
@pytest.mark.parametrize("place", range(6))
def test_an_index_out_of_range(place, index):
    message = rf"stray, block 2, thread 5: index {index} .* length 4 at test_emulator.py:\d+"
    with pytest.raises(KernelIndexError, match=message):
        launch(stray, 4, 8, zeros((4, 4)), place, index, shared_bytes=32)


@cuda.jit
def misuse(bug):
    thread = cuda.threadIdx.x
    if bug == 0:
        cuda.syncwarp(0xFFFF)
    elif bug == 1:
        cuda.shfl_xor_sync(team_mask(8), thread, 8)
    elif bug == 2 and thread != 7:
        cuda.shfl_sync(FULL_MASK, thread, 7)
    elif bug == 3:
        if thread < 8:
            cuda.ballot_sync(FULL_MASK, True)
        cuda.syncthreads()
    elif bug == 4:
        cuda.syncwarp(FULL_MASK if thread else 0b11)
    elif bug == 5:
        if thread < 8:
            cuda.syncthreads()
        cuda.syncthreads()
    elif bug == 6:
        raise ValueError


@pytest.mark.parametrize(
    ("bug", "message"),
    list(
        enumerate(
            [
                r"not in its own mask in syncwarp\(0x0000ffff\)",
                "which is outside the mask, in shfl_xor_sync",
                "reads lane 7, which has exited",
                "deadlock\n  8 waiting in ballot_sync.*\n  24 waiting in syncthreads",
                "deadlock\n  1 waiting in syncwarp",
                "not all live threads reach one barrier",
                "raised an exception",
            ]
        )
    ),
)
def test_misuse_is_reported(bug, message):
    with pytest.raises(KernelError, match=rf"misuse, block 0, thread \d+: .*{message}"):
        launch(misuse, 1, 32, bug)


def test_unsupported_intrinsics_are_named():
    @cuda.jit
    def kernel(out):
        out[0] = math.log(out[0]) + cuda.activemask()

    with pytest.raises(NotImplementedError, match=r"(?=.*__nv_log)(?=.*activemask)"):
        launch(kernel, 1, 1, zeros(1, float))


# Compiling for a GPU


@pytest.mark.parametrize("cc", [(8, 0), (9, 0)])
def test_a_launched_kernel_compiles(cc):
    launch(reverse, 1, 4, zeros(4), True)
    (signature,) = (signature for kernel, signature in LAUNCHES if kernel is reverse)
    report = compile_for(reverse, signature, cc)
    assert f".target sm_{cc[0]}0" in report.ptx
    assert 0 < report.registers <= 32
    assert (report.spill_bytes, report.stack_bytes, report.static_shared_bytes) == (0, 0, 8192)


def test_fused_multiply_adds_are_counted():
    assert compile_for(multiply_add, (FLOATS,), (9, 0)).fused_operations == 1
    assert compile_for(multiply_then_add, (FLOATS,), (9, 0)).fused_operations == 0


@pytest.mark.parametrize(("multiply", "count"), [("mul", 1), ("mul.rn", 0)])
def test_products_that_ptxas_could_fuse_are_counted(multiply, count):
    ptx = f"{multiply}.f64 %fd3, %fd1, %fd2; neg.f64 %fd4, %fd3; sub.f64 %fd5, %fd1, %fd4;"
    assert count_fused(ptx) == count


def test_local_memory_and_spills_are_reported():
    def crowded(values):
        held = cuda.local.array(24, np.float64)
        for place in range(24):
            held[place] = values[place]
        cuda.syncthreads()
        for place in range(24):
            values[place] = held[23 - place]

    @cuda.jit
    def indexed(values):
        held = cuda.local.array(24, np.float64)
        held[cuda.threadIdx.x] = values[0]
        values[0] = held[cuda.blockIdx.x]

    assert compile_for(cuda.jit(crowded), (FLOATS,), (9, 0)).spill_bytes == 0
    assert compile_for(cuda.jit(crowded, max_registers=24), (FLOATS,), (9, 0)).spill_bytes > 0
    assert compile_for(indexed, (FLOATS,), (9, 0)).stack_bytes == 24 * 8
