"""Compile a kernel to machine code for a GPU that is not there, and report what it uses."""

import re
from typing import NamedTuple

from cuda.core import Linker, LinkerOptions, ObjectCode
from numba.cuda.cudadrv import nvvm

from tests.emulator.lowering import lower

_FLOAT64_INSTRUCTION = re.compile(r"\b(\w+(?:\.\w+)*)\.[fb]64\s+(%\w+),([^;]*);")


class Report(NamedTuple):
    registers: int
    spill_bytes: int  # Stores and loads together.
    stack_bytes: int  # Local memory for each thread: spills, and arrays not kept in registers.
    static_shared_bytes: int
    fused_operations: int  # float64 multiply-adds that are fused, or that ptxas is free to fuse.
    ptx: str


def compile_for(kernel, signature, cc):
    """Compile for a compute capability such as (9, 0), with link-time optimisation as a launch."""
    # numba-cuda asks for the architecture's own features from 9.0 on.
    target = (*cc, "a" if cc >= (9, 0) else "")
    lowered = lower(kernel, tuple(signature))
    for_linking = lowered.nvvm_options | {"arch": "compute_{}{}{}".format(*target), "gen-lto": None}
    code = ObjectCode.from_ltoir(nvvm.compile_ir(lowered.gpu_modules, **for_linking))
    options = {
        "arch": "sm_{}{}{}".format(*target),
        "link_time_optimization": True,
        "max_register_count": kernel.targetoptions.get("max_registers"),
        "no_cache": True,  # A result from the cache comes without its log.
    }
    ptx = Linker(code, options=LinkerOptions(ptx=True, **options)).link("ptx").code
    ptx = ptx.decode().rstrip("\0")
    linker = Linker(code, options=LinkerOptions(verbose=True, ptxas_options=["-v"], **options))
    linker.link("cubin")
    log = linker.get_info_log()
    return Report(
        registers=max(_figures(r"Used (\d+) registers", log)),
        spill_bytes=sum(_figures(r"(\d+) bytes spill", log)),
        stack_bytes=max(_figures(r"(\d+) bytes stack frame", log)),
        static_shared_bytes=sum(_figures(r"Used \d+ registers.* (\d+) bytes smem", log)),
        fused_operations=count_fused(ptx),
        ptx=ptx,
    )


def count_fused(ptx):
    """Count each fma, and each add or sub of a product that was made with no rounding mode."""
    count = 0
    for function in re.split(r"\.entry|\.func", ptx):  # Each numbers its registers afresh.
        instructions = [
            (operation, result, set(re.findall(r"%\w+", operands)))
            for operation, result, operands in _FLOAT64_INSTRUCTION.findall(function)
        ]
        products = {result for operation, result, _ in instructions if operation == "mul"}
        for operation, result, operands in instructions:
            if operation in ("mov", "neg") and operands & products:
                products.add(result)
            elif operation.startswith("fma") or (
                operation in ("add", "sub") and operands & products
            ):
                count += 1
    return count


def _figures(pattern, log):
    return [int(figure) for figure in re.findall(pattern, log)]
