"""A C file for a PTX module, and what a launch needs to know about it."""

import operator
import re

from tests.stub_driver.ptx import instructions
from tests.stub_driver.ptx.operands import bits_type, held, identifier
from tests.stub_driver.ptx.parsing import (
    Brace,
    BranchTargets,
    Instruction,
    Label,
    Registers,
    Variable,
    parse,
)

_MANGLED_NAME = re.compile(r"\b(?:_Z|_cudapy)[\w$]+")
_SHARED_GAP = 256  # An overrun of a shared array lands in this gap, and not in the next array.
_ENDS_A_SEGMENT = {"bra", "brx", "call", "ret", "exit"}
_NOT_ARITHMETIC = {"ld", "st", "mov", "selp", "neg", "abs"}

_HEAD = """\
#include "arithmetic.h"
extern __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
char *own_memory[] = {__ehdr_start, _end};
"""


def translate(ptx, counted=False):
    """Return the C source and a description that JSON can hold.

    Mangled names hold serial numbers. They are replaced, so that the same code gives the same C.
    """
    short_names = {}
    ptx = _MANGLED_NAME.sub(
        lambda found: short_names.setdefault(found[0], f"symbol_{len(short_names)}"), ptx
    )
    full_names = {short: full for full, short in short_names.items()}
    variables, functions = parse(ptx)
    writer = _Writer(counted)
    for variable in variables:
        writer.declare(variable)
    for function in functions:
        writer.define(function)
    kernels = {
        full_names.get(function.name, function.name): {
            "symbol": identifier(function.name),
            "parameter_bytes": [parameter.n_bytes for parameter in function.parameters],
        }
        for function in functions
        if function.is_kernel
    }
    return writer.source(), {
        "kernels": kernels,
        "shared_arrays": writer.shared_arrays,
        "dynamic_shared_offset": writer.shared_end,
        "segments": writer.segments,
    }


def _costs_of(instruction):
    """Instructions, float64 instructions and global loads. A float64 division is worth eight."""
    opcode, float64 = instruction.opcode, 0
    if "f64" in instruction.types and opcode not in _NOT_ARITHMETIC:
        float64 = 8 if opcode in ("div", "rcp") else 1
    is_load = opcode == "ld" and not {"param", "shared"} & set(instruction.modifiers)
    return 1, float64, int(is_load)


class _Writer:
    def __init__(self, counted):
        self.counted, self.declarations, self.code = counted, [], []
        self.shared_arrays, self.shared_end = [], 0
        self.segments = []  # The `Work` of each run of instructions that has no branch in it.
        self._segment = None

    def source(self):
        dynamic = f"#define DYNAMIC_SHARED_OFFSET {self.shared_end}"
        return "\n".join([_HEAD, dynamic, *self.declarations, *self.code, ""])

    def declare(self, variable):
        """A variable's name stands for its address."""
        name = identifier(variable.name)
        storage = f"{bits_type(variable.type)} {name}_storage[{variable.length}]"
        storage += f" __attribute__((aligned({variable.alignment})))"
        if variable.space in ("local", "param"):
            self.code.append(f"{storage}; u64 {name} = (u64){name}_storage;")
        elif variable.space != "shared":
            values = ", ".join(map(held, variable.values))
            self.declarations.append(f"static {storage} = {{{values}}};")
            self.declarations.append(f"#define {name} ((u64){name}_storage)")
        elif variable.length:
            self.declarations.append(f"#define {name} (shared_memory + {self.shared_end})")
            self.shared_arrays.append((self.shared_end, variable.n_bytes))
            self.shared_end += (variable.n_bytes // _SHARED_GAP + 2) * _SHARED_GAP
        else:
            self.declarations.append(f"#define {name} (shared_memory + DYNAMIC_SHARED_OFFSET)")

    def define(self, function):
        name = identifier(function.name)
        parameters = [f"u64 {identifier(parameter.name)}" for parameter in function.parameters]
        if function.is_kernel:
            self.code.append(f"void {name}(u64 *parameters) {{")
            self.code += [f"{each} = parameters[{at}];" for at, each in enumerate(parameters)]
        else:
            signature = f"static void {name}({', '.join(parameters)})"
            self.declarations.append(f"{signature};")
            self.code.append(f"{signature} {{")
        self.code.append("pred carry = 0;")
        self._segment = None
        for statement in function.body:
            self._write(statement)
        self.code.append("}")

    def _write(self, statement):
        match statement:
            case Instruction():
                self._write_instruction(statement)
            case Variable():
                self.declare(statement)
            case Registers(ptx_type, names):
                self.code.append(f"{bits_type(ptx_type)} {', '.join(map(identifier, names))};")
            case BranchTargets(name, labels):
                addresses = ", ".join(f"&&{identifier(label)}" for label in labels)
                self.code.append(f"static void *{identifier(name)}[] = {{{addresses}}};")
            case Label(name):
                self.code.append(f"{identifier(name)}:;")
                self._segment = None
            case Brace(text):
                self.code.append(text)

    def _write_instruction(self, instruction):
        try:
            code = instructions.translate(instruction)
        except (KeyError, ValueError) as error:
            raise NotImplementedError(f"The stub driver cannot run {instruction}.") from error
        if self.counted:
            code = self._count(instruction) + code
        guard = instruction.guard
        self.code.append(f"if ({held(guard)}) {{ {code} }}" if guard else code)

    def _count(self, instruction):
        """A warp pays for an instruction that has a guard, but a thread only if the guard holds."""
        if self._segment is None:
            self.code.append(self._start_segment())
            self._segment = self.segments[-1]
        own_count = self._start_segment() if instruction.guard else ""
        by_thread = self.segments[-1] if instruction.guard else self._segment
        costs = _costs_of(instruction)
        by_thread[:3] = map(operator.add, by_thread, costs)
        self._segment[3:] = map(operator.add, self._segment[3:], costs)
        if instruction.opcode in _ENDS_A_SEGMENT:
            self._segment = None
        return own_count

    def _start_segment(self):
        self.segments.append([0] * 5)
        return f"count_segment({len(self.segments) - 1});"
