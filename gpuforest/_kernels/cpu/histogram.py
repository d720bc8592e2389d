"""The histograms of a group of candidate columns, laid end to end.

Running sums turn each *slot* into the left side of one cut, in order of rank:

    no missing values   slot = bucket                   the last bucket's slot closes the column
    missing values      slot = cut = 2 * bucket + side  one more slot closes the column

In a small node a bucket's place is taken by its rank among the node's rows. An empty slot only
repeats the cut before it, and so never wins. Random cuts on a dense table have `sides` instead.
"""

from typing import Any

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.quantising import Sums
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, filled, load, store
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._rules.binning import MISSING, N_BINS, bin_of
from gpuforest._rules.primitives import where


@step
def rows_channel(work: Workspace) -> int:
    """Where the channel that counts rows starts. It is filled only under `min_samples_leaf`."""
    return work.histogram.shape[0] - work.channel_size


@step
def layout_of(candidate: Any) -> tuple[int, int, int]:
    return candidate.first, candidate.stop, candidate.has_missing


@step
def slot_of(layout: tuple[int, int, int], code: Array, position: Array) -> Array:
    """`position` is the code's bucket, or that bucket's rank."""
    first, stop, has_missing = layout
    if has_missing:
        return where(code == MISSING, stop - 1, position + position + first)
    return position + first


@step
def add_row(
    table: EncodedTable, search: SplitParameters, slot: int, offset: int, sign: int, work: Workspace
) -> None:
    """Add a row to every channel that it belongs in; or, with a `sign` of -1, take it away."""
    units, response = work.units[at(offset)], work.response[at(offset)]
    if table.n_classes or not table.responses.shape[0]:
        by_class = table.n_classes > 0
        values = sign * units, response if by_class else sign * response
        add(by_class, slot, values, (work.histogram, work.channel_size))
    else:
        work.histogram[at(slot)] += sign * units
        for index in range(table.responses.shape[1]):
            cell = (index + 1) * work.channel_size + slot
            work.histogram[at(cell)] += sign * work.moments[at(response + index)]
    if search.min_leaf_rows > 1:
        work.histogram[at(rows_channel(work) + slot)] += sign


@step
def add(by_class: bool, slot: int, values: tuple[int, int], channels: tuple[Array, int]) -> None:
    """Add a row's units and response, with one output."""
    (units, response), (cells, channel_size) = values, channels
    if by_class:
        cells[at(response + slot)] += units
    else:
        cells[at(slot)] += units
        cells[at(channel_size + slot)] += response


@step
def ranking_bucket(candidate: Any, code: Array) -> Array:
    """Missing values take the highest bucket, so that they do not count as below any other."""
    return where(code == MISSING, N_BINS - 1, bin_of(code, candidate.low, candidate.shift))


@step
def count_smaller(values: Array, start: int, size: int, out: Array) -> None:
    for first in range(start, start + size, VECTOR_BYTES):
        own = load(values, first)
        count = filled(own, 0)
        for other in range(start, start + size):
            count = where(own > values[at(other)], count + 1, count)
        store(out, first, count)


@step
def close_columns(search: SplitParameters, sums: Sums, n_candidates: int, work: Workspace) -> None:
    """Make running sums return to zero at each column's end, and try missing on both sides."""
    for channel in range(sums.n_channels):
        _close(work.channel_at[channel], work.channel_total[channel], n_candidates, work)
    if search.min_leaf_rows > 1:
        _close(rows_channel(work), sums.n_rows, n_candidates, work)


@step
def _close(channel_at: int, total: int, n_candidates: int, work: Workspace) -> None:
    histogram = work.histogram
    for index in range(n_candidates):
        candidate = work.candidates[index]
        last = channel_at + candidate.stop - 1
        if candidate.has_missing:
            missing = histogram[at(last)]
            for slot in range(channel_at + candidate.first, last, 2):
                histogram[at(slot)] += missing
                histogram[at(slot + 1)] = -missing
        histogram[at(last)] -= total
