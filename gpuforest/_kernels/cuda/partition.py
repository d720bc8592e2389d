"""Moving a node's rows to its children with whole blocks, and opening the next frontier."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import Frontier, Splits
from gpuforest._kernels.cuda import teams
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.level import Level, code_at, slice_of
from gpuforest._kernels.cuda.teams import WARP
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets
from gpuforest._rules.primitives import element, unsigned


@device_function
def record(level: Level, index: int, node: Node, choice: Choice) -> None:
    """Write a node's decision, ready for `move_rows` to complete. One thread calls this."""
    scalar.write_choice(level.search.criterion, node, choice, level.out, index)
    level.out.left_size[index] = 0
    level.out.left_code[index], level.out.right_code[index] = buckets.MISSING, buckets.NO_CODE


@device_function
def move_rows(
    level: Level, index: int, rows: tuple[int, int], choice: Choice, taken: Array
) -> None:
    """Move some of a node's rows. Left rows fill its slice from the front, the rest from the back.

    `taken` counts the places claimed at each end, by all the blocks that share the node.
    """
    if choice.column < 0:
        for sample in range(rows[0] + cuda.threadIdx.x, rows[1], cuda.blockDim.x):
            scalar.move_sample(level.samples, sample, level.moved, sample)
        return
    start, stop = slice_of(level, index)
    warp = teams.own_team(WARP)
    n_left, left_code, right_code = 0, buckets.MISSING, buckets.NO_CODE
    first = rows[0] + cuda.threadIdx.x - warp.lane
    while first < rows[1]:
        n_rows = min(rows[1] - first, WARP)
        sample = first + min(warp.lane, n_rows - 1)
        code = code_at(level.table, element(level.samples.entry, sample), choice.column)
        code = scalar.code_for(choice.pattern, code)
        left = buckets.code_goes_left(code, choice.last_left, choice.missing_left)
        lefts = teams.votes(warp, left & (warp.lane < n_rows))
        claimed = np.int32(0)
        if warp.lane < 2:
            count = n_rows - teams.count_bits(lefts) if warp.lane else teams.count_bits(lefts)
            claimed = cuda.atomic.add(taken, warp.lane, np.int32(count))
        before, claimed = teams.count_before(warp, lefts), teams.from_lane(warp, claimed, 1 - left)
        if warp.lane < n_rows:
            place = start + claimed + before if left else stop - 1 - claimed - (warp.lane - before)
            scalar.move_sample(level.samples, sample, level.moved, place)
        on_left, on_right = buckets.gap_ends(code, choice.last_left)
        left_code, right_code = max(left_code, on_left), min(right_code, on_right)
        n_left += teams.count_bits(lefts)
        first += cuda.blockDim.x

    left_code = teams.team_greatest_int(warp, left_code)
    right_code = teams.team_least_int(warp, right_code)
    if warp.lane == 0:
        cuda.atomic.add(level.out.left_size, index, np.int32(n_left))
        cuda.atomic.max(level.out.left_code, index, np.int32(left_code))
        cuda.atomic.min(level.out.right_code, index, np.int32(right_code))


@kernel
def open_children(
    level: tuple[Frontier, Splits], parents: Array, out: tuple[Frontier, Splits]
) -> None:
    rank = cuda.grid(1)
    if rank < parents.shape[0]:
        scalar.open_children(level, unsigned(parents[rank]), rank, out)
