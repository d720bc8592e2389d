/* What the files of the runtime share. */
#pragma once
#include "kernel.h"

typedef struct { u64 start, size; } Range;

/* launching.py has the same record. */
typedef struct {
    void (*kernel)(u64 *parameters);
    u64 *parameters;
    u32 grid_size[3], block_size[3];
    u32 dynamic_shared_bytes, all_shared_bytes;
    Range *ranges; /* The memory that the kernel may use, apart from its own stack. */
    u32 n_ranges;
    u32 is_strict; /* Threads are interrupted at stores, and may shuffle only within their mask. */
    u64 seed;
    u64 *thread_runs, *warp_runs; /* How often each segment has run, if the kernel counts them. */
} Launch;
extern Launch launch;

/* Each is a mask of lanes. */
typedef struct { u32 live, ready, at_barrier, in_operation; } Warp;
extern Warp warps[MAX_WARPS];

enum { POISON = 0x7b };

#define EACH_LANE(lane, mask) \
    for (u32 rest_ = (mask), lane; rest_ && (lane = __builtin_ctz(rest_), 1); rest_ &= rest_ - 1)

/* scheduler.c */
extern Range stacks;
void wake(u32 warp, u32 lanes);
void run_others(void);
void sometimes_run_others(void);

/* synchronisation.c */
void start_synchronising(u32 n_threads);
void leave_synchronising(void);

/* counting.c */
void count_block(void);
