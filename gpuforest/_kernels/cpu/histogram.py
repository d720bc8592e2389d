"""Filling the histograms of a group of candidate columns, laid end to end.

Running sums turn each *slot* into the left side of one cut, in order of rank:

    no missing values   slot = bucket                   the last bucket's slot closes the column
    missing values      slot = cut = 2 * bucket + side  one more slot closes the column

In a small node a bucket's place is taken by its rank among the node's rows. An empty slot only
repeats the cut before it, and so never wins.
"""

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Samples, Search, Table
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.vectors import count_smaller
from gpuforest._kernels.cpu.workspace import TILE_ROWS, Workspace
from gpuforest._kernels.scalar import Node
from gpuforest._rules.buckets import MISSING, N_BUCKETS, bucket_of


@step
def rows_channel(work: Workspace) -> int:
    """Where the channel that counts rows starts. It is filled only under `min_samples_leaf`."""
    return work.histogram.shape[0] - work.gains.shape[0]


@step
def fill(
    table: Table, search: Search, samples: Samples, node: Node, n_candidates: int, work: Workspace
) -> None:
    histogram, moments, counts = work.histogram, work.gains.shape[0], rows_channel(work)
    for first in range(node.start, node.stop, TILE_ROWS):
        size = min(TILE_ROWS, node.stop - first)
        done = first - node.start
        for index in range(n_candidates):
            _read_buckets(table, samples, first, size, index, work)
        for index in range(n_candidates):
            candidate, tile = work.candidates[index], index * TILE_ROWS
            if candidate.is_ranked:
                count_smaller(work.buckets, tile, size, work.ranks)
            places = work.ranks if candidate.is_ranked else work.buckets
            base = candidate.first
            if candidate.has_missing or search.min_leaf_rows > 1:
                for offset in range(size):
                    slot = base + (places[at(tile + offset)] << candidate.has_missing)
                    if (
                        table.codes[samples.row[at(first + offset)], at(candidate.column)]
                        == MISSING
                    ):
                        slot = candidate.stop - 1
                    _add_row(table, histogram, slot, moments, work, done + offset)
                    if search.min_leaf_rows > 1:
                        histogram[at(counts + slot)] += 1
            else:
                for offset in range(size):
                    slot = base + places[at(tile + offset)]
                    _add_row(table, histogram, slot, moments, work, done + offset)


@step
def _read_buckets(
    table: Table, samples: Samples, first: int, size: int, index: int, work: Workspace
) -> None:
    candidate, tile = work.candidates[index], index * TILE_ROWS
    column, low, shift = candidate.column, candidate.low, candidate.shift
    if candidate.has_missing:
        for offset in range(size):  # Missing values take the last bucket, so they rank last.
            code = table.codes[samples.row[at(first + offset)], at(column)]
            bucket = N_BUCKETS - 1 if code == MISSING else bucket_of(code, low, shift)
            work.buckets[at(tile + offset)] = bucket
    else:
        for offset in range(size):
            code = table.codes[samples.row[at(first + offset)], at(column)]
            work.buckets[at(tile + offset)] = bucket_of(code, low, shift)


@step
def _add_row(
    table: Table, histogram: Array, slot: int, moments: int, work: Workspace, offset: int
) -> None:
    units, response = work.units[at(offset)], work.response[at(offset)]
    if table.n_classes:
        histogram[at(response + slot)] += units
    else:
        histogram[at(slot)] += units
        histogram[at(moments + slot)] += response


@step
def accumulate(search: Search, node: Node, sums: Sums, n_candidates: int, work: Workspace) -> None:
    """Turn the histograms into running sums, each of which returns to zero at its last slot."""
    histogram = work.histogram
    for channel in range(sums.n_channels + (search.min_leaf_rows > 1)):
        base, total = channel * work.gains.shape[0], work.channel_totals[channel]
        if channel == sums.n_channels:
            base, total = rows_channel(work), node.stop - node.start
        for index in range(n_candidates):
            candidate = work.candidates[index]
            last = base + candidate.stop - 1
            if candidate.has_missing:
                missing = histogram[at(last)]
                for pair in range((candidate.stop - candidate.first) >> 1):
                    slot = base + candidate.first + 2 * pair
                    histogram[at(slot)] += missing
                    histogram[at(slot + 1)] = -missing
            histogram[at(last)] -= total
        running = 0
        for slot in range(work.candidates[at(n_candidates - 1)].stop):
            running += histogram[at(base + slot)]
            histogram[at(base + slot)] = running
