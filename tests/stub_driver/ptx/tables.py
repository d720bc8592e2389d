"""What each PTX instruction means, as a C expression for its result.

A key is an opcode with those modifiers that change its meaning. In an expression, `a` to `d` are
the sources as values of the instruction's type, which is `WIDTH` bits wide, and `A` to `D` are
the same sources as they are held. `BITS` is the unsigned type of that width, and `DOUBLE` the type
of twice that width. Assignment to the destination drops any bits that do not fit.
"""

INTEGER = {
    "add": "a + b",
    "sub": "a - b",
    "add.cc": "({ u128 sum = (u128)(BITS)A + (BITS)B; carry = sum >> WIDTH; sum; })",
    "sub.cc": "({ u128 sum = (u128)(BITS)A - (BITS)B; carry = sum >> WIDTH; sum; })",
    "addc.cc": "({ u128 sum = (u128)(BITS)A + (BITS)B + carry; carry = sum >> WIDTH; sum; })",
    "subc.cc": "({ u128 sum = (u128)(BITS)A - (BITS)B - carry; carry = sum >> WIDTH; sum; })",
    "addc": "a + b + carry",
    "subc": "a - b - carry",
    "mul.lo": "a * b",
    "mul.hi": "(DOUBLE)a * b >> WIDTH",
    "mul.wide": "(DOUBLE)a * b",
    "mad.lo": "a * b + c",
    "mad.hi": "((DOUBLE)a * b >> WIDTH) + c",
    "mad.wide": "(DOUBLE)a * b + C",
    # Neither division by zero nor an overflow stops a GPU, though both stop a CPU.
    "div": "b == 0 ? -1 : SIGNED && b == -1 ? -a : a / b",
    "rem": "b == 0 ? -1 : SIGNED && b == -1 ? 0 : a % b",
    "neg": "-a",
    "abs": "a < 0 ? -a : a",
    "min": "a < b ? a : b",
    "max": "a > b ? a : b",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "not": "WIDTH == 1 ? !a : ~a",
    "lop3": "look_up_logic(a, b, c, d)",
    "shl": "(u32)B >= WIDTH ? 0 : a << B",
    "shr": "(u32)B < WIDTH ? a >> B : SIGNED ? a >> WIDTH - 1 : 0",
    "shf.l.wrap": "((u64)b << 32 | a) << (c & 31) >> 32",
    "shf.r.wrap": "((u64)b << 32 | a) >> (c & 31)",
    "shf.l.clamp": "((u64)b << 32 | a) << (c < 32 ? c : 32) >> 32",
    "shf.r.clamp": "((u64)b << 32 | a) >> (c < 32 ? c : 32)",
    "bfe": "extract_bits(a, B, C, WIDTH, SIGNED)",
    "bfi": "insert_bits(a, b, C, D)",
    "bmsk.clamp": "insert_bits(-1, 0, a < 32 ? a : 32, b < 32 ? b : 32)",
    "prmt": "permute_bytes(a, b, c)",
    "popc": "__builtin_popcountl(a)",
    "clz": "WIDTH - 1 - highest_bit(a)",
    "bfind": "highest_bit(a < 0 ? ~a : a)",
    "bfind.shiftamt": "(a < 0 ? ~a : a) ? WIDTH - 1 - highest_bit(a < 0 ? ~a : a) : -1",
    "brev": "reverse_bits(a) >> 64 - WIDTH",
    "fns": "nth_set_bit(a, b, c)",
    "selp": "C ? A : B",
    "cvta": "A",
    "activemask": "1u << here.lane",  # A GPU promises no more than this.
}

# `MATH(name)` is the C library's function for the instruction's type.
FLOAT = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "fma": "MATH(fma)(a, b, c)",
    "mad": "MATH(fma)(a, b, c)",
    "rcp": "1 / a",
    "sqrt": "MATH(sqrt)(a)",
    "rsqrt": "1 / __builtin_sqrt(a)",
    "lg2": "MATH(log2)(a)",
    "ex2": "MATH(exp2)(a)",
    "sin": "MATH(sin)(a)",
    "cos": "MATH(cos)(a)",
    "tanh": "MATH(tanh)(a)",
    "neg": "-a",
    "abs": "MATH(fabs)(a)",
    "copysign": "MATH(copysign)(b, a)",
    "min": "MATH(fmin)(a, b)",
    "max": "MATH(fmax)(a, b)",
    "min.NaN": "a != a || b != b ? a + b : MATH(fmin)(a, b)",
    "max.NaN": "a != a || b != b ? a + b : MATH(fmax)(a, b)",
    "selp": "C ? a : b",
}

COMPARISONS = {
    "eq": "a == b",
    "ne": "a < b || a > b",
    "lt": "a < b",
    "le": "a <= b",
    "gt": "a > b",
    "ge": "a >= b",
    "lo": "a < b",
    "ls": "a <= b",
    "hi": "a > b",
    "hs": "a >= b",
    # These also hold if either side is NaN.
    "equ": "!(a < b || a > b)",
    "neu": "a != b",
    "ltu": "!(a >= b)",
    "leu": "!(a > b)",
    "gtu": "!(a <= b)",
    "geu": "!(a < b)",
    "nan": "a != a || b != b",
    "num": "a == a && b == b",
    # These belong to `testp`.
    "finite": "__builtin_isfinite(a)",
    "infinite": "__builtin_isinf(a)",
    "number": "a == a",
    "notanumber": "a != a",
}

# The value that is stored in place of `old`. The first source is the address.
ATOMIC = {
    "add": "old + b",
    "min": "old < b ? old : b",
    "max": "old > b ? old : b",
    "and": "old & b",
    "or": "old | b",
    "xor": "old ^ b",
    "inc": "old >= b ? 0 : old + 1",
    "dec": "old == 0 || old > b ? b : old - 1",
    "exch": "b",
    "cas": "old == b ? c : old",
}

WARP = {
    "shfl.sync.up": "shuffle(SHUFFLE_UP, d, a, b, c)",
    "shfl.sync.down": "shuffle(SHUFFLE_DOWN, d, a, b, c)",
    "shfl.sync.bfly": "shuffle(SHUFFLE_XOR, d, a, b, c)",
    "shfl.sync.idx": "shuffle(SHUFFLE_INDEX, d, a, b, c)",
    "vote.sync.ballot": "warp_operation(VOTE_BALLOT, B, A)",
    "vote.sync.all": "warp_operation(VOTE_ALL, B, A)",
    "vote.sync.any": "warp_operation(VOTE_ANY, B, A)",
    "vote.sync.uni": "warp_operation(VOTE_UNIFORM, B, A)",
    "match.any.sync": "warp_operation(MATCH_ANY, B, a)",
    "match.all.sync": "warp_operation(MATCH_ALL, B, a)",
    "redux.sync.add": "warp_operation(REDUCE_ADD, B, a)",
    "redux.sync.min": "warp_operation(REDUCE_MIN, B, a)",
    "redux.sync.max": "warp_operation(REDUCE_MAX, B, a)",
    "redux.sync.and": "warp_operation(REDUCE_AND, B, a)",
    "redux.sync.or": "warp_operation(REDUCE_OR, B, a)",
    "redux.sync.xor": "warp_operation(REDUCE_XOR, B, a)",
}

# Each statement has a line of its own, so the line tells one barrier from another.
VOTING_BARRIERS = {
    "popc": "barrier(__LINE__, B)",
    "or": "barrier(__LINE__, B) > 0",
    "and": "barrier(__LINE__, !B) == 0",
}

# These have no operands that matter, and no result.
STATEMENTS = {
    "ret": "return;",
    "exit": "exit_thread();",
    "trap": 'fault("the kernel trapped");',
    "membar": ";",
    "fence": ";",
    "prefetch": ";",
    "nanosleep": ";",
}

DIRECTED_ROUNDING = {"rm": "DOWNWARD", "rp": "UPWARD", "rz": "TOWARD_ZERO"}
ROUNDING_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}

SPECIAL_REGISTERS = {
    "WARP_SZ": "32",
    "%laneid": "here.lane",
    "%warpid": "here.warp",
    "%lanemask_eq": "(1u << here.lane)",
    "%lanemask_lt": "((1u << here.lane) - 1)",
    "%lanemask_le": "((2u << here.lane) - 1)",
    "%lanemask_ge": "(~0u << here.lane)",
    "%lanemask_gt": "(~1u << here.lane)",
    "%dynamic_smem_size": "here.dynamic_shared_bytes",
} | {
    f"%{register}.{axis}": f"here.{field}[{number}]"
    for register, field in [
        ("tid", "thread"),
        ("ntid", "block_size"),
        ("ctaid", "block"),
        ("nctaid", "grid_size"),
    ]
    for number, axis in enumerate("xyz")
}
