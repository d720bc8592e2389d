"""Nodes that many blocks share, each taking a *chunk* of the rows.

The steps of the medium kernel become five launches, since blocks cannot wait for each other:

    gather_codes -> list_candidates -> build_histograms -> choose_splits -> partition_rows

A node that finds no split among its first columns is left to the medium kernel.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._kernels.contract import SplitParameters
from gpuforest._kernels.cuda import columns, histogram, partition, subwarp
from gpuforest._kernels.cuda.columns import CANDIDATE_WORDS, RANGE_WORDS, RANGES_SIZE
from gpuforest._kernels.cuda.compiler import cuda, device_function, kernel
from gpuforest._kernels.cuda.histogram import MAX_LENGTH, Numbering
from gpuforest._kernels.cuda.intrinsics import Int, by_reference, int32, steps, striped, uint32
from gpuforest._kernels.cuda.level import (
    Level,
    Rows,
    has_one_target,
    open_node,
    rows_of,
    specialise,
)
from gpuforest._kernels.cuda.medium import UNDECIDED, block_extremes
from gpuforest._kernels.cuda.scoring import constraints_of, count_sums
from gpuforest._kernels.cuda.search import NO_BEST, Best, block_best, has_split, search
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._kernels.cuda.tiers import Chunks
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules import gains
from gpuforest._rules.primitives import element, unsigned

_N_CANDIDATES, _POSITION, _PATTERN, _LAST_LEFT = range(4)


class Scratch(NamedTuple):
    """What one launch passes to the next. All but the first start at zero, with a row per node."""

    chunk_extremes: Array
    """float64 (chunks, 3)"""
    extremes: Array
    ranges: Array
    candidates: Array
    results: Array
    taken: Array
    """See `move_rows`."""
    histograms: Array


def _fields(search: SplitParameters, n_buffers: int, histogram_words: int) -> list[tuple[Any, str]]:
    """The shape and the type of one node's part of each array."""
    return [
        ((3,), "float64"),
        (((n_buffers + WARP) * RANGE_WORDS,), "int32"),
        (((search.max_features + WARP) * CANDIDATE_WORDS,), "int64"),
        ((4,), "int64"),
        ((2,), "int32"),
        ((search.max_features, histogram_words), "uint32"),
    ]


def bytes_per_node(search: SplitParameters, n_buffers: int, histogram_words: int) -> int:
    fields = _fields(search, n_buffers, histogram_words)
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in fields)


def make_scratch(backend: Backend, level: Level, chunks: Chunks, histogram_words: int) -> Scratch:
    fields = _fields(level.search, level.gathered.codes.shape[0], histogram_words)
    arrays = (backend.zeros((chunks.members.shape[0], *shape), dtype) for shape, dtype in fields)
    return Scratch(backend.empty((chunks.owner.shape[0], 3), "float64"), *arrays)


@device_function
def _own_chunk(level: Level, chunks: Chunks, chunk: Int) -> tuple[Int, Int, Rows]:
    """A chunk's node, as a member and as an index in the frontier, and the chunk's rows."""
    member = unsigned(element(chunks.owner, chunk))
    index = chunks.members[member]
    start, stop = rows_of(level, index)
    first = start + (chunk - chunks.first[member]) * chunks.n_rows
    return member, index, (int32(first), int32(min(first + chunks.n_rows, stop)))


@device_function
def _node_of(level: Level, chunks: Chunks, scratch: Scratch, member: Int) -> Node:
    found = scratch.extremes[member]
    return open_node(level, rows_of(level, chunks.members[member]), (found[0], found[1], found[2]))


@kernel
def gather_codes(given: Level, chunks: Chunks, scratch: Scratch) -> None:
    """A column that varies in a chunk varies in the node, so each chunk may stop by itself."""
    level = by_reference(specialise(given))
    ranges = cuda.shared.array(RANGES_SIZE, int32)
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    found = block_extremes(level, rows)
    if cuda.threadIdx.x == 0:
        out = scratch.chunk_extremes[cuda.blockIdx.x]
        out[0], out[1], out[2] = found
    progress = columns.NO_PROGRESS
    while columns.wants_more(level, progress):
        count = columns.next_count(level, progress)
        columns.gather(level, index, rows, progress.position, count, ranges)
        for word in striped(0, count * RANGE_WORDS):
            merged = unsigned(progress.position * RANGE_WORDS + word)
            cuda.atomic.max(scratch.ranges[member], merged, element(ranges, word))
        progress = columns.advance(progress, count, columns.count_varying(ranges, count))


@kernel
def list_candidates(given: Level, chunks: Chunks, scratch: Scratch) -> None:
    """Each chunk puts its targets into the node's fixed point, and the first lists candidates."""
    level = by_reference(specialise(given))
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    (start, stop), first_chunk = rows_of(level, index), chunks.first[member]
    if not has_one_target(level) and cuda.blockIdx.x != first_chunk:
        return
    least, greatest, heaviest = math.inf, -math.inf, 0.0
    for chunk in striped(0, (stop - start - 1) // chunks.n_rows + 1):
        own = scratch.chunk_extremes[first_chunk + chunk]
        least, greatest, heaviest = min(least, own[0]), max(greatest, own[1]), max(heaviest, own[2])
    found = subwarp.block_extremes((least, greatest, heaviest))
    node = open_node(level, (start, stop), found)
    histogram.store_moments(level, node, rows)
    if cuda.blockIdx.x != first_chunk or cuda.threadIdx.x >= WARP:
        return

    progress = columns.NO_PROGRESS
    may_split = growing.may_split(node, level.search.min_split_rows)
    while may_split and columns.wants_more(level, progress):
        count = int32(min(WARP, level.table.n_columns - progress.position))
        ranges = scratch.ranges[member, progress.position * RANGE_WORDS :]
        out = scratch.candidates[member, progress.n_varying * CANDIDATE_WORDS :]
        n_wanted, _ = columns.list_candidates(level, index, progress, ranges, count, out)
        progress = columns.advance(progress, count, n_wanted)
    if cuda.threadIdx.x == 0:
        own = scratch.extremes[member]
        own[0], own[1], own[2] = found
        scratch.results[member, _N_CANDIDATES] = progress.n_varying


@kernel
def build_histograms(given: Level, chunks: Chunks, scratch: Scratch, in_shared: bool) -> None:
    """One block to each candidate of each chunk. A chunk's blocks are neighbours."""
    level = by_reference(specialise(given))
    chunk, rank = divmod(uint32(cuda.blockIdx.x), uint32(level.search.max_features))
    member, _, rows = _own_chunk(level, chunks, int32(chunk))
    if int32(rank) >= scratch.results[member, _N_CANDIDATES]:
        return
    candidate = columns.candidate_at(level, scratch.candidates[member], int32(rank))
    node, n_bins = _node_of(level, chunks, scratch, member), candidate.n_bins
    n_sums = count_sums(level, level.table.n_classes)
    whole = histogram.histogram_in(level, scratch.histograms[member, rank], n_bins, n_sums)
    own = histogram.histogram_in(level, cuda.shared.array(0, uint32), n_bins, n_sums)
    unused = cuda.shared.array(0, int32)
    dense = Numbering(candidate, unused, unused, unused, False)
    if not in_shared:
        histogram.add_rows(level, node, rows, dense, whole)
        return
    histogram.clear(own.words, own.n_channels * own.channel_words)
    cuda.syncthreads()
    histogram.add_rows(level, node, rows, dense, own)
    cuda.syncthreads()
    histogram.merge(level, own, whole)


@kernel
def choose_splits(given: Level, chunks: Chunks, scratch: Scratch) -> None:
    """One block to a node."""
    level, member = by_reference(specialise(given)), unsigned(cuda.blockIdx.x)
    bin_at = cuda.shared.array(MAX_LENGTH, np.uint8)
    index, node = chunks.members[member], _node_of(level, chunks, scratch, member)
    n_classes, found = int32(level.table.n_classes), scratch.results[member]
    limits, best, floor = constraints_of(level, index, node, n_classes), NO_BEST, np.float32(0)
    for rank in steps(0, found[_N_CANDIDATES]):
        candidate = columns.candidate_at(level, scratch.candidates[member], rank)
        words = scratch.histograms[member, unsigned(rank)]
        built = histogram.histogram_in(level, words, candidate.n_bins, limits.n_sums)
        dense = Numbering(candidate, words, words, bin_at, False)  # It reads neither `words`.
        histogram.accumulate(level, dense, built)
        cuda.syncthreads()
        best, floor = search(level, limits, dense, built, (best, floor))
        cuda.syncthreads()
    best = block_best(best)
    if cuda.threadIdx.x == 0:
        partition.record(level, index, node, best)
        found[_POSITION], found[_PATTERN] = best.position, best.pattern
        found[_LAST_LEFT] = best.last_left
        if not has_split(best) and growing.may_split(node, level.search.min_split_rows):
            level.out.column[index] = UNDECIDED


@kernel
def partition_rows(given: Level, chunks: Chunks, scratch: Scratch) -> None:
    level = by_reference(specialise(given))
    member, index, rows = _own_chunk(level, chunks, cuda.blockIdx.x)
    found, missing_left = scratch.results[member], element(level.out.missing_left, index)
    gain = 0.0 if element(level.out.column, index) >= 0 else gains.NO_GAIN
    position, last_left = int32(found[_POSITION]), int32(found[_LAST_LEFT])
    best = Best(gain, position, int32(0), found[_PATTERN], last_left, missing_left)
    partition.move_rows(level, index, rows, best, scratch.taken[member])
