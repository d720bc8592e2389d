"""Read PTX into functions, variables and instructions."""

import math
import re
from typing import NamedTuple

_TYPE = re.compile(r"[subf](8|16|32|64)|pred")
_IGNORED = re.compile(
    r"//.*|/\*[\s\S]*?\*/|\0|^\s*\.(version|target|address_size|file|loc|pragma)\b.*", re.MULTILINE
)
_DECLARATION = re.compile(r"\s*([^;{=]*(?:=[^;]*)?)([;{])")
_FUNCTION = re.compile(r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?")
_STATEMENT = re.compile(r"\s*(?:([{}])|([\w$]+)\s*:(?!:)|([^;]*);)")
_INSTRUCTION = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)(.*)", re.DOTALL)
_VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\s+(?:\.align\s+(?P<alignment>\d+)\s+)?"
    r"\.(?P<type>\w+)\s+(?:\.ptr\s+(?:\.\w+\s+)?\.align\s+\d+\s+)?"
    r"(?P<name>[\w$%]+)(?P<shape>[\[\]\d]*)\s*(?:=(?P<values>.*))?",
    re.DOTALL,
)


class Variable(NamedTuple):
    space: str
    name: str
    type: str
    length: int  # This is zero for dynamic shared memory.
    alignment: int
    values: list[str]

    @property
    def n_bytes(self):
        return self.length * width_of(self.type) // 8


class Registers(NamedTuple):
    type: str
    names: list[str]


class Label(NamedTuple):
    name: str


class BranchTargets(NamedTuple):
    name: str
    labels: list[str]


class Brace(NamedTuple):
    text: str


class Instruction(NamedTuple):
    """`@%p1 ld.global.u32 %r1, [%rd2]` has a guard, opcode, modifier, type and two operands."""

    guard: str | None
    opcode: str
    modifiers: list[str]
    types: list[str]
    operands: list[str]


class Function(NamedTuple):
    name: str
    is_kernel: bool
    parameters: list[Variable]  # A result comes first.
    body: list


def width_of(ptx_type):
    return 1 if ptx_type == "pred" else int(ptx_type[1:])


def split_list(text):
    """Split at the commas that are outside braces and parentheses."""
    items = re.findall(r"(?:\{[^}]*\}|\([^)]*\)|[^,])+", text)
    return [item.strip() for item in items if item.strip()]


def parse(ptx):
    """Return a module's own variables, and the functions that it defines."""
    text, position, variables, functions = _IGNORED.sub("", ptx), 0, [], []
    while declaration := _DECLARATION.match(text, position):
        position = declaration.end()
        function = _FUNCTION.search(declaration[1])
        if function and declaration[2] == "{":
            kind, result, name, parameters = function.groups("")
            body, position = _parse_body(text, position)
            parameters = [_parse_variable(each) for each in split_list(f"{result},{parameters}")]
            functions.append(Function(name, kind == "entry", parameters, body))
        elif not function and declaration[1]:
            variables.append(_parse_variable(declaration[1]))
    return variables, functions


def _parse_variable(text):
    found = _VARIABLE.search(text)
    length = math.prod(int(side or 0) for side in re.findall(r"\[(\d*)\]", found["shape"]))
    alignment = int(found["alignment"] or width_of(found["type"]) // 8)
    values = split_list((found["values"] or "").strip().strip("{}"))
    return Variable(found["space"], found["name"], found["type"], length, alignment, values)


def _parse_body(text, position):
    body, depth = [], 1
    while depth:
        statement = _STATEMENT.match(text, position)
        position = statement.end()
        brace, label, rest = statement.groups()
        if brace:
            depth += 1 if brace == "{" else -1
            body.append(Brace(brace))
        elif label:
            body.append(Label(label))
        elif rest.startswith(".branchtargets"):
            body.append(BranchTargets(body.pop().name, split_list(rest.split(None, 1)[1])))
        elif rest.startswith(".reg"):
            body.append(_parse_registers(rest))
        elif rest.startswith("."):
            body.append(_parse_variable(rest))
        elif rest:
            body.append(_parse_instruction(rest))
    return body[:-1], position


def _parse_registers(text):
    ptx_type, listed = re.fullmatch(r"\.reg\s*\.(\w+)\s+(.*)", text, re.DOTALL).groups()
    names = []
    for item in split_list(listed):
        stem, _, count = item.removesuffix(">").partition("<")
        names += [f"{stem}{number}" for number in range(int(count))] if count else [stem]
    return Registers(ptx_type, names)


def _parse_instruction(text):
    guard, name, operands = _INSTRUCTION.fullmatch(text).groups()
    opcode, *suffixes = (part.partition("::")[0] for part in name.split("."))
    types = [suffix for suffix in suffixes if _TYPE.fullmatch(suffix)]
    modifiers = [suffix for suffix in suffixes if suffix not in types]
    return Instruction(guard, opcode, modifiers, types, split_list(operands))
