"""A node's walk through its own order of the columns."""

from gpuforest._kernels.contract import LEAF, Samples, Search, Table
from gpuforest._kernels.cpu import histogram
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.nodes import Sums, quantise
from gpuforest._kernels.cpu.scoring import Slot, best_slot
from gpuforest._kernels.cpu.vectors import filled, load, prefetch, store, width_of
from gpuforest._kernels.cpu.workspace import AHEAD, MAX_RANKED_ROWS, Workspace
from gpuforest._kernels.scalar import Choice, Node, columns_needed
from gpuforest._rules import buckets, draws, gains
from gpuforest._rules.primitives import larger, smaller, to_int


@step
def best_split(
    table: Table,
    search: Search,
    samples: Samples,
    node: Node,
    key: int,
    min_leaf_weight: float,
    work: Workspace,
) -> Choice:
    best = Choice(gains.NO_GAIN, LEAF, 0, False)
    size = node.stop - node.start
    sums = quantise(table, samples, node, work)
    least_weight = gains.least_side_weight(min_leaf_weight, node.weight_scale)
    order = draws.column_order(key, table.n_shuffles, table.n_columns)
    max_features = columns_needed(search, size)

    position, n_varying = 0, 0
    while True:
        n_candidates = 0
        while position < table.n_columns and n_candidates < work.candidates.shape[0]:
            has_nothing = (best.column == LEAF) & (n_candidates == 0)
            if not (draws.wants_column(position, n_varying, max_features) | has_nothing):
                break
            column = draws.column_at(table.shuffles, table.n_columns, order, position)
            low, high, has_missing = _range_of(table, node, column, work)
            varies = buckets.varies(low, high, has_missing)
            candidate = work.candidates[at(n_candidates)]
            candidate.column, candidate.has_missing = column, has_missing
            candidate.low, candidate.high = low, high
            position += 1
            n_candidates += varies
            n_varying += varies
        if n_candidates == 0:
            return best
        n_slots = _lay_out(size, n_candidates, work)
        histogram.fill(table, search, size, n_candidates, work)
        histogram.close_columns(search, sums, n_candidates, work)
        slot = best_slot(search, sums, least_weight, n_slots, work)
        if slot.gain > best.gain:
            best = _choice_at(slot, sums, n_candidates, work)


@step
def _range_of(table: Table, node: Node, column: int, work: Workspace) -> tuple[int, int, bool]:
    """A column's least and greatest code in the node, and whether any value is missing.

    A whole vector of neighbouring columns costs no more to measure than one.
    """
    width = width_of(table.codes)
    vector = at(column) // at(width)
    if work.measured_for[vector] != node.start:
        work.measured_for[vector] = node.start
        _measure(table, node.stop - node.start, column & -width, work)
    low, high = to_int(work.extremes[1, at(column)]) + 1, to_int(work.extremes[2, at(column)])
    return low, high, work.extremes[0, at(column)] == buckets.MISSING


@step
def _measure(table: Table, size: int, first_column: int, work: Workspace) -> None:
    greatest = filled(load(work.extremes, 0), 0)
    least = below_least_real = greatest - 1
    for offset in range(size):
        prefetch(table.codes, work.row_at[at(min(offset + AHEAD, size - 1))] + first_column)
        codes = load(table.codes, work.row_at[offset] + first_column)
        least, greatest = smaller(least, codes), larger(greatest, codes)
        below_least_real = smaller(below_least_real, codes - 1)
    store(work.extremes, first_column, least)
    store(work.extremes, first_column + work.extremes.shape[1], below_least_real)
    store(work.extremes, first_column + 2 * work.extremes.shape[1], greatest)


@step
def _lay_out(size: int, n_candidates: int, work: Workspace) -> int:
    """Give each candidate its slots, and return the number in use."""
    n_slots = 0
    for index in range(n_candidates):
        candidate = work.candidates[index]
        shift = buckets.bucket_shift(candidate.low, candidate.high)
        n_places = buckets.bucket_of(candidate.high, candidate.low, shift) + 1
        is_ranked = (size <= MAX_RANKED_ROWS) & (2 * size < n_places)
        n_places -= (n_places - size) * is_ranked
        candidate.shift, candidate.is_ranked, candidate.first = shift, is_ranked, n_slots
        n_slots += (n_places << candidate.has_missing) + candidate.has_missing
        candidate.stop = n_slots
    return n_slots


@step
def _choice_at(slot: Slot, sums: Sums, n_candidates: int, work: Workspace) -> Choice:
    index = 0
    for other in range(n_candidates):
        index += work.candidates[other].stop <= slot.index
    candidate, tile = work.candidates[at(index)], index * MAX_RANKED_ROWS
    cut = (slot.index - candidate.first) << (1 - candidate.has_missing)
    if candidate.is_ranked:
        bucket = 0
        for offset in range(sums.n_rows):
            bucket |= work.buckets[at(tile + offset)] * (work.ranks[at(tile + offset)] == cut >> 1)
        cut = 2 * bucket + (cut & 1)
    left_weight, right_weight = float(slot.left_units), float(sums.units - slot.left_units)
    has_missing = candidate.has_missing != 0
    missing_left = buckets.sends_missing_left(cut, has_missing, left_weight, right_weight)
    last_left = buckets.last_left_code(cut, candidate.low, candidate.shift)
    return Choice(slot.gain, candidate.column, last_left, missing_left)
