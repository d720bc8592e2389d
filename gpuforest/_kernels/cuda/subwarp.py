"""Reductions over the threads of a sub-warp group or of a block. Every thread gets the result.

A *sub-warp group* is an aligned run of 2 to 32 lanes of one warp. A *lane mask* is an int32 with
one bit for each lane of the warp.

All 32 lanes must call each function together, however narrow their groups are. A shuffle whose mask
is not a constant takes more registers, and can make ptxas fail to allocate them.
"""

from collections.abc import Callable
from operator import add
from typing import Any, NamedTuple

import numpy as np

from gpuforest._kernels.cuda.compiler import THREADS, cuda, device_function
from gpuforest._kernels.cuda.intrinsics import Int, cast_like, int32, steps
from gpuforest._rules.primitives import maximum, minimum

WARP = 32
ALL_LANES = -1
_MAX_WARPS = THREADS // WARP


class Subwarp(NamedTuple):
    width: Int
    lane: Int
    """This thread's index in the group."""
    first_lane: Int
    """The index in the warp of the group's first lane."""
    mask: Int


@device_function
def own_subwarp(width: int) -> Subwarp:
    lane, first_lane = cuda.threadIdx.x & (width - 1), cuda.threadIdx.x & (WARP - 1) & -width
    mask = ((1 << width) - 1) << first_lane
    return Subwarp(int32(width), int32(lane), int32(first_lane), int32(mask))


@device_function
def from_lane(group: Subwarp, value: Any, lane: Int) -> Any:
    return cuda.shfl_sync(ALL_LANES, value, group.first_lane + lane)


@device_function
def ballot(group: Subwarp, flag: bool) -> Int:
    """The mask of the group's lanes whose flag is set."""
    return int32(cuda.ballot_sync(ALL_LANES, flag) & group.mask)


@device_function
def any_in_warp(flag: bool) -> bool:
    return cuda.any_sync(ALL_LANES, flag)


@device_function
def count_lanes(mask: Int) -> Int:
    return cuda.popc(int32(mask))


@device_function
def lanes_before() -> Int:
    """The mask of the warp's lanes that come before this thread."""
    return int32((1 << (cuda.threadIdx.x & (WARP - 1))) - 1)


@device_function
def lowest_lane(group: Subwarp, mask: Int) -> Int:
    """The index in the group of the first lane of a mask."""
    return int32(count_lanes((mask & -mask) - 1) - group.first_lane)


@device_function
def lanes_up_to(group: Subwarp, value: Int, n_bits: Int) -> Int:
    """The mask of the lanes whose value is at most this lane's, judged by its lowest bits.

    Each higher bit overrules the lower ones where it differs, as in a radix sort.
    """
    lanes = group.mask
    for bit in steps(0, n_bits):
        is_clear = int32(value & (1 << bit)) == int32(0)
        clear = cuda.ballot_sync(ALL_LANES, is_clear)
        lanes = int32(lanes & clear) if is_clear else int32(lanes | clear)
    return int32(lanes & group.mask)


@device_function
def exclusive_sum(value: Any) -> Any:
    """The sum of the values in the earlier lanes of a whole warp."""
    total = value
    for step in steps(0, 5):
        earlier = cuda.shfl_up_sync(ALL_LANES, total, 1 << step)
        if cuda.threadIdx.x & (WARP - 1) >= 1 << step:
            total = cast_like(value, total + earlier)
    return cast_like(value, total - value)


def over_group(combine: Callable[[Any, Any], Any]) -> Any:
    """Make a reduction over a group."""

    @device_function
    def reduce(group: Subwarp, value: Any) -> Any:
        result, distance = value, int32(group.width >> 1)
        while distance:
            other = cuda.shfl_xor_sync(ALL_LANES, result, distance)
            result, distance = cast_like(value, combine(result, other)), int32(distance >> 1)
        return result

    return reduce


group_min, group_max, group_sum = over_group(minimum), over_group(maximum), over_group(add)


def over_block(reduce_group: Any, dtype: Any) -> Any:
    """Make a reduction over a block.

    Each calling function needs one of its own: numba-cuda 0.30.4 cannot link a kernel that reaches
    one shared array through two chains of calls.
    """

    @device_function
    def reduce(value: Any) -> Any:
        result = reduce_group(own_subwarp(WARP), dtype(value))
        if cuda.blockDim.x == WARP:
            return result
        of_warps = cuda.shared.array(_MAX_WARPS, dtype)
        if cuda.threadIdx.x & (WARP - 1) == 0:
            of_warps[cuda.threadIdx.x >> 5] = result
        cuda.syncthreads()
        warps = own_subwarp(cuda.blockDim.x >> 5)
        result = reduce_group(warps, of_warps[warps.lane])
        cuda.syncthreads()  # The next call writes to the same array.
        return result

    return reduce


block_sum = over_block(group_sum, np.int64)
_block_min, _block_max = over_block(group_min, np.float64), over_block(group_max, np.float64)


@device_function
def block_extremes(found: tuple[float, float, float]) -> tuple[float, float, float]:
    """Combine the threads' `growing.extremes`."""
    return _block_min(found[0]), _block_max(found[1]), _block_max(found[2])
