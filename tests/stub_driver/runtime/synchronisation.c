/* Barriers and warp operations. As on a GPU, neither waits for a thread that has exited. */
#include "runtime.h"

typedef struct {
    WarpOperation operation;
    u32 mask, source_lane;
    s64 value;
    u64 result;
} Request;

static Request requests[MAX_WARPS][WARP_SIZE];
static u32 n_warps, n_live, n_at_barrier, n_votes, barrier_result;
static int barrier_site;

void start_synchronising(u32 n_threads) {
    n_warps = (n_threads + WARP_SIZE - 1) / WARP_SIZE;
    n_live = n_threads;
    n_at_barrier = n_votes = 0;
}

static void open_barrier_if_all_are_there(void) {
    if (!n_at_barrier || n_at_barrier < n_live) return;
    for (u32 warp = 0; warp < n_warps; warp++) {
        wake(warp, warps[warp].at_barrier);
        warps[warp].at_barrier = 0;
    }
    barrier_result = n_votes; /* Every thread reads this before the next barrier can open. */
    n_at_barrier = n_votes = 0;
}

u32 barrier(int site, pred vote) {
    if (n_at_barrier++ && site != barrier_site) fault("threads wait at different barriers");
    barrier_site = site;
    n_votes += vote;
    warps[here.warp].at_barrier |= 1u << here.lane;
    open_barrier_if_all_are_there();
    run_others();
    return barrier_result;
}

static u32 lanes_holding(const Request *lanes, u32 group, s64 value) {
    u32 found = 0;
    EACH_LANE(lane, group) found |= (u32)(lanes[lane].value == value) << lane;
    return found;
}

static u32 reduce(WarpOperation operation, const Request *lanes, u32 group) {
    s64 total = lanes[__builtin_ctz(group)].value;
    EACH_LANE(lane, group & (group - 1)) {
        s64 value = lanes[lane].value;
        switch (operation) {
        case REDUCE_ADD: total += value; break;
        case REDUCE_MIN: total = value < total ? value : total; break;
        case REDUCE_MAX: total = value > total ? value : total; break;
        case REDUCE_AND: total &= value; break;
        case REDUCE_OR: total |= value; break;
        default: total ^= value;
        }
    }
    return total;
}

/* The result of an operation that gives every lane the same one. */
static u64 common_result(WarpOperation operation, const Request *lanes, u32 group) {
    s64 first = lanes[__builtin_ctz(group)].value;
    switch (operation) {
    case VOTE_BALLOT: return lanes_holding(lanes, group, 1);
    case VOTE_ALL: return lanes_holding(lanes, group, 1) == group;
    case VOTE_ANY: return lanes_holding(lanes, group, 1) != 0;
    case VOTE_UNIFORM: return lanes_holding(lanes, group, first) == group;
    case MATCH_ALL: return lanes_holding(lanes, group, first) == group ? 1ul << 32 | group : 0;
    case REDUCE_ADD ... REDUCE_XOR: return reduce(operation, lanes, group);
    default: return 0;
    }
}

/* A scan reads past the end of its group and ignores what it gets, so only those reads may. */
static u32 shuffled_value(const Request *lanes, u32 group, u32 lane) {
    u32 source = lanes[lane].source_lane;
    if (group >> source & 1) return lanes[source].value;
    if (launch.is_strict && lanes[lane].operation >= SHUFFLE_XOR)
        fault("lane %u reads lane %u, which has exited or is outside the mask %#x", lane, source,
              lanes[lane].mask);
    return POISON * 0x01010101u;
}

static void finish_if_all_are_there(u32 first_lane) {
    Warp *warp = &warps[here.warp];
    Request *lanes = requests[here.warp];
    WarpOperation operation = lanes[first_lane].operation;
    u32 mask = lanes[first_lane].mask, group = mask & warp->live;
    if (group & ~warp->in_operation) return;
    EACH_LANE(lane, group)
        if (lanes[lane].mask != mask || lanes[lane].operation != operation) return;

    u64 common = common_result(operation, lanes, group);
    pred is_shuffle = SHUFFLE_UP <= operation && operation <= SHUFFLE_INDEX;
    EACH_LANE(lane, group)
        lanes[lane].result = is_shuffle               ? shuffled_value(lanes, group, lane)
                             : operation == MATCH_ANY ? lanes_holding(lanes, group, lanes[lane].value)
                                                      : common;
    warp->in_operation &= ~group;
    wake(here.warp, group);
}

u64 warp_operation(WarpOperation operation, u32 mask, s64 value) {
    if (!(mask >> here.lane & 1)) fault("lane %u is not in its own mask %#x", here.lane, mask);
    Request *own = &requests[here.warp][here.lane];
    own->operation = operation, own->mask = mask, own->value = value;
    warps[here.warp].in_operation |= 1u << here.lane;
    finish_if_all_are_there(here.lane);
    run_others();
    return own->result;
}

u64 shuffle(WarpOperation operation, u32 mask, u32 value, u32 offset, u32 clamp) {
    int lane = here.lane, step = offset & 31, segment = clamp >> 8 & 31;
    int limit = (lane & segment) | (clamp & 31 & ~segment);
    int source = operation == SHUFFLE_UP     ? lane - step
                 : operation == SHUFFLE_DOWN ? lane + step
                 : operation == SHUFFLE_XOR  ? lane ^ step
                                             : (lane & segment) | (step & ~segment);
    pred is_in_range = operation == SHUFFLE_UP ? source >= limit : source <= limit;
    requests[here.warp][lane].source_lane = is_in_range ? source : lane;
    return warp_operation(operation, mask, value) | (u64)is_in_range << 32;
}

void leave_synchronising(void) {
    Warp *warp = &warps[here.warp];
    warp->live &= ~(1u << here.lane);
    n_live--;
    EACH_LANE(lane, warp->in_operation)
        if (warp->in_operation >> lane & 1) finish_if_all_are_there(lane);
    open_barrier_if_all_are_there();
}
