"""Finding, with a whole block, which of a node's next columns vary, and over what range."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels import scalar
from gpuforest._kernels.cuda import teams
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._kernels.cuda.level import Level, code_at
from gpuforest._kernels.cuda.teams import WARP
from gpuforest._rules import buckets, draws
from gpuforest._rules.primitives import element, to_int

RANGE_WORDS = 3
"""`NO_CODE - low`, `high` and `has_missing`: each starts at zero and merges by maximum."""

CANDIDATE_WORDS = 8
"""The int64 fields of a `Candidate`, as they lie in a list."""


class Candidate(NamedTuple):
    """A column that varies in a node."""

    position: int
    column: int
    low: int
    shift: int
    n_buckets: int
    has_missing: bool
    pattern: int
    by_mean: bool


class Progress(NamedTuple):
    """How far a node is in its order of the columns."""

    position: int
    n_varying: int


@device_function
def candidate_at(candidates: Array, index: int) -> Candidate:
    first = index * CANDIDATE_WORDS
    return Candidate(
        element(candidates, first),
        element(candidates, first + 1),
        element(candidates, first + 2),
        element(candidates, first + 3),
        element(candidates, first + 4),
        element(candidates, first + 5) != 0,
        element(candidates, first + 6),
        element(candidates, first + 7) != 0,
    )


@device_function
def _column_at(level: Level, index: int, position: int) -> int:
    table = level.table
    order = draws.column_order(level.frontier.key[index], table.n_shuffles, table.n_columns)
    return draws.column_at(table.shuffles, table.n_columns, order, position)


@device_function
def measure(level: Level, index: int, rows: tuple[int, int], position: int, ranges: Array) -> int:
    """Take the ranges of some columns from `position` on, and return how many.

    Neighbouring threads read the same row, so a warp touches few cache lines.
    """
    wanted = level.search.max_features if position == 0 else WARP
    count, log_width = min(level.table.n_columns - position, WARP), 0
    while 1 << log_width < min(wanted, count):
        log_width += 1
    count = min(count, 1 << log_width)
    cuda.syncthreads()  # The last call's ranges may still be in use.
    for word in range(cuda.threadIdx.x, WARP * RANGE_WORDS, cuda.blockDim.x):
        ranges[word] = 0
    cuda.syncthreads()

    own = cuda.threadIdx.x & ((1 << log_width) - 1)
    if own < count:
        column = _column_at(level, index, position + own)
        low, high, has_missing = buckets.NO_CODE, buckets.MISSING, False
        sample = rows[0] + (cuda.threadIdx.x >> log_width)
        while sample < rows[1]:
            code = code_at(level.table, element(level.samples.entry, sample), column)
            has_missing |= code == buckets.MISSING
            low, high = (
                min(low, buckets.NO_CODE if code == buckets.MISSING else code),
                max(high, code),
            )
            sample += cuda.blockDim.x >> log_width
        cuda.atomic.max(ranges, own * RANGE_WORDS, np.int32(buckets.NO_CODE - low))
        cuda.atomic.max(ranges, own * RANGE_WORDS + 1, np.int32(high))
        if has_missing:
            cuda.atomic.max(ranges, own * RANGE_WORDS + 2, np.int32(1))
    cuda.syncthreads()
    return count


@device_function
def list_candidates(
    level: Level, index: int, progress: Progress, ranges: Array, count: int, out: Array
) -> tuple[int, int]:
    """List the measured columns that vary. Return how many are wanted, and how many there are.

    Every warp comes to the same answer, and the first one writes the list.
    """
    warp = teams.own_team(WARP)
    low, high, has_missing = buckets.NO_CODE, buckets.MISSING, False
    if warp.lane < count:
        first = warp.lane * RANGE_WORDS
        low, high = buckets.NO_CODE - element(ranges, first), to_int(element(ranges, first + 1))
        has_missing = element(ranges, first + 2) != 0
    varies = buckets.varies(low, high, has_missing)
    varying = teams.votes(warp, varies)
    rank, position = teams.count_before(warp, varying), progress.position + warp.lane
    wanted = draws.wants_column(position, progress.n_varying + rank, level.search.max_features)
    if varies and cuda.threadIdx.x < WARP:
        column, first = _column_at(level, index, position), rank * CANDIDATE_WORDS
        node = level.frontier.key[index], level.frontier.size[index]
        bins = scalar.bins_for(level.table, level.search, node, column, low, high)
        out[first], out[first + 1], out[first + 5] = position, column, has_missing
        out[first + 2], out[first + 3], out[first + 4], out[first + 6], out[first + 7] = bins
    return teams.count_bits(teams.votes(warp, varies & wanted)), teams.count_bits(varying)
