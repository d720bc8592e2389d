"""Compile a kernel to machine code for a GPU that is not there, and report what it uses."""

import re
from typing import NamedTuple

_FLOAT64_INSTRUCTION = re.compile(r"\b(\w+(?:\.\w+)*)\.[fb]64\s+(%\w+),([^;]*);")


class Report(NamedTuple):
    registers: int
    spill_bytes: int  # Stores and loads together.
    stack_bytes: int  # Local memory for each thread: spills, and arrays not kept in registers.
    fused_operations: int  # float64 multiply-adds that are fused, or that ptxas is free to fuse.


def compile_for(compiled, capability):
    """Compile one of a kernel's `overloads` as a launch would, for a capability such as 90."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    # numba-cuda asks for the architecture's own features from 9.0 on.
    target = (*divmod(capability, 10), "a" if capability >= 90 else "")
    options = LinkerOptions(
        arch="sm_{}{}{}".format(*target),
        max_register_count=compiled.library._max_registers,
        verbose=True,
        ptxas_options=["-v"],
        no_cache=True,  # A result from the cache comes without its log.
    )
    ptx = compiled.library.get_asm_str(target)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    linker.link("cubin")
    log = linker.get_info_log()
    return Report(
        registers=max(_figures(r"Used (\d+) registers", log)),
        spill_bytes=sum(_figures(r"(\d+) bytes spill", log)),
        stack_bytes=max(_figures(r"(\d+) bytes stack frame", log)),
        fused_operations=count_fused(ptx),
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
