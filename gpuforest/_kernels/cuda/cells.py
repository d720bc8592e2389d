"""How histograms lie in memory, shared or global.

A candidate has a *channel* for each class, or for weight and moments, and one more for row counts
under `min_samples_leaf`. A channel is one or two *planes* of 32-bit words: a 32-bit atomic add in
shared memory is one instruction, and a 64-bit one is a loop. A plane has a word for each bucket,
one for missing values, and a gap after every 32 that keeps running sums free of bank conflicts.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search, Table
from gpuforest._kernels.cuda.compiler import cuda, device_function
from gpuforest._rules.buckets import N_BUCKETS
from gpuforest._rules.primitives import element, to_int, unsigned

MISSING_BUCKET = N_BUCKETS
PLANE = N_BUCKETS + N_BUCKETS // 32 + 1
_LOW_HALF = 0xFFFFFFFF


class Layout(NamedTuple):
    n_channels: int
    channel_words: int
    candidate_words: int
    group: int
    """How many candidates are filled in one pass over the rows."""


def layout_for(table: Table, search: Search, weighted: bool, shared_bytes: int) -> Layout:
    """The layout whose group fills `shared_bytes`, or is a single candidate."""
    n_channels = (table.n_classes or 1 + table.responses.shape[1]) + (search.min_leaf_rows > 1)
    only_counts = table.n_classes and not weighted
    channel_words = PLANE if only_counts else 2 * PLANE
    words = n_channels * channel_words
    return Layout(
        n_channels,
        channel_words,
        words,
        max(1, min(shared_bytes // (4 * words), search.max_features, 32)),
    )


@device_function
def cell_at(layout: Layout, channel: int, bucket: int) -> int:
    """Channels count on from one candidate to the next."""
    return channel * layout.channel_words + bucket + (bucket >> 5)


@device_function
def read(cells: Array, layout: Layout, cell: int) -> int:
    value = to_int(element(cells, cell))
    if layout.channel_words > PLANE:
        value |= to_int(element(cells, cell + PLANE)) << 32
    return value


@device_function
def write(cells: Array, layout: Layout, cell: int, value: int) -> None:
    cells[unsigned(cell)] = np.uint32(value & _LOW_HALF)
    if layout.channel_words > PLANE:
        cells[unsigned(cell + PLANE)] = np.uint32(value >> 32)


@device_function
def add(cells: Array, layout: Layout, cell: int, value: int) -> None:
    """Add atomically. The thread whose add wraps the low word carries into the high one."""
    if layout.channel_words == PLANE:
        cuda.atomic.add(cells, unsigned(cell), np.uint32(value))
        return
    before = to_int(cuda.atomic.add(cells, unsigned(cell), np.uint32(value & _LOW_HALF)))
    high = (before + value) >> 32
    if high:
        cuda.atomic.add(cells, unsigned(cell + PLANE), np.uint32(high))
