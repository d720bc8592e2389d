/* Counts how often threads and warps run each segment of a kernel.
 *
 * Each thread notes the segments that it runs. Its warp is then replayed as a GPU would run it: of
 * the segments that its lanes have come to, the earliest in the code runs next, for all the lanes
 * that are there. So a warp pays for both sides of a branch, and for its busiest lane's loops.
 */
#include <stdlib.h>

#include "runtime.h"

typedef struct { u32 *segments; u64 length, capacity, replayed; } Trace;

static Trace traces[MAX_WARPS][WARP_SIZE];
static const u32 FINISHED = ~0u;

void count_segment(u32 segment) {
    Trace *trace = &traces[here.warp][here.lane];
    if (trace->length == trace->capacity) {
        trace->capacity = 2 * trace->capacity + 1024;
        trace->segments = realloc(trace->segments, trace->capacity * sizeof(u32));
    }
    trace->segments[trace->length++] = segment;
}

static u32 take_next(Trace *trace) {
    if (trace->replayed < trace->length) return trace->segments[trace->replayed++];
    trace->replayed = trace->length = 0;
    return FINISHED;
}

static void replay(Trace *lanes) {
    u32 next[WARP_SIZE];
    for (u32 lane = 0; lane < WARP_SIZE; lane++) next[lane] = take_next(&lanes[lane]);
    for (;;) {
        u32 earliest = FINISHED;
        for (u32 lane = 0; lane < WARP_SIZE; lane++)
            earliest = next[lane] < earliest ? next[lane] : earliest;
        if (earliest == FINISHED) return;
        launch.warp_runs[earliest]++;
        for (u32 lane = 0; lane < WARP_SIZE; lane++) {
            if (next[lane] != earliest) continue;
            launch.thread_runs[earliest]++;
            next[lane] = take_next(&lanes[lane]);
        }
    }
}

void count_block(void) {
    for (u32 warp = 0; warp < MAX_WARPS && traces[warp][0].length; warp++) replay(traces[warp]);
}
