"""Run a grid: choose which thread goes next, and carry out barriers, shuffles and votes.

Threads that can run wait on a stack, and lanes that a warp operation releases go on top. So one
team runs as far ahead as it can before the others move, which is what exposes a missing barrier.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from tests.emulator import fibers, state
from tests.emulator.state import WARP_SIZE

# How a grid ends.
(
    FINISHED,
    INDEX_OUT_OF_RANGE,
    RAISED,
    NOT_IN_OWN_MASK,
    READ_OUTSIDE_MASK,
    READ_EXITED_LANE,
    DIFFERENT_BARRIERS,
    DEADLOCK,
) = range(8)

_UNDEFINED = state.POISON * 0x01010101
_MOST_STORES_IN_A_TURN = 16

# Counting references to the arrays would cost more than all the scheduling.
_compiled = njit(_nrt=False, nogil=True, error_model="numpy")


class Queues(NamedTuple):
    ready: np.ndarray  # The stack of threads that can run.
    ready_count: np.ndarray  # One element.
    live: np.ndarray  # For each warp, a bit for each lane that has not exited.
    waiting: np.ndarray  # For each warp, a bit for each lane held in a warp operation.
    warp_order: np.ndarray


_WARPS = state.MAX_THREADS // WARP_SIZE
_QUEUES = Queues(*(np.zeros(n, np.int64) for n in (state.MAX_THREADS, 1, _WARPS, _WARPS, _WARPS)))


def run_grid(program, blocks, threads, shared_bytes, seed):
    """Run every block, or stop at a fault and leave `state` as it was at that moment."""
    machine = state.MACHINE[0]
    machine["blocks"], machine["threads"], machine["shared_bytes"] = blocks, threads, shared_bytes
    machine["random"], machine["events"] = seed, 0
    return _run_blocks(
        state.MACHINE,
        state.THREADS,
        _QUEUES,
        fibers.STACKS,
        state.SHARED_MEMORY,
        np.arange(blocks),
        program.entry,
        program.static_shared_bytes,
    )


@_compiled
def _run_blocks(machines, threads, queues, stacks, shared, block_order, entry, static_bytes):
    machine = machines[0]
    _shuffle(machine, block_order, 0, block_order.size)
    for block in block_order:
        machine.block = block
        for byte in range(machine.shared_bytes):
            shared[byte] = state.POISON
        for byte in range(static_bytes):
            shared[state.MAX_SHARED_BYTES + byte] = state.POISON
        for warp in range(_WARPS):
            queues.live[warp] = queues.waiting[warp] = 0
        for thread in range(machine.threads):
            threads[thread].stack = fibers.start(stacks, thread, entry)
            queues.live[thread // WARP_SIZE] |= 1 << thread % WARP_SIZE
        outcome = _run_block(machines, threads, queues)
        if outcome != FINISHED:
            return outcome
    return FINISHED


@_compiled
def _run_block(machines, threads, queues):
    machine = machines[0]
    queues.ready_count[0] = 0
    _release_block(machine, queues)
    while queues.ready_count[0]:
        queues.ready_count[0] -= 1
        thread = machine.thread = queues.ready[queues.ready_count[0]]
        machine.stores_left = _random_below(machine, _MOST_STORES_IN_A_TURN)
        fibers.switch(machines.ctypes.data, threads[thread].stack)
        outcome = _serve(machine, threads, queues, thread)
        if outcome == FINISHED and not queues.ready_count[0]:
            outcome = _finish_barrier(machine, threads, queues)
        if outcome != FINISHED:
            return outcome
    return FINISHED


@_compiled
def _serve(machine, threads, queues, thread):
    """Act on the request with which a thread has just stopped."""
    request = threads[thread].request
    warp, lane_bit = thread // WARP_SIZE, 1 << thread % WARP_SIZE
    if request <= state.SYNC_WARP:
        machine.events += 1
        if not threads[thread].mask & lane_bit:
            return NOT_IN_OWN_MASK
        queues.waiting[warp] |= lane_bit
        return _finish_warp_operation(machine, threads, queues, thread)
    if request == state.PREEMPTED:
        top = queues.ready_count[0]
        place = _random_below(machine, top + 1)
        queues.ready[top] = queues.ready[place]
        queues.ready[place] = thread
        queues.ready_count[0] += 1
    elif request == state.BAD_INDEX:
        return INDEX_OUT_OF_RANGE
    elif request == state.EXITED:
        if threads[thread].value > 0:
            return RAISED
        queues.live[warp] &= ~lane_bit
        # Nobody waits for a lane that has exited, so this may have been the last one missing.
        for lane in range(WARP_SIZE if queues.waiting[warp] else 0):
            if queues.waiting[warp] >> lane & 1:
                outcome = _finish_warp_operation(machine, threads, queues, warp * WARP_SIZE + lane)
                if outcome != FINISHED:
                    return outcome
    else:
        machine.events += 1
    return FINISHED


@_compiled
def _finish_warp_operation(machine, threads, queues, thread):
    """Release a thread's team, if all of it has come to the same operation with the same mask."""
    warp = thread // WARP_SIZE
    first = warp * WARP_SIZE
    request, mask = threads[thread].request, threads[thread].mask
    team = mask & queues.live[warp]
    if team & ~queues.waiting[warp]:
        return FINISHED

    ballot, lanes = 0, team
    while lanes:
        lane = trailing_zeros(lanes)
        lanes &= lanes - 1
        member = threads[first + lane]
        if member.request != request or member.mask != mask:
            return FINISHED
        ballot |= (member.value & 1) << lane

    lanes = team
    while lanes:
        lane = trailing_zeros(lanes)
        lanes &= lanes - 1
        member = threads[first + lane]
        if request > state.SHUFFLE_XOR:
            member.result = _vote(request, ballot, team)
            continue
        source = source_lane(request, lane, member.operand)
        if team >> source & 1:
            member.result = threads[first + source].value
        elif not mask >> source & 1 and state.SHUFFLE_UP <= request <= state.SHUFFLE_DOWN:
            # numba-cuda's shuffles take no width, so a lane at the edge of a team cannot help
            # reading past it. That is harmless as long as it drops the value.
            member.result = _UNDEFINED
        else:
            machine.thread = first + lane
            return READ_EXITED_LANE if mask >> source & 1 else READ_OUTSIDE_MASK

    queues.waiting[warp] &= ~team
    _release_lanes(machine, queues, warp, team)
    return FINISHED


@_compiled
def source_lane(request, lane, operand):
    operand &= WARP_SIZE - 1
    if request == state.SHUFFLE:
        return operand
    if request == state.SHUFFLE_XOR:
        return lane ^ operand
    source = lane - operand if request == state.SHUFFLE_UP else lane + operand
    return source if 0 <= source < WARP_SIZE else lane


@_compiled
def _vote(request, ballot, team):
    if request == state.VOTE_ALL:
        return np.int64(ballot == team)
    if request == state.VOTE_ANY:
        return np.int64(ballot != 0)
    if request == state.VOTE_EQUAL:
        return np.int64(ballot == 0 or ballot == team)
    return ballot


@_compiled
def _finish_barrier(machine, threads, queues):
    """With no thread able to run, all that are live must be at one barrier: release them."""
    request = site = -1
    arrived = votes = 0
    for thread in range(machine.threads):
        member = threads[thread]
        if member.request == state.EXITED:
            continue
        machine.thread = thread
        if member.request <= state.SYNC_WARP:
            return DEADLOCK
        if arrived and (member.request != request or member.site != site):
            return DIFFERENT_BARRIERS
        request, site = member.request, member.site
        arrived += 1
        votes += member.value != 0

    result = votes
    if request == state.BARRIER_OR:
        result = np.int64(votes > 0)
    elif request == state.BARRIER_AND:
        result = np.int64(votes == arrived)
    for thread in range(machine.threads):
        threads[thread].result = result
    _release_block(machine, queues)
    return FINISHED


@_compiled
def _release_block(machine, queues):
    machine.phase += 1
    warps = (machine.threads + WARP_SIZE - 1) // WARP_SIZE
    for warp in range(warps):
        queues.warp_order[warp] = warp
    _shuffle(machine, queues.warp_order, 0, warps)
    for place in range(warps):
        warp = queues.warp_order[place]
        _release_lanes(machine, queues, warp, queues.live[warp])


@_compiled
def _release_lanes(machine, queues, warp, lanes):
    bottom = top = queues.ready_count[0]
    while lanes:
        queues.ready[top] = warp * WARP_SIZE + trailing_zeros(lanes)
        lanes &= lanes - 1
        top += 1
    _shuffle(machine, queues.ready, bottom, top)
    queues.ready_count[0] = top


@_compiled
def _shuffle(machine, items, start, stop):
    for place in range(start + 1, stop):
        other = start + _random_below(machine, place - start + 1)
        items[place], items[other] = items[other], items[place]


@_compiled
def _random_below(machine, limit):
    """Step a linear congruential generator with Knuth's constants, and scale its top 31 bits."""
    word = np.uint64(machine.random) * np.uint64(6364136223846793005)
    word += np.uint64(1442695040888963407)
    machine.random = np.int64(word)
    return np.int64(word >> np.uint64(33)) * limit >> 31
