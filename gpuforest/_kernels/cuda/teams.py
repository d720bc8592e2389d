"""Combining one value from each thread of a team, or of a block. Every thread gets the result.

A *team* is an aligned run of 2 to 32 lanes of one warp.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._kernels.cuda.compiler import THREADS, cuda, device_function
from gpuforest._rules.primitives import larger, smaller

WARP = 32
ALL_LANES = 0xFFFFFFFF
_MAX_WARPS = THREADS // WARP


class Team(NamedTuple):
    width: int
    lane: int
    """This thread's place in the team."""
    first_lane: int
    """The team's place in the warp."""
    mask: int


@device_function
def own_team(width: int) -> Team:
    first_lane = cuda.threadIdx.x & (WARP - 1) & -width
    return Team(width, cuda.threadIdx.x & (width - 1), first_lane, ((1 << width) - 1) << first_lane)


@device_function
def from_lane(team: Team, value: Any, lane: int) -> Any:
    return cuda.shfl_sync(team.mask, value, team.first_lane + lane)


@device_function
def votes(team: Team, flag: bool) -> Any:
    """A bit for each lane of the team whose flag is set."""
    return (np.int64(cuda.ballot_sync(team.mask, flag)) & team.mask) >> team.first_lane


@device_function
def count_bits(bits: int) -> Any:
    return np.int64(cuda.popc(np.uint32(bits)))


@device_function
def count_before(team: Team, bits: int) -> int:
    """How many of the lanes before this one have their bit set."""
    return count_bits(bits & ((1 << team.lane) - 1))


@device_function
def _add(left: int, right: int) -> int:
    return left + right


def reductions(combine: Callable[[Any, Any], Any], dtype: Any) -> tuple[Any, Any]:
    """A reduction over a team, and one over a block.

    Each calling function needs a block reduction of its own: numba-cuda 0.30.4 cannot link a
    kernel that reaches one shared array through two chains of calls.
    """

    @device_function
    def over_team(team: Team, value: Any) -> Any:
        result = dtype(value)
        distance = team.width >> 1
        while distance:
            result = dtype(combine(result, cuda.shfl_xor_sync(team.mask, result, distance)))
            distance >>= 1
        return result

    @device_function
    def over_block(value: Any) -> Any:
        of_warps = cuda.shared.array(_MAX_WARPS, dtype)
        result = over_team(own_team(WARP), value)
        if cuda.threadIdx.x & (WARP - 1) == 0:
            of_warps[cuda.threadIdx.x >> 5] = result
        cuda.syncthreads()
        result = of_warps[0]
        for warp in range(1, cuda.blockDim.x >> 5):
            result = dtype(combine(result, of_warps[warp]))
        cuda.syncthreads()  # The next call writes to the same array.
        return result

    return over_team, over_block


team_least, _block_least = reductions(smaller, np.float64)
team_greatest, _block_greatest = reductions(larger, np.float64)
team_least_int, _ = reductions(smaller, np.int32)
team_greatest_int, _ = reductions(larger, np.int32)
team_sum, block_sum = reductions(_add, np.int64)


@device_function
def team_extremes(team: Team, found: tuple[float, float, float]) -> tuple[float, float, float]:
    """Combine the threads' `scalar.extremes`."""
    return team_least(team, found[0]), team_greatest(team, found[1]), team_greatest(team, found[2])


@device_function
def block_extremes(found: tuple[float, float, float]) -> tuple[float, float, float]:
    return _block_least(found[0]), _block_greatest(found[1]), _block_greatest(found[2])
