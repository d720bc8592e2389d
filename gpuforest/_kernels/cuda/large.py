"""Nodes that many blocks share, each taking a *chunk* of the rows.

The steps of the medium kernel become five launches, since blocks cannot wait for each other:

    survey (chunks) -> choose (nodes) -> fill (chunks) -> decide (nodes) -> move (chunks)

A node that finds no split among the columns it wanted is left to the medium kernel.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.place import Place
from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Search, Table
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
from gpuforest._kernels.cuda.medium import CANDIDATES_SIZE, RANGES_SIZE, UNDECIDED
from gpuforest._kernels.cuda.teams import WARP
from gpuforest._kernels.cuda.tiers import Chunks
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_int

_N_CANDIDATES, _PATTERN, _LAST_LEFT = range(3)


class Notes(NamedTuple):
    """What one launch leaves for the next. All start at zero, and have a row per node."""

    chunk_extremes: Array
    """float64, with a row per chunk. `choose` leaves the node's in its first chunk's row."""
    ranges: Array
    candidates: Array
    findings: Array
    taken: Array
    """See `move_rows`."""
    cells: Array


_DTYPES = ("int32", "int64", "int64", "int32", "uint32")


def _widths(table: Table, search: Search, layout: Layout) -> tuple[int, ...]:
    n_positions = min(table.n_columns, draws.patience(search.max_features)) + WARP
    n_candidates = search.max_features + WARP
    n_cells = search.max_features * layout.candidate_words
    return n_positions * RANGE_WORDS, n_candidates * CANDIDATE_WORDS, 3, 2, n_cells


def bytes_per_node(table: Table, search: Search, layout: Layout) -> int:
    fields = zip(_widths(table, search, layout), _DTYPES, strict=True)
    return sum(width * np.dtype(dtype).itemsize for width, dtype in fields)


def make_notes(place: Place, level: Level, chunks: Chunks, layout: Layout) -> Notes:
    widths = _widths(level.table, level.search, layout)
    shapes = ((chunks.members.shape[0], width) for width in widths)
    extremes = place.empty((chunks.owner.shape[0], 3), "float64")
    return Notes(extremes, *map(place.zeros, shapes, _DTYPES))


@device_function
def _own_chunk(level: Level, chunks: Chunks, chunk: int) -> tuple[int, int, tuple[int, int]]:
    """A chunk's node, as a member and as an index in the frontier, and the chunk's rows."""
    member = to_int(chunks.owner[chunk])
    index = to_int(chunks.members[member])
    start, stop = slice_of(level, index)
    first = start + (chunk - chunks.first[member]) * chunks.n_rows
    return member, index, (first, min(first + chunks.n_rows, stop))


@device_function
def _node_of(level: Level, chunks: Chunks, notes: Notes, member: int) -> Node:
    start, stop = slice_of(level, chunks.members[member])
    found = notes.chunk_extremes[chunks.first[member]]
    return open_node(level, (start, stop), (found[0], found[1], found[2]))


@device_function
def _goes_on(level: Level, progress: Progress) -> bool:
    wants = draws.wants_column(progress.position, progress.n_varying, level.search.max_features)
    return wants & (progress.position < level.table.n_columns)


@kernel
def survey(given: Given, chunks: Chunks, notes: Notes) -> None:
    """A column that varies in a chunk varies in the node, so each chunk may stop by itself."""
    level = unwrap(given)
    ranges = cuda.shared.array(RANGES_SIZE, np.int32)
    unused = cuda.shared.array(CANDIDATES_SIZE, np.int64)
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    first = rows[0] + cuda.threadIdx.x
    found = scalar.extremes(level.samples, first, rows[1], cuda.blockDim.x)
    found = teams.block_extremes(found)
    if cuda.threadIdx.x == 0:
        out = notes.chunk_extremes[cuda.blockIdx.x]
        out[0], out[1], out[2] = found
    progress = Progress(0, 0)
    while _goes_on(level, progress):
        count = columns.measure(level, index, rows, progress.position, ranges)
        for word in range(cuda.threadIdx.x, count * RANGE_WORDS, cuda.blockDim.x):
            cuda.atomic.max(
                notes.ranges[member], progress.position * RANGE_WORDS + word, ranges[word]
            )
        n_wanted, _ = columns.list_candidates(level, index, progress, ranges, count, unused)
        progress = Progress(progress.position + count, progress.n_varying + n_wanted)


@kernel
def choose(given: Given, chunks: Chunks, notes: Notes) -> None:
    """One warp to a node."""
    level = unwrap(given)
    member, warp = cuda.blockIdx.x, teams.own_team(WARP)
    index, first_chunk = to_int(chunks.members[member]), chunks.first[member]
    start, stop = slice_of(level, index)
    least, greatest, heaviest = math.inf, -math.inf, 0.0
    for chunk in range(warp.lane, (stop - start - 1) // chunks.n_rows + 1, WARP):
        own = notes.chunk_extremes[first_chunk + chunk]
        least, greatest, heaviest = min(least, own[0]), max(greatest, own[1]), max(heaviest, own[2])
    found = teams.team_extremes(warp, (least, greatest, heaviest))
    node = open_node(level, (start, stop), found)

    progress = Progress(0, 0)
    while scalar.may_split(node, level.search.min_split_rows) and _goes_on(level, progress):
        count = min(WARP, level.table.n_columns - progress.position)
        ranges = notes.ranges[member, progress.position * RANGE_WORDS :]
        out = notes.candidates[member, progress.n_varying * CANDIDATE_WORDS :]
        n_wanted, _ = columns.list_candidates(level, index, progress, ranges, count, out)
        progress = Progress(progress.position + count, progress.n_varying + n_wanted)
    if warp.lane == 0:
        own = notes.chunk_extremes[first_chunk]
        own[0], own[1], own[2] = found
        notes.findings[member, _N_CANDIDATES] = progress.n_varying


@kernel
def fill(
    given: Given, chunks: Chunks, notes: Notes, layout: Layout, n_groups: int, shared: bool
) -> None:
    """One block to each group of candidates of each chunk. A chunk's blocks are neighbours."""
    level = unwrap(given)
    own_cells = cuda.shared.array(0, np.uint32)
    candidates = cuda.shared.array(CANDIDATES_SIZE, np.int64)
    chunk = cuda.blockIdx.x // n_groups
    member, _, rows = _own_chunk(level, chunks, chunk)
    first = (cuda.blockIdx.x - chunk * n_groups) * layout.group
    count = min(layout.group, notes.findings[member, _N_CANDIDATES] - first)
    if count <= 0:
        return
    for word in range(cuda.threadIdx.x, count * CANDIDATE_WORDS, cuda.blockDim.x):
        candidates[word] = notes.candidates[member, first * CANDIDATE_WORDS + word]
    node, cells = (
        _node_of(level, chunks, notes, member),
        notes.cells[member, first * layout.candidate_words :],
    )
    histogram.clear(own_cells, layout, count if shared else 0)
    cuda.syncthreads()
    if shared:
        histogram.fill(level, node, rows, (candidates, 0, count), own_cells, layout)
        cuda.syncthreads()
        histogram.merge(own_cells, cells, layout, count)
    else:
        histogram.fill(level, node, rows, (candidates, 0, count), cells, layout)


@kernel
def decide(given: Given, chunks: Chunks, notes: Notes, layout: Layout) -> None:
    keep_loops_rolled()
    level = unwrap(given)
    member = cuda.blockIdx.x
    index, node = to_int(chunks.members[member]), _node_of(level, chunks, notes, member)
    group = notes.candidates[member], 0, to_int(notes.findings[member, _N_CANDIDATES])
    histogram.accumulate(level, group, notes.cells[member], layout)
    cuda.syncthreads()
    demands = demands_of(level, index, node)
    best = scoring.score(level, demands, group, notes.cells[member], layout, no_best())
    choice = scoring.block_choice(best)
    if cuda.threadIdx.x == 0:
        partition.record(level, index, node, choice)
        notes.findings[member, _PATTERN] = choice.pattern
        notes.findings[member, _LAST_LEFT] = choice.last_left
        if choice.column == LEAF and scalar.may_split(node, level.search.min_split_rows):
            level.out.column[index] = UNDECIDED


@kernel
def move(given: Given, chunks: Chunks, notes: Notes) -> None:
    level = unwrap(given)
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    column, found = to_int(level.out.column[index]), notes.findings[member]
    choice = Choice(0.0, column, found[_PATTERN], found[_LAST_LEFT], level.out.missing_left[index])
    partition.move_rows(level, index, rows, choice, notes.taken[member])
