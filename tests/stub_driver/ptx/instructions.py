"""One C statement for one PTX instruction. An unknown one raises `KeyError` or `ValueError`."""

from tests.stub_driver.ptx import tables
from tests.stub_driver.ptx.operands import (
    bits_type,
    c_type,
    fill,
    held,
    identifier,
    members,
    read,
    write,
)
from tests.stub_driver.ptx.parsing import split_list, width_of

_SPACES = {"global", "shared", "local", "const", "param", "to"}
_PRECISION = {"rn", "ftz", "sat", "approx", "full", *tables.DIRECTED_ROUNDING}
_OPERATORS = {"and": "&", "or": "|", "xor": "^"}


def translate(instruction):
    if instruction.opcode in tables.STATEMENTS:
        return tables.STATEMENTS[instruction.opcode]
    return _TRANSLATORS.get(instruction.opcode, _arithmetic)(instruction)


def _key(instruction, ignored=()):
    kept = [modifier for modifier in instruction.modifiers if modifier not in ignored]
    return ".".join([instruction.opcode, *kept])


def _flusher(instruction, ptx_type):
    return "flush_subnormal" if "ftz" in instruction.modifiers and ptx_type == "f32" else ""


def _arithmetic(instruction):
    (destination, *sources), (ptx_type,) = instruction.operands, instruction.types
    if ptx_type.startswith("f"):
        return _float_result(instruction, tables.FLOAT[_key(instruction, _PRECISION)])
    expression = tables.INTEGER[_key(instruction, _SPACES)]
    return write(destination, ptx_type, fill(expression, sources, ptx_type))


def _float_result(instruction, expression):
    """Compute an expression, and round it as the modifiers ask."""
    (destination, *sources), modifiers = instruction.operands, set(instruction.modifiers)
    result_type, source_type = instruction.types[0], instruction.types[-1]
    value = fill(expression, sources, source_type, _flusher(instruction, source_type))
    for mode in modifiers & tables.DIRECTED_ROUNDING.keys():
        value = fill(expression, sources, source_type, "AT_RUN_TIME")
        value = f"ROUNDED({tables.DIRECTED_ROUNDING[mode]}, {result_type}, {value})"
    if modifiers & {"approx", "full"} and result_type == "f32":
        value = f"approximate({value})"
    if "sat" in modifiers:
        value = f"__builtin_fmin(__builtin_fmax({value}, 0), 1)"
    return write(destination, result_type, f"{_flusher(instruction, result_type)}({value})")


def _convert(instruction):
    (destination, source), (result_type, source_type) = instruction.operands, instruction.types
    expression = "a"
    for mode in instruction.modifiers:
        if mode not in _PRECISION:
            expression = f"__builtin_{tables.ROUNDING_TO_WHOLE[mode]}(a)"
    if result_type.startswith("f"):
        return _float_result(instruction, f"({result_type}){expression}")
    value = fill(expression, [source], source_type, _flusher(instruction, source_type))
    width, is_signed = width_of(result_type), result_type.startswith("s")
    if source_type.startswith("f"):
        value = f"to_integer({value}, {width}, {is_signed:d}, {source_type == 'f64':d})"
    elif "sat" in instruction.modifiers:
        raise KeyError("sat")
    return write(destination, result_type, f"({c_type(result_type)}){value}")


def _move(instruction):
    """Copy a register, or pack or unpack a vector."""
    targets, sources = map(members, instruction.operands)
    width = width_of(instruction.types[0]) // max(len(targets), len(sources))
    if len(sources) > 1:
        parts = [f"(u64)(u{width}){held(part)} << {at * width}" for at, part in enumerate(sources)]
        return write(targets[0], "b64", " | ".join(parts))
    if len(targets) == 1:
        return write(targets[0], "b64", held(sources[0]))
    whole = held(sources[0])
    return " ".join(
        write(part, "b64", f"(u{width})({whole} >> {at * width})")
        for at, part in enumerate(targets)
    )


def _compare(instruction):
    (destination, *sources), (comparison, *rest) = instruction.operands, instruction.modifiers
    result_type, source_type = instruction.types[0], instruction.types[-1]
    flusher = _flusher(instruction, source_type)
    holds = f"({fill(tables.COMPARISONS[comparison], sources, source_type, flusher)})"
    joined = f" {_OPERATORS[rest[0]]} {held(sources[2])}" if len(sources) == 3 else ""
    if instruction.opcode == "set":
        true = "1" if result_type.startswith("f") else "-1"
        return write(destination, result_type, f"({holds}{joined}) ? {true} : 0")
    first, _, opposite = destination.partition("|")
    statement = write(first, "pred", holds + joined)
    return statement + write(opposite, "pred", f"!{holds}{joined}") if opposite else statement


def _pointer(instruction, address, ptx_type, length, check):
    """Declare `at`, which points to `length` values."""
    address = held(address)
    if "shared" in instruction.modifiers:
        address = f"(u32){address}"
    if "param" not in instruction.modifiers:
        address = f"{check}({address}, {length * width_of(ptx_type) // 8})"
    return f"{c_type(ptx_type)} *at = (void *){address};"


def _load(instruction):
    (targets, address, *_), (ptx_type,) = instruction.operands, instruction.types
    targets, ptx_type = members(targets), ptx_type.replace("f", "u")
    loads = [write(target, ptx_type, f"at[{index}]") for index, target in enumerate(targets)]
    pointer = _pointer(instruction, address, ptx_type, len(targets), "checked_load")
    return f"{{ {pointer} {' '.join(loads)} }}"


def _store(instruction):
    (address, values, *_), ptx_type = instruction.operands, bits_type(instruction.types[0])
    stores = [f"at[{index}] = {held(value)};" for index, value in enumerate(members(values))]
    pointer = _pointer(instruction, address, ptx_type, len(stores), "checked_store")
    return f"{{ {pointer} {' '.join(stores)} }}"


def _atomic(instruction):
    operands, (ptx_type,) = instruction.operands, instruction.types
    destination, *sources = ["_", *operands] if instruction.opcode == "red" else operands
    operation = next((name for name in instruction.modifiers if name in tables.ATOMIC), None)
    pointer = _pointer(instruction, sources[0], ptx_type, 1, "checked_store")
    new = fill(tables.ATOMIC[operation], sources, ptx_type)
    result = write(destination, ptx_type, "old")
    return f"{{ {pointer} {c_type(ptx_type)} old = *at; *at = {new}; {result} }}"


def _in_space(instruction):
    destination, address = instruction.operands
    is_shared = f"{held(address)} >> 32 == 0"
    tests = {"isspacep.shared": is_shared, "isspacep.global": f"!({is_shared})"}
    return write(destination, "pred", (tests | {"isspacep.local": "0"})[_key(instruction)])


def _warp_operation(instruction):
    (destination, *sources), (ptx_type,) = instruction.operands, instruction.types
    value, _, predicate = destination.partition("|")
    call = fill(tables.WARP[_key(instruction)], sources, ptx_type)
    results = write(value, "b32", "(u32)result") + write(predicate or "_", "pred", "result >> 32")
    return f"{{ u64 result = {call}; {results} }}"


def _barrier(instruction):
    kind, operands = _key(instruction, {"cta", "aligned"}).partition(".")[2], instruction.operands
    if kind == "warp.sync":
        return f"warp_operation(SYNC_WARP, {read(operands[0], 'u32')}, 0);"
    if kind == "sync" and len(operands) == 1:
        return "barrier(__LINE__, 0);"
    expression = tables.VOTING_BARRIERS[kind.removeprefix("red.")]
    return write(operands[0], "u32", fill(expression, operands[1:], "u32"))


def _call(instruction):
    (name,) = (operand for operand in instruction.operands if not operand.startswith("("))
    if name in ("__assertfail", "vprintf"):
        return f'fault("the kernel called {name}");'
    lists = [operand[1:-1] for operand in instruction.operands if operand.startswith("(")]
    return f"{identifier(name)}({', '.join(map(held, split_list(','.join(lists))))});"


_TRANSLATORS = {
    "cvt": _convert,
    "mov": _move,
    "isspacep": _in_space,
    "st": _store,
    "call": _call,
    "bra": lambda instruction: f"goto {identifier(instruction.operands[0])};",
    "brx": lambda instruction: "goto *{1}[{0}];".format(*map(held, instruction.operands)),
    **dict.fromkeys(["setp", "set", "testp"], _compare),
    **dict.fromkeys(["ld", "ldu"], _load),
    **dict.fromkeys(["atom", "red"], _atomic),
    **dict.fromkeys(["shfl", "vote", "match", "redux"], _warp_operation),
    **dict.fromkeys(["bar", "barrier"], _barrier),
}
