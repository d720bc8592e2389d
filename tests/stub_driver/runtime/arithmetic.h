/* The PTX instructions that are more than one C expression. */
#pragma once
#include "kernel.h"

#define BIT_CASTS(Float, Bits) \
    INLINE Float as_##Float(Bits bits) { return (union { Bits b; Float f; }){.b = bits}.f; } \
    INLINE Bits bits_of_##Float(Float value) { return (union { Bits b; Float f; }){.f = value}.b; }
BIT_CASTS(f16, u16)
BIT_CASTS(f32, u32)
BIT_CASTS(f64, u64)

INLINE f32 flush_subnormal(f32 value) {
    u32 bits = bits_of_f32(value);
    return bits & 0x7f800000 ? value : as_f32(bits & 0x80000000);
}

/* An approximate instruction may be out by a last place or two, and here it often is by one. */
static f32 approximate(f32 exact) {
    u32 bits = bits_of_f32(exact), exponent = bits >> 23 & 0xff;
    if (!(bits & 0x7fffff) || exponent == 0 || exponent >= 0xfe) return exact;
    return as_f32(bits + (bits * 2654435761u >> 16) % 3 - 1);
}

enum { TO_NEAREST, DOWNWARD, UPWARD, TOWARD_ZERO };

INLINE void set_rounding(u32 mode) {
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() & ~0x6000 | mode << 13);
}

/* Volatile sources and a volatile result keep the work between the two changes of mode. */
#define AT_RUN_TIME(value) ({ volatile __auto_type copy = (value); copy; })
#define ROUNDED(mode, Float, value) \
    ({ set_rounding(mode); volatile Float rounded = (value); set_rounding(TO_NEAREST); rounded; })

/* A GPU saturates when it converts a whole float to an integer. */
static u64 to_integer(f64 value, int width, pred is_signed, pred from_f64) {
    u64 top_bit = 1ul << (width - 1);
    if (value != value) return from_f64 || width == 64 ? top_bit : 0;
    if (!is_signed) return value <= 0 ? 0 : value >= 2.0 * top_bit ? 2 * top_bit - 1 : (u64)value;
    return value <= -1.0 * top_bit ? -top_bit : value >= top_bit ? top_bit - 1 : (u64)(s64)value;
}

static u64 extract_bits(u64 value, u8 start, u8 length, int width, pred is_signed) {
    if (!length) return 0;
    if (start >= width) return is_signed ? (s64)value >> 63 : 0;
    if (start + length > width) length = width - start;
    value <<= 64 - start - length;
    return is_signed ? (u64)((s64)value >> (64 - length)) : value >> (64 - length);
}

static u64 insert_bits(u64 field, u64 base, u8 start, u8 length) {
    if (start >= 64) return base;
    u64 mask = (length >= 64 ? ~0ul : (1ul << length) - 1) << start;
    return base & ~mask | field << start & mask;
}

static u64 reverse_bits(u64 value) {
    value = (value & 0x5555555555555555) << 1 | value >> 1 & 0x5555555555555555;
    value = (value & 0x3333333333333333) << 2 | value >> 2 & 0x3333333333333333;
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | value >> 4 & 0x0f0f0f0f0f0f0f0f;
    return __builtin_bswap64(value);
}

INLINE int highest_bit(u64 value) { return value ? 63 - __builtin_clzl(value) : -1; }

/* The position of the nth set bit, counting up from `base`, or down if n is negative. */
static u32 nth_set_bit(u32 mask, u32 base, s32 n) {
    if (!n) return mask >> base & 1 ? base : ~0u;
    int step = n > 0 ? 1 : -1;
    for (u32 position = base; position < 32; position += step)
        if (mask >> position & 1 && !(n -= step)) return position;
    return ~0u;
}

static u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (int byte = 0; byte < 4; byte++, selectors >>= 4) {
        s8 chosen = ((u64)high << 32 | low) >> 8 * (selectors & 7);
        result |= (u32)(u8)(selectors & 8 ? chosen >> 7 : chosen) << 8 * byte;
    }
    return result;
}

static u32 look_up_logic(u32 a, u32 b, u32 c, u32 truth_table) {
    u32 result = 0;
    for (int row = 0; row < 8; row++)
        if (truth_table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}
