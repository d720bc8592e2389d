"""Nodes that one block can take from start to finish. Their histograms stay in shared memory."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF
from gpuforest._kernels.cuda import columns, histogram, partition, scoring, teams
from gpuforest._kernels.cuda.cells import Layout
from gpuforest._kernels.cuda.columns import CANDIDATE_WORDS, RANGE_WORDS, Progress
from gpuforest._kernels.cuda.compiler import cuda, device_function, keep_loops_rolled, kernel
from gpuforest._kernels.cuda.level import (
    Given,
    Level,
    demands_of,
    no_best,
    open_node,
    slice_of,
    unwrap,
)
from gpuforest._kernels.cuda.teams import WARP
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import draws
from gpuforest._rules.primitives import element, to_int

UNDECIDED = -2
"""The column of a large node that found no split among its first columns."""

RANGES_SIZE, CANDIDATES_SIZE = WARP * RANGE_WORDS, WARP * CANDIDATE_WORDS


@kernel
def split_medium(given: Given, members: Array, only_undecided: bool, layout: Layout) -> None:
    keep_loops_rolled()
    level = unwrap(given)
    index = to_int(element(members, cuda.blockIdx.x))
    _split(level, index, only_undecided, cuda.shared.array(0, np.uint32), layout)


@kernel
def split_medium_in_slabs(
    given: Given, members: Array, only_undecided: bool, layout: Layout, slabs: Array
) -> None:
    """For more classes than shared memory holds: each block has a slab of global memory."""
    keep_loops_rolled()
    level = unwrap(given)
    for member in range(cuda.blockIdx.x, members.shape[0], cuda.gridDim.x):
        index = to_int(element(members, member))
        _split(level, index, only_undecided, slabs[cuda.blockIdx.x], layout)


@device_function
def _split(level: Level, index: int, only_undecided: bool, cells: Array, layout: Layout) -> None:
    if only_undecided and level.out.column[index] != UNDECIDED:
        return
    taken = cuda.shared.array(2, np.int32)
    start, stop = slice_of(level, index)
    first = start + cuda.threadIdx.x
    found = scalar.extremes(level.samples, first, stop, cuda.blockDim.x)
    node = open_node(level, (start, stop), teams.block_extremes(found))
    choice = no_best().choice
    if scalar.may_split(node, level.search.min_split_rows):
        choice = _search(level, index, node, cells, layout)
    if cuda.threadIdx.x == 0:
        partition.record(level, index, node, choice)
        taken[0] = taken[1] = 0
    cuda.syncthreads()
    partition.move_rows(level, index, (start, stop), choice, taken)


@device_function
def _search(level: Level, index: int, node: Node, cells: Array, layout: Layout) -> Choice:
    ranges = cuda.shared.array(RANGES_SIZE, np.int32)
    candidates = cuda.shared.array(CANDIDATES_SIZE, np.int64)
    rows, demands = (node.start, node.stop), demands_of(level, index, node)
    best, has_split, progress = no_best(), False, Progress(0, 0)
    while progress.position < level.table.n_columns:
        wants = draws.wants_column(progress.position, progress.n_varying, level.search.max_features)
        if has_split and not wants:
            break
        count = columns.measure(level, index, rows, progress.position, ranges)
        n_wanted, n_listed = columns.list_candidates(
            level, index, progress, ranges, count, candidates
        )
        done = 0
        while done < n_wanted or (done < n_listed and not has_split):
            group = candidates, done, min(max(n_wanted - done, 1), layout.group)
            histogram.clear(cells, layout, group[2])
            cuda.syncthreads()
            histogram.fill(level, node, rows, group, cells, layout)
            cuda.syncthreads()
            histogram.accumulate(level, group, cells, layout)
            cuda.syncthreads()
            best = scoring.score(level, demands, group, cells, layout, best)
            has_split = cuda.syncthreads_or(np.int32(best.choice.column != LEAF)) != 0
            done += group[2]
        progress = Progress(progress.position + count, progress.n_varying + n_wanted)
    return scoring.block_choice(best)
