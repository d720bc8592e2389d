"""A node's walk through its own order of the columns."""

from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Samples, Search, Table
from gpuforest._kernels.cpu import histogram
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.nodes import Sums, quantise
from gpuforest._kernels.cpu.scoring import best_slot
from gpuforest._kernels.cpu.vectors import VECTOR_BYTES, measure_columns
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, TILE_ROWS, Workspace
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets, draws, gains
from gpuforest._rules.primitives import to_int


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
    if not scalar.may_split(node, search.min_split_rows):
        return best
    size = node.stop - node.start
    sums = quantise(table, samples, node, work)
    least_weight = gains.least_side_weight(min_leaf_weight, node.weight_scale)
    order = draws.column_order(key, table.n_shuffles, table.n_columns)
    # All splits of two rows gain the same, so the first one wins.
    max_features = 1 if size == 2 else search.max_features

    position, n_varying = 0, 0
    while True:
        n_candidates = 0
        while position < table.n_columns and n_candidates < work.candidates.shape[0]:
            has_nothing = best.column == LEAF and n_candidates == 0
            if not (draws.wants_column(position, n_varying, max_features) or has_nothing):
                break
            column = draws.column_at(table.shuffles, table.n_columns, order, position)
            low, high, has_missing = _range_of(table, samples, node, column, work)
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
        histogram.fill(table, search, samples, node, n_candidates, work)
        histogram.accumulate(search, node, sums, n_candidates, work)
        slot = best_slot(search, size, sums, least_weight, n_slots, work)
        if work.gains[at(slot)] > best.gain:
            best = _choice_at(slot, size, sums, n_candidates, work)


@step
def _range_of(
    table: Table, samples: Samples, node: Node, column: int, work: Workspace
) -> tuple[int, int, bool]:
    """A column's least and greatest code in the node, and whether any value is missing.

    A whole vector of neighbouring columns costs no more to measure than one.
    """
    width = VECTOR_BYTES // table.codes.itemsize
    vector = at(column) // at(width)
    if work.measured_for[vector] != node.start:
        work.measured_for[vector] = node.start
        stride, first = table.codes.shape[1], column & -width
        measure_columns(
            table.codes, stride, samples.row, node.start, node.stop, first, work.extremes
        )
    least, below_least_real, greatest = work.extremes
    low, high = to_int(below_least_real[at(column)]) + 1, to_int(greatest[at(column)])
    return low, high, least[at(column)] == buckets.MISSING


@step
def _lay_out(size: int, n_candidates: int, work: Workspace) -> int:
    """Give each candidate its slots, and return the number in use."""
    n_slots = 0
    for index in range(n_candidates):
        candidate = work.candidates[index]
        candidate.shift = buckets.bucket_shift(candidate.low, candidate.high)
        n_places = buckets.bucket_of(candidate.high, candidate.low, candidate.shift) + 1
        candidate.is_ranked = (size <= MAX_RANKED_ROWS) & (size < n_places)
        n_places = size if candidate.is_ranked else n_places
        candidate.first = n_slots
        n_slots += (n_places << candidate.has_missing) + candidate.has_missing
        candidate.stop = n_slots
    return n_slots


@step
def _choice_at(slot: int, size: int, sums: Sums, n_candidates: int, work: Workspace) -> Choice:
    index = 0
    for other in range(n_candidates):
        index += work.candidates[other].stop <= slot
    candidate, tile = work.candidates[at(index)], index * TILE_ROWS
    has_missing = candidate.has_missing != 0
    cut = (slot - candidate.first) << (1 - candidate.has_missing)
    if candidate.is_ranked:
        bucket = 0
        for offset in range(size):
            has_rank = work.ranks[at(tile + offset)] == cut >> 1
            bucket |= work.buckets[at(tile + offset)] if has_rank else 0
        cut = 2 * bucket + (cut & 1)
    left_units = work.left_units[at(slot)]
    missing_left = buckets.sends_missing_left(
        cut, has_missing, float(left_units), float(sums.units - left_units)
    )
    last_left = buckets.last_left_code(cut, candidate.low, candidate.shift)
    return Choice(work.gains[at(slot)], candidate.column, last_left, missing_left)
