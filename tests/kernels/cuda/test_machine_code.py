"""Every kernel compiles for real GPUs, keeps to its registers, and rounds as the CPU does."""

import pytest

from tests.kernels.cuda.workout import all_kernels, name_of


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
def test_every_launched_signature(launches, capability):
    from gpuforest._kernels.cuda.compiler import THREADS
    from tests.emulator import compile_for

    assert {kernel for kernel, _ in launches} == all_kernels()
    faults = set()
    for kernel, signature in launches:
        report = compile_for(kernel, signature, capability)
        amounts = {
            "bytes spilled": report.spill_bytes,
            "bytes of local memory": report.stack_bytes,
            "fused float64 operations": report.fused_operations,
            "registers too many for a block": max(0, report.registers * THREADS - 2**16),
        }
        faults |= {f"{name_of(kernel)}: {count} {what}" for what, count in amounts.items() if count}
    assert sorted(faults) == []
