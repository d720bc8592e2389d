"""The scratch arrays of one thread."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Table
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES
from gpuforest._rules.buckets import N_BUCKETS

TILE_ROWS = 256
"""Rows are read this many at a time, so that their codes stay in cache from column to column."""

MAX_RANKED_ROWS = 128
"""In a node of up to this many rows, sorting the buckets is cheaper than scanning all 256."""

_MAX_SLOTS = 2 * N_BUCKETS + 1

_FIELDS = ("column", "low", "high", "has_missing", "shift", "is_ranked", "first", "stop")
CANDIDATE = np.dtype([(name, np.int64) for name in _FIELDS])
"""A column that varies in the node, and its slots `first:stop` in the histogram."""


class Workspace(NamedTuple):
    # One entry per row of the node.
    units: Array
    response: Array
    """The moment; in classification, where the row's channel starts in `histogram`."""

    # One entry per column, or per vector of columns.
    extremes: tuple[Array, Array, Array]
    measured_for: Array
    """The node, by the start of its slice, whose extremes are held."""

    # A *channel* is a quantity that is summed: weight and moment, or each class that is present.
    class_units: Array
    class_channel: Array
    channel_totals: Array

    # One entry, or one tile, per candidate of a group that is scored together.
    candidates: Array
    buckets: Array
    ranks: Array

    # One entry per slot of the group.
    histogram: Array
    """Channel after channel, and zero between uses. The last channel counts rows."""
    left_units: Array
    tallies: tuple[Array, Array, Array]
    gains: Array
    gain_bits: Array


def _sizes(table: Table) -> tuple[int, int, int]:
    n_channels = max(2, table.n_classes) + 1
    group = min(max(256 // n_channels, 1), 32)
    n_slots = (group * _MAX_SLOTS + 63) // 64 * 64 + 8  # Channels then fall in different sets.
    return n_channels, group, n_slots


def workspace_bytes(table: Table, largest_node: int) -> int:
    n_channels, _, n_slots = _sizes(table)
    return 16 * largest_node + 8 * (n_channels + 6) * (n_slots + 3) + 8 * table.n_columns


def make_workspace(table: Table, largest_node: int) -> Workspace:
    n_channels, group, n_slots = _sizes(table)
    extremes = np.empty((3, table.n_columns + VECTOR_BYTES), table.codes.dtype)
    tallies, gains = np.empty((3, n_slots)), np.empty(n_slots)
    return Workspace(
        units=np.empty(largest_node, np.int64),
        response=np.empty(largest_node, np.int64),
        extremes=(extremes[0], extremes[1], extremes[2]),
        measured_for=np.empty(table.n_columns * table.codes.itemsize // VECTOR_BYTES + 1, np.int64),
        class_units=np.zeros(n_channels, np.int64),
        class_channel=np.empty(n_channels, np.int64),
        channel_totals=np.empty(n_channels, np.int64),
        candidates=np.empty(group, CANDIDATE),
        buckets=np.empty(group * TILE_ROWS, np.uint8),
        ranks=np.empty(group * TILE_ROWS, np.uint8),
        histogram=np.zeros(n_channels * n_slots, np.int64),
        left_units=np.empty(n_slots, np.int64),
        tallies=(tallies[0], tallies[1], tallies[2]),
        gains=gains,
        gain_bits=gains.view(np.int64),
    )
