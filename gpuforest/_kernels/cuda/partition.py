"""Moving a node's rows to its children with whole blocks, and opening the next frontier."""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import LEAF, Frontier, Splits
from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.columns import buffer_of, gathered_code
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.intrinsics import Int, int32, strides, striped, uint32
from gpuforest._kernels.cuda.level import Level, Rows, column_at, rows_of
from gpuforest._kernels.cuda.search import Best, has_split
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice, Node
from gpuforest._rules import binning
from gpuforest._rules.primitives import element, unsigned


@device_function
def record(level: Level, index: Int, node: Node, best: Best) -> None:
    """Write a node's decision, ready for `move_rows` to complete. One thread calls this."""
    out, at, column = level.out, uint32(index), LEAF
    if has_split(best):
        column = column_at(level, element(level.frontier.key, index), best.position)
    choice = Choice(best.gain, column, best.pattern, best.last_left, best.missing_left)
    growing.write_choice(level.search.criterion, node, choice, out, at)
    out.left_size[at], out.left_code[at], out.right_code[at] = 0, binning.MISSING, binning.NO_CODE


@device_function
def move_rows(level: Level, index: Int, rows: Rows, best: Best, taken: Array) -> None:
    """Move some of a node's rows. Left rows fill its slice from the front, the rest from the back.

    `taken` counts the positions claimed at each end, by all the blocks that share the node.
    """
    if not has_split(best):
        for sample in striped(rows[0], rows[1]):
            growing.move_sample(level.samples, sample, level.moved, sample)
        return
    (start, stop), buffer = rows_of(level, index), buffer_of(level, best.position)
    warp, pattern = subwarp.own_subwarp(WARP), best.pattern if level.table.kinds.shape[0] else 0
    n_left, left_code, right_code = int32(0), int32(binning.MISSING), int32(binning.NO_CODE)
    for first in strides(rows[0] + cuda.threadIdx.x - warp.lane, rows[1], cuda.blockDim.x):
        n_rows = min(int32(rows[1] - first), int32(WARP))
        sample = int32(first + min(warp.lane, int32(n_rows - 1)))
        code = int32(growing.code_for(pattern, gathered_code(level, buffer, sample)))
        left = binning.code_goes_left(code, best.last_left, best.missing_left)
        lefts = subwarp.ballot(warp, left & (warp.lane < n_rows))
        n_lefts, claimed = subwarp.count_lanes(lefts), int32(0)
        if warp.lane < 2:
            count = int32(n_rows - n_lefts if warp.lane else n_lefts)
            claimed = cuda.atomic.add(taken, uint32(warp.lane), count)
        before = subwarp.count_lanes(lefts & subwarp.lanes_before())
        claimed = subwarp.from_lane(warp, claimed, 1 - left)
        if warp.lane < n_rows:
            after = stop - 1 - claimed - (warp.lane - before)
            destination = start + claimed + before if left else after
            growing.move_sample(level.samples, sample, level.moved, int32(destination))
        on_left, on_right = binning.gap_ends(code, best.last_left)
        left_code, right_code = max(left_code, int32(on_left)), min(right_code, int32(on_right))
        n_left = int32(n_left + n_lefts)

    left_code, right_code = subwarp.group_max(warp, left_code), subwarp.group_min(warp, right_code)
    if warp.lane == 0:
        cuda.atomic.add(level.out.left_size, uint32(index), n_left)
        cuda.atomic.max(level.out.left_code, uint32(index), left_code)
        cuda.atomic.min(level.out.right_code, uint32(index), right_code)


@kernel
def open_children(
    level: tuple[Frontier, Splits], parents: Array, out: tuple[Frontier, Splits]
) -> None:
    rank = cuda.grid(1)
    if rank < parents.shape[0]:
        growing.open_children(level, unsigned(parents[rank]), rank, out)
