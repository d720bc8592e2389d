"""Say what went wrong, from the state in which the scheduler stopped."""

from collections import defaultdict

from tests.emulator import scheduler, state


class LaunchError(ValueError):
    """A GPU would refuse this launch."""


class KernelError(RuntimeError):
    """On a GPU, this kernel would hang or give an undefined result."""


class KernelIndexError(KernelError, IndexError):
    """A kernel reached outside an array."""


_OPERATIONS = {
    state.SHUFFLE: "shfl_sync",
    state.SHUFFLE_UP: "shfl_up_sync",
    state.SHUFFLE_DOWN: "shfl_down_sync",
    state.SHUFFLE_XOR: "shfl_xor_sync",
    state.VOTE_ALL: "all_sync",
    state.VOTE_ANY: "any_sync",
    state.VOTE_EQUAL: "eq_sync",
    state.BALLOT: "ballot_sync",
    state.SYNC_WARP: "syncwarp",
    state.BARRIER: "syncthreads",
    state.BARRIER_OR: "syncthreads_or",
    state.BARRIER_AND: "syncthreads_and",
    state.BARRIER_COUNT: "syncthreads_count",
}


def describe(outcome, kernel_name, sites):
    """Return the exception for a grid that did not finish."""
    machine = state.MACHINE[0]
    thread = state.THREADS[machine["thread"]]
    lane = machine["thread"] % state.WARP_SIZE
    who = f"{kernel_name}, block {machine['block']}, thread {machine['thread']}"

    if outcome == scheduler.INDEX_OUT_OF_RANGE:
        index, length = thread["value"], thread["operand"]
        if index < 0:  # numba has already added the length to a negative index.
            index -= length
        return KernelIndexError(
            f"{who}: index {index} is out of range for length {length} at {sites[thread['site']]}"
        )
    if outcome == scheduler.RAISED:
        return KernelError(f"{who}: raised an exception, which a GPU would silently drop")
    if outcome == scheduler.DIFFERENT_BARRIERS:
        return KernelError(f"{who}: not all live threads reach one barrier{_waiting(sites)}")
    if outcome == scheduler.DEADLOCK:
        return KernelError(f"{who}: deadlock{_waiting(sites)}")

    operation = _operation(thread, sites)
    if outcome == scheduler.NOT_IN_OWN_MASK:
        return KernelError(f"{who}: lane {lane} is not in its own mask in {operation}")
    source = scheduler.source_lane(thread["request"], lane, thread["operand"])
    reason = "has exited" if outcome == scheduler.READ_EXITED_LANE else "is outside the mask"
    return KernelError(f"{who}: reads lane {source}, which {reason}, in {operation}")


def _operation(thread, sites):
    mask = f"({thread['mask']:#010x})" if thread["request"] <= state.SYNC_WARP else ""
    return f"{_OPERATIONS[thread['request']]}{mask} at {sites[thread['site']]}"


def _waiting(sites):
    groups = defaultdict(list)
    for number, thread in enumerate(state.THREADS[: state.MACHINE[0]["threads"]]):
        if thread["request"] != state.EXITED:
            groups[_operation(thread, sites)].append(number)
    return "".join(
        f"\n  {len(numbers)} waiting in {operation}, from thread {numbers[0]}"
        for operation, numbers in groups.items()
    )
