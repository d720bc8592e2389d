"""The scratch arrays of one thread."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable
from gpuforest._kernels.cpu.vectors import LANES, VECTOR_BYTES
from gpuforest._rules.binning import N_BINS
from gpuforest._rules.categories import MAX_ORDERED_CATEGORIES

MAX_RANKED_ROWS = 128
"""In a node of up to this many rows, sorting the buckets is cheaper than scanning all 256."""

CLASSES_IN_A_BYTE = 256
CLASS_COPIES = 4
"""Rows take turns at this many sums for each class, or they would wait for each other."""

_MAX_SLOTS = 2 * N_BINS + 1

CANDIDATE = np.dtype(
    [
        (name, np.int64)
        for names in (
            "column low high has_missing",  # Its range in the node.
            "n_values",  # The node's rows; on a sparse table, with all the zeros as one.
            "shift pattern by_mean",  # Its `Bins`, whose `low` replaces the range's.
            "is_ranked first stop",  # Its slots in the histogram.
            "first_listed stop_listed",  # Its stored entries, on a sparse table.
            "zero found last",  # Its search of the codebook for a random threshold.
        )
        for name in names.split()
    ]
    + [("threshold", np.float64)]
)
"""A column that varies in the node."""


class Workspace(NamedTuple):
    """A *channel* is a quantity that is summed: the weight and the moment, or each class."""

    # One entry per row of the node.
    row: Array
    label: Array
    """The low byte of its class, where `Sums.are_left`."""
    chosen: Array
    """The code in the best column so far."""
    units: Array
    """The weight. Once the node is decided, this holds a bit for each row that goes left."""
    response: Array
    """The moment; in classification, where the row's channel starts in `histogram`."""
    moments: Array
    """With several outputs, each row's moments. `response` then says where they start."""

    # One entry, or one vector, per channel that the node uses.
    channel_at: Array
    channel_total: Array
    channel_sums: Array
    class_units: Array
    """`CLASS_COPIES` runs with an entry for every class, and zero between uses."""

    # One entry, or `MAX_RANKED_ROWS`, per candidate of a group that is scored together.
    candidates: Array
    buckets: Array
    ranks: Array

    # One entry per level of a column that is being ordered by mean.
    category_keys: Array
    level_sums: Array

    histogram: Array
    """Channel after channel, and zero between uses. One more channel, the last, counts rows."""
    channel_size: int
    side_weights: Array
    """For each vector of slots that is scored, its weights on the left and then on the right."""

    tiers: Any
    """`random_splits.Tiers`, shared by all threads."""
    layout: Any
    """A `DenseWorkspace` or a `SparseWorkspace`."""


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, and has a vector of slack behind it."""
    width = np.dtype(dtype).itemsize
    memory = np.zeros(size * width + 2 * VECTOR_BYTES, np.uint8)
    first = -memory.__array_interface__["data"][0] % VECTOR_BYTES
    return memory[first : first + size * width].view(dtype)


def most_candidates(table: EncodedTable) -> int:
    """In a group that is scored together."""
    return _sizes(table)[1]


def _sizes(table: EncodedTable) -> tuple[int, int, int]:
    n_channels = max(1 + table.responses.shape[1], table.n_classes) + 1
    group = min(max(512 // n_channels, 1), 32)
    n_slots = (group * _MAX_SLOTS + 63) // 64 * 64 + LANES  # Channels fall in different cache sets.
    return n_channels, group, n_slots


def workspace_bytes(table: EncodedTable, largest_node: int) -> int:
    n_channels, _, n_slots = _sizes(table)
    per_row = 25 + 8 * table.responses.shape[1]
    per_table = 8 * (n_channels + 2) * (n_slots + 16)
    return per_row * largest_node + per_table + 8 * table.n_columns + 2**14


def make_workspace(table: EncodedTable, largest_node: int, tiers: Any, layout: Any) -> Workspace:
    n_channels, group, n_slots = _sizes(table)
    n_moments = largest_node * table.responses.shape[1] if table.responses.shape[0] else 0
    return Workspace(
        row=aligned_zeros(largest_node + LANES, np.uint32),
        label=aligned_zeros(largest_node, np.uint8),
        chosen=aligned_zeros(largest_node, np.int32),
        units=aligned_zeros(largest_node + LANES, np.int64),
        response=aligned_zeros(largest_node, np.int64),
        moments=np.empty(n_moments, np.int64),
        class_units=aligned_zeros(CLASS_COPIES * (n_channels + LANES), np.int64),
        channel_at=np.empty(n_channels, np.int64),
        channel_total=np.empty(n_channels, np.int64),
        channel_sums=aligned_zeros(n_channels * LANES, np.int64),
        candidates=np.zeros(group, CANDIDATE),
        buckets=aligned_zeros(group * MAX_RANKED_ROWS, np.uint8),
        ranks=aligned_zeros(group * MAX_RANKED_ROWS, np.uint8),
        category_keys=np.empty(MAX_ORDERED_CATEGORIES),
        level_sums=np.empty(MAX_ORDERED_CATEGORIES, np.int64),
        histogram=aligned_zeros(n_channels * n_slots, np.int64),
        channel_size=n_slots,
        side_weights=aligned_zeros(2 * n_slots, np.float64),
        tiers=tiers,
        layout=layout,
    )
