/* Counts how often threads and warps run each segment of a kernel.
 *
 * A warp pays for a segment as often as its busiest lane runs it between two synchronisations.
 * When only some lanes meet, each of them is charged for the busiest among them, and the warp pays
 * when all its lanes next meet or exit. So groups of lanes that work side by side pay once.
 */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

typedef struct { u32 by_lane[WARP_SIZE]; pred is_listed; } Runs;

/* What each warp has run and not yet paid for. */
static struct { Runs *runs; u32 *segments, n_segments; } unpaid[MAX_WARPS];

void start_counting(void) {
    for (u32 warp = 0; warp < MAX_WARPS; warp++) {
        free(unpaid[warp].runs);
        unpaid[warp].runs = 0;
    }
}

void count_segment(u32 segment) {
    __auto_type own = &unpaid[here.warp];
    if (!own->runs) {
        own->runs = calloc(launch.n_segments, sizeof(Runs));
        own->segments = realloc(own->segments, launch.n_segments * sizeof(u32));
        own->n_segments = 0;
    }
    Runs *runs = &own->runs[segment];
    if (!runs->is_listed) own->segments[own->n_segments++] = segment;
    runs->is_listed = 1;
    runs->by_lane[here.lane]++;
    launch.thread_runs[segment]++;
}

void count_meeting(u32 warp, u32 lanes) {
    __auto_type own = &unpaid[warp];
    if (!own->runs) return;
    pred is_whole_warp = lanes == warps[warp].live;
    for (u32 index = 0; index < own->n_segments; index++) {
        Runs *runs = &own->runs[own->segments[index]];
        u32 most = 0;
        EACH_LANE(lane, is_whole_warp ? ~0u : lanes)
            most = runs->by_lane[lane] > most ? runs->by_lane[lane] : most;
        if (is_whole_warp) {
            launch.warp_runs[own->segments[index]] += most;
            memset(runs, 0, sizeof *runs);
        } else {
            EACH_LANE(lane, lanes) runs->by_lane[lane] = most;
        }
    }
    if (is_whole_warp) own->n_segments = 0;
}
