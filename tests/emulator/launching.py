"""Launch a kernel on the CPU, within a GPU's limits, and keep a record of it."""

import operator
import threading
from dataclasses import dataclass

import numpy as np

from tests.emulator import faults, scheduler, state
from tests.emulator.arguments import flatten, pack, parameter_bytes
from tests.emulator.translation import translate


@dataclass
class Usage:
    count: int = 0
    threads: int = 0  # The most in any launch.
    shared_bytes: int = 0  # The most dynamic shared memory in any launch.
    events: int = 0  # Barriers, shuffles and votes, summed over all threads of all launches.


LAUNCHES = {}
"""The `Usage` of each `(kernel, signature)` that has run. Tests may clear it."""

_ONE_AT_A_TIME = threading.Lock()  # There is only one set of stacks and one shared memory.


def launch(kernel, blocks, threads, *arguments, shared_bytes=0, seed=0, counted=False):
    """Run a kernel to its end. The seed fixes the order of blocks, warps and lanes."""
    if not blocks:
        return
    name = kernel.py_func.__name__
    blocks, threads, shared_bytes = map(operator.index, (blocks, threads, shared_bytes))
    code = kernel.py_func.__code__
    if len(arguments) != code.co_argcount:
        raise TypeError(f"{name} takes {code.co_argcount} arguments, not {len(arguments)}")
    parameters = []
    signature = tuple(
        flatten(argument, parameters, f"{name}: {argument_name}")
        for argument, argument_name in zip(arguments, code.co_varnames, strict=False)
    )
    _require(name, "blocks", blocks, 1, state.MAX_BLOCKS)
    _require(name, "threads", threads, 1, state.MAX_THREADS)
    _require(name, "bytes of parameters", parameter_bytes(parameters), 0, state.MAX_PARAMETER_BYTES)
    _require(name, "bytes of dynamic shared memory", shared_bytes, 0, state.MAX_SHARED_BYTES)

    with _ONE_AT_A_TIME:
        program = translate(kernel, signature, counted)
        all_shared_bytes = program.static_shared_bytes + shared_bytes
        _require(name, "bytes of shared memory", all_shared_bytes, 0, state.MAX_SHARED_BYTES)
        packed = np.frombuffer(pack(parameters), np.uint8)
        state.PARAMETERS[: packed.size] = packed
        outcome = scheduler.run_grid(program, blocks, threads, shared_bytes, seed)

        usage = LAUNCHES.setdefault((kernel, signature), Usage())
        usage.count += 1
        usage.threads = max(usage.threads, threads)
        usage.shared_bytes = max(usage.shared_bytes, shared_bytes)
        usage.events += int(state.MACHINE["events"][0])
        if outcome != scheduler.FINISHED:
            raise faults.describe(outcome, name, program.sites)


def _require(kernel_name, what, amount, least, most):
    if not least <= amount <= most:
        raise faults.LaunchError(f"{kernel_name}: {amount} {what}; a GPU allows {least} to {most}")
