"""Every kernel compiles for real GPUs, keeps to its registers, and rounds as the CPU does."""

import functools

import numpy as np
import pytest

from tests.backends import BACKENDS
from tests.kernels.cuda.machine_code import compile_for, count_fused
from tests.kernels.cuda.workout import all_kernels, name_of, work_out

pytestmark = [pytest.mark.only_on("cuda"), pytest.mark.usefixtures("stub")]


@functools.cache
def launch_every_signature():
    work_out(BACKENDS["cuda"], 500)


@pytest.mark.parametrize("capability", [75, 80, 89, 90, 120], ids="sm_{}".format)
def test_every_launched_signature(capability):
    from gpuforest._kernels.cuda.compiler import THREADS

    launch_every_signature()
    faults = set()
    for kernel in all_kernels():
        assert kernel.overloads, f"{name_of(kernel)} was never launched"
        for compiled in kernel.overloads.values():
            report = compile_for(compiled, capability)
            amounts = {
                "bytes spilled": report.spill_bytes,
                "bytes of local memory": report.stack_bytes,
                "fused float64 operations": report.fused_operations,
                "registers too many for a block": max(0, report.registers * THREADS - 2**16),
            }
            faults |= {f"{name_of(kernel)}: {n} {what}" for what, n in amounts.items() if n}
    assert sorted(faults) == []


def report_on(function, **options):
    from gpuforest._kernels.cuda.compiler import cuda

    signature = (cuda.types.float64[::1],)
    return compile_for(cuda.jit(function, **options).compile(signature), 90)


def test_fused_multiply_adds_are_found():
    from gpuforest._rules.primitives import product

    def fused(values):
        values[3] = values[0] * values[1] + values[2]

    def unfused(values):
        values[3] = product(values[0], values[1]) + values[2]

    assert report_on(fused).fused_operations == 1
    assert report_on(unfused).fused_operations == 0


@pytest.mark.parametrize(("multiply", "count"), [("mul", 1), ("mul.rn", 0)])
def test_products_that_ptxas_could_fuse_are_found(multiply, count):
    ptx = f"{multiply}.f64 %fd3, %fd1, %fd2; neg.f64 %fd4, %fd3; sub.f64 %fd5, %fd1, %fd4;"
    assert count_fused(ptx) == count


def test_local_memory_and_spills_are_found():
    from gpuforest._kernels.cuda.compiler import cuda

    def crowded(values):
        held = cuda.local.array(24, np.float64)
        for index in range(24):
            held[index] = values[index]
        cuda.syncthreads()
        for index in range(24):
            values[index] = held[23 - index]

    def indexed(values):
        held = cuda.local.array(24, np.float64)
        held[cuda.threadIdx.x] = values[0]
        values[0] = held[cuda.blockIdx.x]

    assert report_on(crowded).spill_bytes == 0
    assert report_on(crowded, max_registers=24).spill_bytes > 0
    assert report_on(indexed).stack_bytes == 24 * 8
