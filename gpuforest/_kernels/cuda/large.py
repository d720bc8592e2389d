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
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.level import Level, least_weight_of, no_best, slice_of
from gpuforest._kernels.cuda.medium import CANDIDATES_SIZE, RANGES_SIZE, UNDECIDED
from gpuforest._kernels.cuda.teams import WARP
from gpuforest._kernels.cuda.tiers import Chunks
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_int

_N_CANDIDATES, _LAST_LEFT, _TAKEN = 0, 1, 2


class Notes(NamedTuple):
    """What one launch leaves for the next. All start at zero, and have a row per node."""

    chunk_extremes: Array
    """float64, with a row per chunk. `choose` leaves the node's in its first chunk's row."""
    ranges: Array
    candidates: Array
    counters: Array
    cells: Array


def note_widths(table: Table, search: Search, layout: Layout) -> tuple[int, int, int, int]:
    """The 32-bit words per node of `ranges`, `candidates`, `counters` and `cells`."""
    n_positions = min(table.n_columns, draws.patience(search.max_features)) + WARP
    return (
        n_positions * RANGE_WORDS,
        (search.max_features + WARP) * CANDIDATE_WORDS,
        _TAKEN + 2,
        search.max_features * layout.candidate_words,
    )


def make_notes(place: Place, chunks: Chunks, widths: tuple[int, int, int, int]) -> Notes:
    dtypes = ("int32", "int32", "int32", "uint32")
    shapes = ((chunks.members.shape[0], width) for width in widths)
    extremes = place.empty((chunks.owner.shape[0], 3), "float64")
    return Notes(extremes, *map(place.zeros, shapes, dtypes))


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
    return scalar.make_node(level.table, start, stop, (found[0], found[1], found[2]))


@device_function
def _goes_on(level: Level, progress: Progress) -> bool:
    wants = draws.wants_column(progress.position, progress.n_varying, level.search.max_features)
    return wants & (progress.position < level.table.n_columns)


@kernel
def survey(level: Level, chunks: Chunks, notes: Notes) -> None:
    """A column that varies in a chunk varies in the node, so each chunk may stop by itself."""
    ranges = cuda.shared.array(RANGES_SIZE, np.int32)
    unused = cuda.shared.array(CANDIDATES_SIZE, np.int32)
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    first = rows[0] + cuda.threadIdx.x
    found = scalar.extremes(level.table, level.samples, first, rows[1], cuda.blockDim.x)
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
def choose(level: Level, chunks: Chunks, notes: Notes) -> None:
    """One warp to a node."""
    member, warp = cuda.blockIdx.x, teams.own_team(WARP)
    index, first_chunk = to_int(chunks.members[member]), chunks.first[member]
    start, stop = slice_of(level, index)
    least, greatest, heaviest = math.inf, -math.inf, 0.0
    for chunk in range(warp.lane, (stop - start - 1) // chunks.n_rows + 1, WARP):
        own = notes.chunk_extremes[first_chunk + chunk]
        least, greatest, heaviest = min(least, own[0]), max(greatest, own[1]), max(heaviest, own[2])
    found = teams.team_extremes(warp, (least, greatest, heaviest))
    node = scalar.make_node(level.table, start, stop, found)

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
        notes.counters[member, _N_CANDIDATES] = progress.n_varying


@kernel
def fill(
    level: Level, chunks: Chunks, notes: Notes, layout: Layout, n_groups: int, shared: bool
) -> None:
    """One block to each group of candidates of each chunk. A chunk's blocks are neighbours."""
    own_cells = cuda.shared.array(0, np.uint32)
    candidates = cuda.shared.array(CANDIDATES_SIZE, np.int32)
    chunk = cuda.blockIdx.x // n_groups
    member, _, rows = _own_chunk(level, chunks, chunk)
    first = (cuda.blockIdx.x - chunk * n_groups) * layout.group
    count = min(layout.group, notes.counters[member, _N_CANDIDATES] - first)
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
def decide(level: Level, chunks: Chunks, notes: Notes, layout: Layout) -> None:
    member = cuda.blockIdx.x
    index, node = to_int(chunks.members[member]), _node_of(level, chunks, notes, member)
    group = notes.candidates[member], 0, to_int(notes.counters[member, _N_CANDIDATES])
    histogram.accumulate(group, notes.cells[member], layout)
    cuda.syncthreads()
    least_weight = least_weight_of(level, index, node)
    best = scoring.score(level, least_weight, group, notes.cells[member], layout, no_best())
    choice = scoring.block_choice(best)
    if cuda.threadIdx.x == 0:
        partition.record(level, index, node, choice)
        notes.counters[member, _LAST_LEFT] = choice.last_left
        if choice.column == LEAF and scalar.may_split(node, level.search.min_split_rows):
            level.out.column[index] = UNDECIDED


@kernel
def move(level: Level, chunks: Chunks, notes: Notes) -> None:
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    column, last_left = to_int(level.out.column[index]), to_int(notes.counters[member, _LAST_LEFT])
    choice = Choice(0.0, column, last_left, level.out.missing_left[index])
    partition.move_rows(level, index, rows, choice, notes.counters[member, _TAKEN:])
