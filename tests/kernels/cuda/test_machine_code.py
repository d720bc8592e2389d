"""Every kernel compiles for real GPUs, keeps to its registers, and rounds as the CPU does."""

from collections import defaultdict

import pytest

from tests.kernels.cuda.workout import all_kernels, name_of


def test_the_workout_reaches_each_variant_at_each_code_width(launches):
    from gpuforest._kernels.cuda.level import Given

    reached = defaultdict(set)
    for (kernel, _), (given, *_) in launches.items():
        if isinstance(given, Given):
            dtype = given.level.table.codes.dtype
            bits = given.level.table.codes.__array_namespace__().iinfo(dtype).bits
            reached[name_of(kernel)].add((type(given).__name__, bits))
    variants = {("Plain", 8), ("Plain", 16), ("General", 8), ("General", 16), ("General", 32)}
    tiers = ("small.", "medium.", "large.")
    names = [name for name in map(name_of, all_kernels()) if name.startswith(tiers)]
    assert reached == dict.fromkeys(names, variants)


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
