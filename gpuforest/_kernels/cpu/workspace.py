"""The arrays that kernels work on: one thread's scratch arrays, and a view of the input."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import aligned_empty, aligned_zeros
from gpuforest._kernels.contract import EncodedTable
from gpuforest._kernels.cpu.compiler import inline
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._rules.binning import N_BINS
from gpuforest._rules.categories import MAX_ORDERED_CATEGORIES

MAX_RANKED_ROWS = 128
"""In a node of up to this many rows, sorting the bins is cheaper than scanning all 256."""

CLASSES_IN_A_BYTE = 256
CLASS_COPIES = 4
"""Each class has this many sums, so that additions for successive rows need not wait."""

_MAX_ENTRIES = 2 * N_BINS + 1

CANDIDATE = np.dtype(
    [
        (name, np.int64)
        for names in (
            "column low high has_missing",  # Its range in the node.
            "n_values",  # The node's rows; on a sparse table, with all the zeros as one.
            "shift pattern by_mean",  # Its `Bins`, whose `low` replaces the range's.
            "is_ranked first stop",  # Its range of histogram indices.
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
    """The low byte of the row's class. It is filled only if `NodeSums.are_left`."""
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

    # One entry, or `MAX_RANKED_ROWS`, per candidate column of those that are scored together.
    candidates: Array
    bins: Array
    ranks: Array

    # One entry per category of a column that is being ordered by mean.
    category_keys: Array
    category_sums: Array

    histogram: Array
    """Channel after channel, and zero between uses. One more channel, the last, counts rows."""
    channel_size: int
    side_weights: Array
    """For each vector of split candidates, their weights on the left and then on the right."""

    thresholds: Any
    """A `ThresholdIndex`, shared by all threads."""
    layout: Any
    """A `DenseWorkspace` or a `SparseWorkspace`."""


@inline
def rows_channel(work: Workspace) -> int:
    """Where the channel that counts rows starts. It is filled only under `min_samples_leaf`."""
    return work.histogram.shape[0] - work.channel_size


def sizes(table: EncodedTable) -> tuple[int, int, int]:
    """The most channels, candidate columns and histogram entries that are in use at once."""
    n_channels = max(1 + table.responses.shape[1], table.n_classes) + 1
    at_once = min(max(512 // n_channels, 1), 32)
    hist_size = (at_once * _MAX_ENTRIES + 63) // 64 * 64 + LANES  # Staggers the cache sets.
    return n_channels, at_once, hist_size


def workspace_bytes(table: EncodedTable, largest_node: int) -> int:
    n_channels, _, hist_size = sizes(table)
    per_row = 25 + 8 * table.responses.shape[1]
    per_table = 8 * (n_channels + 2) * (hist_size + 16)
    return per_row * largest_node + per_table + 8 * table.n_columns + 2**14


def make_workspace(
    table: EncodedTable, largest_node: int, thresholds: Any, layout: Any
) -> Workspace:
    """Even the smallest arrays are aligned, or they could share a cache line with other threads."""
    n_channels, at_once, hist_size = sizes(table)
    n_moments = largest_node * table.responses.shape[1] if table.responses.shape[0] else 0
    return Workspace(
        row=aligned_empty(largest_node + LANES, np.uint32),
        label=aligned_empty(largest_node, np.uint8),
        chosen=aligned_empty(largest_node, np.int32),
        units=aligned_empty(largest_node + LANES, np.int64),
        response=aligned_empty(largest_node, np.int64),
        moments=np.empty(n_moments, np.int64),
        class_units=aligned_zeros(CLASS_COPIES * (n_channels + LANES), np.int64),
        channel_at=aligned_empty(n_channels, np.int64),
        channel_total=aligned_empty(n_channels, np.int64),
        channel_sums=aligned_zeros(n_channels * LANES, np.int64),
        candidates=aligned_zeros(at_once, CANDIDATE),
        bins=aligned_zeros(at_once * MAX_RANKED_ROWS, np.uint8),
        ranks=aligned_zeros(at_once * MAX_RANKED_ROWS, np.uint8),
        category_keys=aligned_empty(MAX_ORDERED_CATEGORIES, np.float64),
        category_sums=aligned_empty(MAX_ORDERED_CATEGORIES, np.int64),
        histogram=aligned_zeros(n_channels * hist_size, np.int64),
        channel_size=hist_size,
        side_weights=aligned_empty(2 * hist_size, np.float64),
        thresholds=thresholds,
        layout=layout,
    )


class Matrix(NamedTuple):
    """One compiled type for a table with any strides, read-only or not."""

    values: Array
    row_step: int
    column_step: int


def as_matrix(X: Array) -> Matrix:
    """A view of `X`, or a copy if it is unaligned or runs backwards."""
    X = np.asarray(X) if X.flags.aligned and min(X.strides) >= 0 else np.array(X, order="C")
    row_step, column_step = X.strides[0] // X.itemsize, X.strides[1] // X.itemsize
    if X.flags.forc:
        values = X.ravel("K")
    else:
        length = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * column_step + 1
        values = np.lib.stride_tricks.as_strided(X, (length,), (X.itemsize,))
    values.flags.writeable = False
    return Matrix(values, row_step, column_step)
