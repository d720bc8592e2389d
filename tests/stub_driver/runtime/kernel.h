/* What a translated kernel may use. It includes no system header, so that it compiles quickly. */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long s64;
typedef __int128 s128;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef _Bool pred;

#define INLINE static inline __attribute__((always_inline))

enum { WARP_SIZE = 32, MAX_THREADS = 1024, MAX_WARPS = MAX_THREADS / WARP_SIZE };

/* The running thread's place in the grid. */
typedef struct {
    u32 thread[3], block[3], block_size[3], grid_size[3];
    u32 warp, lane, dynamic_shared_bytes;
} Position;
extern Position here;

/* This lies below 4 GiB, so a shared address and its generic address are the same number. */
extern u64 shared_memory;

__attribute__((noreturn)) void fault(const char *format, ...);
__attribute__((noreturn)) void exit_thread(void);

/* Each returns the address if the kernel may use it. A store may let other threads run first. */
void *checked_load(u64 address, u64 size);
void *checked_store(u64 address, u64 size);

typedef enum {
    SYNC_WARP,
    SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_XOR, SHUFFLE_INDEX,
    VOTE_BALLOT, VOTE_ALL, VOTE_ANY, VOTE_UNIFORM,
    MATCH_ANY, MATCH_ALL,
    REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR,
} WarpOperation;

/* Each waits for the lanes of the mask. Bit 32 of the result is the instruction's predicate. */
u64 warp_operation(WarpOperation operation, u32 mask, s64 value);
u64 shuffle(WarpOperation operation, u32 mask, u32 value, u32 offset, u32 clamp);

/* Waits for the block, and returns how many of its threads voted true. */
u32 barrier(int site, pred vote);

/* Notes that the running thread has entered a run of instructions with no branch in it. */
void count_segment(u32 segment);
