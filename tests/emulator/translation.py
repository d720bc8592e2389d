"""Rewrite a kernel's NVVM IR, line by line, into a program for the CPU."""

import re
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from tests.emulator import native, runtime, state
from tests.emulator.keeping import kept
from tests.emulator.lowering import lower

_NOTE = re.compile(r"\s*; note (\w+) ?(.*)")
_SHARED_ARRAY = re.compile(r'addrspacecast \[(\d+) x (\w+)\] addrspace\(3\)\* @"([^"]+)" to i8\*')
_DYNAMIC_SHARED_SIZE = 'asm sideeffect "mov.u32 $0, %dynamic_smem_size;", "=r"'
_SYNCHRONISATION = re.compile(r'call .*@"llvm\.nvvm\.(bar|shfl|vote)')
_FLOAT_TO_INTEGER = re.compile(r"= (fpto[su]i) (float|double) (\S+) to (i\d+)")
_SHIFT = re.compile(r'= (shl|lshr|ashr) (i32|i64) (\S+), (%"[^"]+")')
_ITEM_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}


class Program(NamedTuple):
    entry: int  # The address at which each thread starts.
    static_shared_bytes: int
    sites: list[str]  # "file:line" for each site number in the code.


@cache
def translate(kernel, signature, counted):
    """With `counted`, the program tells `traffic` of each array element that it uses."""
    object_file, *rest = _build(kernel, signature, counted)
    return Program(native.load(object_file, "emulator.entry"), *rest)


@kept
def _build(kernel, signature, counted):
    lowered = lower(kernel, signature)
    entry_point = runtime.entry_point(lowered.name, lowered.parameter_types)
    program = llvm.parse_assembly(runtime.DEFINITIONS + entry_point)
    rewriter = _Rewriter(counted)
    for module in lowered.modules:
        lines = "\n".join(map(rewriter.rewrite, module.splitlines()))
        program.link_in(llvm.parse_assembly(lines + runtime.DECLARATIONS))

    # Loading a module with an undefined symbol would abort the process.
    unsupported = rewriter.unsupported + [
        function.name
        for function in program.functions
        if function.is_declaration
        and not function.name.startswith(("llvm.", *runtime.HOST_FUNCTIONS))
    ]
    if unsupported:
        raise NotImplementedError(
            f"{kernel.py_func.__name__} uses what the emulator lacks: {', '.join(unsupported)}"
        )
    object_file = native.build(program, "emulator.entry")
    return object_file, rewriter.static_shared_bytes, list(rewriter.sites)


class _Rewriter:
    """Holds what one kernel's modules have in common: site numbers and shared memory."""

    def __init__(self, counted):
        self.counted = counted
        self.sites = {"an unknown line": 0}
        self.site = 0
        self.static_shared_bytes = 0
        self.unsupported = []

    def rewrite(self, line):
        if note := _NOTE.match(line):
            return self._follow_note(*note.groups())
        if line.startswith("target ") or (line.startswith("@") and "addrspace(3)" in line):
            return ""
        if line.startswith("define "):
            # The linker would drop a linkonce function that comes before its first caller.
            return line.replace("linkonce_odr", "weak_odr", 1)
        if _SYNCHRONISATION.search(line):
            line = f"call void @emulator.at(i64 {self.site})\n{line}"
        line = line.replace('@"llvm.nvvm.', '@"nvvm.')
        line = line.replace(_DYNAMIC_SHARED_SIZE, "@emulator.dynamic_shared_bytes")
        line = _SHARED_ARRAY.sub(self._place_shared_array, line)
        line = _FLOAT_TO_INTEGER.sub(_saturate, line)
        line = _SHIFT.sub(r"= call \2 @emulator.\1.\2(\2 \3, \2 \4)", line)
        if " asm " in line or "addrspace(3)" in line:
            self.unsupported.append(line.strip())
        return line

    def _follow_note(self, kind, text):
        if kind == "index":
            return f"call void @emulator.check_index({text}, i64 {self.site})"
        if kind == "item":
            return f"call void @emulator.touch({text})" if self.counted else ""
        if kind == "store":
            return "call void @emulator.before_store()"
        self.site = self.sites.setdefault(text, len(self.sites))
        return ""

    def _place_shared_array(self, match):
        length, item_bytes = int(match[1]), _ITEM_BYTES[match[2]]
        offset = 0  # All dynamic arrays start at the same address, as they do on a GPU.
        if length:
            self.static_shared_bytes += -self.static_shared_bytes % item_bytes
            offset = state.MAX_SHARED_BYTES + self.static_shared_bytes
            self.static_shared_bytes += length * item_bytes
        return f"getelementptr i8, ptr @emulator.SHARED_MEMORY, i64 {offset}"


def _saturate(match):
    """Clamp a float that is out of an integer's range, as a GPU does and x86 does not."""
    conversion, real, value, integer = match.groups()
    bits = 8 * _ITEM_BYTES[real]
    return f"= call {integer} @llvm.{conversion}.sat.{integer}.f{bits}({real} {value})"
