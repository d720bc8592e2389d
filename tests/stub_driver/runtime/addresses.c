/* Checks each address that a kernel uses against the memory that its launch was given. */
#include "runtime.h"

enum { N_HINTS = 4096 };

/* For each place in a kernel's code, the range that its last address was in. */
static u32 hints[N_HINTS];

INLINE pred holds(Range range, u64 address, u64 size) {
    return address - range.start < range.size && address - range.start + size <= range.size;
}

INLINE void *check(u64 address, u64 size, void *caller) {
    if (address & (size - 1)) fault("misaligned access to %lu bytes at %#lx", size, address);
    u32 *hint = &hints[(u64)caller / 8 % N_HINTS];
    if (*hint < launch.n_ranges && holds(launch.ranges[*hint], address, size))
        return (void *)address;
    for (*hint = 0; *hint < launch.n_ranges; ++*hint)
        if (holds(launch.ranges[*hint], address, size)) return (void *)address;
    if (holds(stacks, address, size)) return (void *)address;

    Range below = {0, 0};
    for (u32 index = 0; index < launch.n_ranges; index++) {
        Range range = launch.ranges[index];
        if (below.start < range.start && range.start <= address) below = range;
    }
    fault("out-of-range access to %lu bytes, %lu bytes from the start of %s array of %lu", size,
          address - below.start, below.start >> 32 ? "a global" : "a shared", below.size);
}

void *checked_load(u64 address, u64 size) {
    return check(address, size, __builtin_return_address(0));
}

void *checked_store(u64 address, u64 size) {
    if (launch.is_strict) sometimes_run_others();
    return check(address, size, __builtin_return_address(0));
}
