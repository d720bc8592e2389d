"""LLVM IR for what a GPU provides: special registers, synchronisation, and parts of libdevice.

Of libdevice, only functions with one exact answer are here. Its `log`, for one, differs from libm's
in the last bit, so a stand-in would hide a real difference between the GPU and the CPU.
"""

import llvmlite.binding as llvm

from tests.emulator import fibers, state

# Code reaches these by name, so that it can be kept on disk for another process.
_MEMORIES = ("MACHINE", "THREADS", "SHARED_MEMORY", "PARAMETERS")
for _name in _MEMORIES:
    llvm.add_symbol(f"emulator.{_name}", getattr(state, _name).ctypes.data)
llvm.add_symbol("emulator.switch", fibers.SWITCH_ADDRESS)
_SYMBOLS = "".join(f"@emulator.{name} = external global [0 x i8]\n" for name in _MEMORIES)
HOST_FUNCTIONS = ("emulator.switch", "emulator.touch")


def pointer(memory, offset):
    return f"ptr getelementptr (i8, ptr @emulator.{memory}, i64 {offset})"


def _machine(field):
    return pointer("MACHINE", state.MACHINE.dtype.fields[field][1])


def _running(field):
    """Return IR that points `%<field>_at` at a field of the running thread's record."""
    first = pointer("THREADS", state.THREADS.dtype.fields[field][1])
    return f"%{field}_at = getelementptr [{state.THREADS.itemsize} x i8], {first}, i64 %thread"


DECLARATIONS = (
    _SYMBOLS
    + """
declare void @emulator.touch(ptr, i64)
declare void @emulator.at(i64)
declare void @emulator.check_index(i64, i64, i64)
declare void @emulator.before_store()
declare i32 @emulator.dynamic_shared_bytes()
"""
    + "".join(
        f"declare i{bits} @emulator.{shift}.i{bits}(i{bits}, i{bits})\n"
        for shift in ("shl", "lshr", "ashr")
        for bits in (32, 64)
    )
)

_REQUESTS = f"""
{_SYMBOLS}
declare void @emulator.switch(ptr, i64)

define i32 @emulator.request(i32 %request, i32 %mask, i64 %value, i64 %operand) noinline {{
  %thread = load i64, {_machine("thread")}
  {_running("stack")}
  {_running("request")}
  {_running("mask")}
  {_running("value")}
  {_running("operand")}
  {_running("result")}
  %wide_request = zext i32 %request to i64
  %wide_mask = zext i32 %mask to i64
  store i64 %wide_request, ptr %request_at
  store i64 %wide_mask, ptr %mask_at
  store i64 %value, ptr %value_at
  store i64 %operand, ptr %operand_at
  %scheduler = load i64, {_machine("stack")}
  call void @emulator.switch(ptr %stack_at, i64 %scheduler)
  %result = load i32, ptr %result_at
  ret i32 %result
}}

define void @emulator.at(i64 %site) {{
  %thread = load i64, {_machine("thread")}
  {_running("site")}
  store i64 %site, ptr %site_at
  ret void
}}

define void @emulator.bad_index(i64 %index, i64 %length, i64 %site) cold noinline noreturn {{
  call void @emulator.at(i64 %site)
  call i32 @emulator.request(i32 {state.BAD_INDEX}, i32 0, i64 %index, i64 %length)
  unreachable
}}

define void @emulator.check_index(i64 %index, i64 %length, i64 %site) alwaysinline {{
  %inside = icmp ult i64 %index, %length
  br i1 %inside, label %good, label %bad
bad:
  call void @emulator.bad_index(i64 %index, i64 %length, i64 %site)
  unreachable
good:
  ret void
}}

define void @emulator.before_store() noinline {{
  %left = load i64, {_machine("stores_left")}
  %fewer = sub i64 %left, 1
  store i64 %fewer, {_machine("stores_left")}
  %spent = icmp eq i64 %left, 0
  br i1 %spent, label %preempt, label %carry_on
preempt:
  call i32 @emulator.request(i32 {state.PREEMPTED}, i32 0, i64 0, i64 0)
  ret void
carry_on:
  ret void
}}

define void @nvvm.barrier0() {{
  call i32 @emulator.request(i32 {state.BARRIER}, i32 0, i64 0, i64 0)
  ret void
}}

define void @nvvm.bar.warp.sync(i32 %mask) {{
  call i32 @emulator.request(i32 {state.SYNC_WARP}, i32 %mask, i64 0, i64 0)
  ret void
}}

define {{i32, i1}} @nvvm.shfl.sync.i32(i32 %mask, i32 %mode, i32 %value, i32 %lane, i32 %clamp) {{
  %request = add i32 {state.SHUFFLE}, %mode
  %wide_value = zext i32 %value to i64
  %wide_lane = zext i32 %lane to i64
  %result = call i32 @emulator.request(i32 %request, i32 %mask, i64 %wide_value, i64 %wide_lane)
  %pair = insertvalue {{i32, i1}} zeroinitializer, i32 %result, 0
  ret {{i32, i1}} %pair
}}

define {{i32, i1}} @nvvm.vote.sync(i32 %mask, i32 %mode, i1 %vote) {{
  %request = add i32 {state.VOTE_ALL}, %mode
  %wide_vote = zext i1 %vote to i64
  %result = call i32 @emulator.request(i32 %request, i32 %mask, i64 %wide_vote, i64 0)
  %verdict = trunc i32 %result to i1
  %half = insertvalue {{i32, i1}} zeroinitializer, i32 %result, 0
  %pair = insertvalue {{i32, i1}} %half, i1 %verdict, 1
  ret {{i32, i1}} %pair
}}
"""


def _function(result_type, name, parameters, *steps):
    """Define a function whose last step is its result."""
    body = "\n".join((*steps[:-1], f"%result = {steps[-1]}", f"ret {result_type} %result"))
    return f"define {result_type} @{name}({parameters}) alwaysinline {{\n{body}\n}}\n"


def _voting_barriers():
    requests = {"or": state.BARRIER_OR, "and": state.BARRIER_AND, "popc": state.BARRIER_COUNT}
    for name, request in requests.items():
        yield _function(
            "i32",
            f"nvvm.barrier0.{name}",
            "i32 %vote",
            "%wide_vote = zext i32 %vote to i64",
            f"call i32 @emulator.request(i32 {request}, i32 0, i64 %wide_vote, i64 0)",
        )


def _special_registers():
    prefix = "nvvm.read.ptx.sreg"
    fields = {"tid": "thread", "ctaid": "block", "ntid": "threads", "nctaid": "blocks"}
    for register, field in fields.items():
        yield _function("i32", f"{prefix}.{register}.x", "", f"load i32, {_machine(field)}")
        # Grids have one dimension, but numba-cuda reads all three whichever is wanted.
        constant = 1 if field in ("threads", "blocks") else 0
        for axis in "yz":
            yield _function("i32", f"{prefix}.{register}.{axis}", "", f"add i32 0, {constant}")
    thread = f"%thread = load i32, {_machine('thread')}"
    yield _function("i32", f"{prefix}.laneid", "", thread, f"urem i32 %thread, {state.WARP_SIZE}")
    yield _function("i32", f"{prefix}.warpsize", "", f"add i32 0, {state.WARP_SIZE}")
    shared_bytes = f"load i32, {_machine('shared_bytes')}"
    yield _function("i32", "emulator.dynamic_shared_bytes", "", shared_bytes)


def _integer_functions(bits):
    word = f"i{bits}"
    yield _function(
        "i32",
        "__nv_ffs" if bits == 32 else "__nv_ffsll",
        f"{word} %x",
        f"%zeros = call {word} @llvm.cttz.{word}({word} %x, i1 false)",
        f"%narrow = {'bitcast' if bits == 32 else 'trunc'} {word} %zeros to i32",
        "%position = add i32 %narrow, 1",
        f"%empty = icmp eq {word} %x, 0",
        "select i1 %empty, i32 0, i32 %position",
    )
    # A GPU shifts every bit out when the count reaches the width; x86 wraps the count.
    for shift in ("shl", "lshr", "ashr"):
        yield _function(
            word,
            f"emulator.{shift}.{word}",
            f"{word} %x, {word} %count",
            f"%shifted = {shift} {word} %x, %count",
            f"%sign = ashr {word} %x, {bits - 1}",
            f"%fits = icmp ult {word} %count, {bits}",
            f"select i1 %fits, {word} %shifted, {word} {'%sign' if shift == 'ashr' else 0}",
        )


def _float_functions(real, bits):
    suffix, letter = ("f", "f") if bits == 32 else ("", "d")
    one, two = f"{real} %x", f"{real} %x, {real} %y"
    for name in ("fabs", "floor", "ceil", "trunc", "sqrt", "rint"):
        yield _function(
            real, f"__nv_{name}{suffix}", one, f"call {real} @llvm.{name}.f{bits}({one})"
        )
    for name, intrinsic in (("fmin", "minnum"), ("fmax", "maxnum"), ("copysign", "copysign")):
        call = f"call {real} @llvm.{intrinsic}.f{bits}({two})"
        yield _function(real, f"__nv_{name}{suffix}", two, call)
    for name in ("add", "mul", "div"):
        yield _function(real, f"__nv_{letter}{name}_rn", two, f"f{name} {real} %x, %y")
    infinity = "0x7FF0000000000000"
    finite = "finitef" if bits == 32 else "isfinited"
    for name, test in ((f"isnan{letter}", "uno"), (f"isinf{letter}", "oeq"), (finite, "one")):
        yield _function(
            "i32",
            f"__nv_{name}",
            one,
            f"%size = call {real} @llvm.fabs.f{bits}({one})",
            f"%answer = fcmp {test} {real} %size, {infinity}",
            "zext i1 %answer to i32",
        )


DEFINITIONS = "".join(
    (
        _REQUESTS,
        *_voting_barriers(),
        *_special_registers(),
        *_integer_functions(32),
        *_integer_functions(64),
        *_float_functions("float", 32),
        *_float_functions("double", 64),
    )
)


def entry_point(kernel_name, parameter_types):
    """Define `emulator.entry`, where a fiber starts: it calls the kernel, then exits for good."""
    loads = "\n".join(
        f"%parameter{slot} = load {kind}, {pointer('PARAMETERS', 8 * slot)}"
        for slot, kind in enumerate(parameter_types)
    )
    passed = "".join(f", {kind} %parameter{slot}" for slot, kind in enumerate(parameter_types))
    return f"""
declare i32 @"{kernel_name}"({", ".join(["ptr", *parameter_types])})

define void @emulator.entry() {{
  %unused_result = alloca ptr
  {loads}
  %status = call i32 @"{kernel_name}"(ptr %unused_result{passed})
  %wide_status = sext i32 %status to i64
  call i32 @emulator.request(i32 {state.EXITED}, i32 0, i64 %wide_status, i64 0)
  unreachable
}}
"""
