/* Runs a grid, one block at a time, with a fiber for each thread and in a shuffled order. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

/* The odd size keeps the tops of the stacks from sharing a set in the processor's cache. */
enum { STACK_BYTES = 256 * 1024 + 832, SHARED_BYTES = 1 << 20 };

Launch launch;
Position here;
Warp warps[MAX_WARPS];
Range stacks;
u64 shared_memory;

static struct { void *stack_pointer; u32 index[3]; } threads[MAX_THREADS];
static void *host_stack_pointer;
static u32 ready_warps, n_threads;
static u64 random_state;
static char message[512];

/* Saves the registers that a call must keep, and resumes the fiber that has the other stack. */
__attribute__((visibility("hidden"))) void switch_stacks(void **save_to, void **resume_from);
__asm__(".text\n"
        "switch_stacks:\n"
        "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "  ret\n");
enum { N_SAVED_REGISTERS = 6 };

__attribute__((constructor)) static void map_memory(void) {
    int access = PROT_READ | PROT_WRITE, kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    shared_memory = (u64)mmap(0, SHARED_BYTES, access, kind | MAP_32BIT, -1, 0);
    stacks.size = (u64)MAX_THREADS * STACK_BYTES;
    stacks.start = (u64)mmap(0, stacks.size, access, kind, -1, 0);
}

static u32 random_bits(void) {
    random_state = random_state * 6364136223846793005ul + 1442695040888963407ul;
    return random_state >> 32;
}

/* The low five bits of `turn` say where the search starts. */
static u32 random_member(u32 mask, u32 turn) {
    turn &= 31;
    return (__builtin_ctz(mask >> turn | mask << (-turn & 31)) + turn) & 31;
}

static void **running_fiber(void) {
    return &threads[here.warp * WARP_SIZE + here.lane].stack_pointer;
}

/* Staying with a warp is quick, and lets it get far ahead of the others. */
static void **choose_fiber(void) {
    if (!ready_warps) return &host_stack_pointer;
    u32 bits = random_bits();
    if (!warps[here.warp].ready || bits < ~0u / 256) here.warp = random_member(ready_warps, bits);
    Warp *warp = &warps[here.warp];
    here.lane = random_member(warp->ready, bits >> 8);
    if (!(warp->ready &= ~(1u << here.lane))) ready_warps &= ~(1u << here.warp);
    memcpy(here.thread, threads[here.warp * WARP_SIZE + here.lane].index, sizeof here.thread);
    return running_fiber();
}

void wake(u32 warp, u32 lanes) {
    warps[warp].ready |= lanes;
    if (lanes) ready_warps |= 1u << warp;
}

/* The running thread sleeps until it has been woken and chosen. */
void run_others(void) {
    void **own = running_fiber();
    switch_stacks(own, choose_fiber());
}

/* Between a load and a store, this lets an update that should have been atomic get lost. */
void sometimes_run_others(void) {
    if (random_bits() < ~0u / 16) {
        wake(here.warp, 1u << here.lane);
        run_others();
    }
}

void exit_thread(void) {
    leave_synchronising();
    run_others();
    __builtin_unreachable();
}

void fault(const char *format, ...) {
    int length = sprintf(message, "block %u, thread %u: ", here.block[0], here.thread[0]);
    va_list values;
    va_start(values, format);
    vsnprintf(message + length, sizeof message - length, format, values);
    va_end(values);
    switch_stacks(running_fiber(), &host_stack_pointer);
    __builtin_unreachable();
}

static void run_thread(void) {
    launch.kernel(launch.parameters);
    exit_thread();
}

static void unravel(u64 number, const u32 size[3], u32 index[3]) {
    index[0] = number % size[0];
    index[1] = number / size[0] % size[1];
    index[2] = number / size[0] / size[1];
}

static void run_block(void) {
    memset((void *)shared_memory, POISON, launch.all_shared_bytes);
    memset(warps, 0, sizeof warps);
    ready_warps = 0;
    for (u32 thread = 0; thread < n_threads; thread++) {
        /* The first switch to this stack returns into run_thread, aligned as after a call. */
        void **top = (void **)(stacks.start + (thread + 1ul) * STACK_BYTES) - 2;
        *top = run_thread;
        threads[thread].stack_pointer = top - N_SAVED_REGISTERS;
        warps[thread / WARP_SIZE].live |= 1u << thread % WARP_SIZE;
    }
    for (u32 warp = 0; warp < MAX_WARPS; warp++) wake(warp, warps[warp].live);
    start_synchronising(n_threads);
    here.warp = random_member(ready_warps, random_bits());
    switch_stacks(&host_stack_pointer, choose_fiber());

    for (u32 number = 0; number < MAX_WARPS && !*message; number++) {
        Warp warp = warps[number];
        if (warp.in_operation)
            sprintf(message,
                    "block %u, warp %u: deadlock, with lanes %#x in a warp operation and lanes %#x "
                    "at a barrier", here.block[0], number, warp.in_operation, warp.at_barrier);
    }
}

/* Returns what went wrong, or an empty string. */
const char *run_grid(const Launch *request) {
    launch = *request;
    random_state = launch.seed;
    *message = 0;
    memcpy(here.grid_size, launch.grid_size, sizeof here.grid_size);
    memcpy(here.block_size, launch.block_size, sizeof here.block_size);
    here.dynamic_shared_bytes = launch.dynamic_shared_bytes;
    n_threads = here.block_size[0] * here.block_size[1] * here.block_size[2];
    for (u32 thread = 0; thread < n_threads; thread++)
        unravel(thread, here.block_size, threads[thread].index);

    /* A step that is a larger prime than any side of a grid visits each block once. */
    u64 n_blocks = (u64)here.grid_size[0] * here.grid_size[1] * here.grid_size[2];
    u64 block = random_bits() % n_blocks, step = random_bits() >> 31 ? 4294967311 : n_blocks - 1;
    for (u64 done = 0; done < n_blocks && !*message; done++, block = (block + step) % n_blocks) {
        unravel(block, here.grid_size, here.block);
        run_block();
        if (launch.thread_runs) count_block();
    }
    return message;
}
