"""A stack for each thread, and the switch from one stack to another.

libc's swapcontext would do, but it makes a system call at every switch.
"""

import contextlib
import ctypes
import mmap
import platform

import llvmlite.binding as llvm
import numpy as np
from numba import njit

from tests.emulator import native
from tests.emulator.state import MAX_THREADS

if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
    raise ImportError("The CUDA emulator needs x86-64 Linux")

_SAVED_REGISTERS = ("rbx", "rbp", "r12", "r13", "r14", "r15")
_INSTRUCTIONS = (
    *(f"pushq %{register}" for register in _SAVED_REGISTERS),
    "movq %rsp, (%rdi)",
    "movq %rsi, %rsp",
    *(f"popq %{register}" for register in reversed(_SAVED_REGISTERS)),
    # A `ret` here would be mispredicted every time.
    "popq %rax",
    "jmpq *%rax",
)
_SWITCH = f"""
define void @switch(i64 %save_at, i64 %resume) naked noinline {{
  call void asm sideeffect "{"; ".join(_INSTRUCTIONS)}", ""()
  unreachable
}}
"""
SWITCH_ADDRESS = native.load(native.build(llvm.parse_assembly(_SWITCH), "switch"), "switch")

# switch(save_at, resume) stores the stack pointer at an address, and carries on from another stack.
switch = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(SWITCH_ADDRESS)

# A GPU allows a thread 512 KiB. The odd extra keeps the stacks' tops in different cache sets.
_STACK_BYTES = 512 * 1024 + 4096 + 320

_memory = mmap.mmap(-1, MAX_THREADS * _STACK_BYTES, flags=mmap.MAP_PRIVATE)
with contextlib.suppress(OSError):  # Huge pages, if there are any, would make all of it resident.
    _memory.madvise(mmap.MADV_NOHUGEPAGE)
STACKS = np.frombuffer(_memory, np.int64).reshape(MAX_THREADS, -1)


@njit
def start(stacks, thread, entry):
    """Return a stack pointer from which `switch` enters a function that must never return."""
    # The spare word on top aligns the stack as a call would have.
    slot = stacks.shape[1] - 2
    stacks[thread, slot] = entry
    below_registers = slot - len(_SAVED_REGISTERS)
    return np.int64(stacks.ctypes.data) + 8 * (thread * stacks.shape[1] + below_registers)
