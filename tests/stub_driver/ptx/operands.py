"""C for the operands of an instruction. A register is an unsigned integer of its own width."""

import re

from tests.stub_driver.ptx import tables
from tests.stub_driver.ptx.parsing import split_list, width_of

_PLACEHOLDER = re.compile(r"MATH\((\w+)\)|\b(?:[a-dA-D]|WIDTH|SIGNED|BITS|DOUBLE)\b")


def identifier(name):
    """A C name that can clash with nothing in the headers."""
    return f"${name[1:]}" if name.startswith("%") else f"$_{name}"


def c_type(ptx_type):
    return ptx_type.replace("b", "u")


def bits_type(ptx_type):
    return ptx_type if ptx_type == "pred" else f"u{ptx_type[1:]}"


def members(operand):
    """The elements of a vector such as `{%r1, %r2}`, or else the operand alone."""
    return split_list(operand[1:-1]) if operand.startswith("{") else [operand]


def held(operand):
    """The bits of a register, a constant or an address."""
    if operand in tables.SPECIAL_REGISTERS:
        return tables.SPECIAL_REGISTERS[operand]
    if operand.startswith("!"):
        return f"(!{held(operand[1:])})"
    if operand.startswith(("0f", "0F", "0d", "0D")):
        return f"0x{operand[2:]}ul"
    if operand[0] in "-0123456789":
        return f"({operand.removesuffix('U')}ul)"
    if operand.startswith(("[", "generic(")):
        return held(re.sub(r"generic\(|[][)\s]", "", operand))
    if "+" in operand:
        return f"({' + '.join(map(held, operand.split('+')))})"
    return identifier(operand)


def read(operand, ptx_type):
    if ptx_type.startswith("f"):
        return f"as_{ptx_type}({held(operand)})"
    return f"(({c_type(ptx_type)}){held(operand)})"


def write(operand, ptx_type, value):
    if operand == "_":
        return f"(void)({value});"
    if ptx_type.startswith("f"):
        value = f"bits_of_{ptx_type}({value})"
    return f"{held(operand)} = {value};"


def fill(expression, sources, ptx_type, wrapper=""):
    """Fill in an expression from the tables. `wrapper` names a function for each typed source."""
    width, is_signed = width_of(ptx_type), ptx_type.startswith("s")
    facts = {
        "WIDTH": str(width),
        "SIGNED": str(int(is_signed)),
        "BITS": bits_type(ptx_type),
        "DOUBLE": f"{'s' if is_signed else 'u'}{2 * width}",
    }

    def replacement(found):
        name = found[0]
        if found[1]:
            return f"__builtin_{found[1]}{'' if ptx_type == 'f64' else 'f'}"
        if name in facts:
            return facts[name]
        source = sources["abcd".index(name.lower())]
        return held(source) if name.isupper() else f"{wrapper}({read(source, ptx_type)})"

    return _PLACEHOLDER.sub(replacement, expression)
