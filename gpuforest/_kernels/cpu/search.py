"""A node's walk through its own order of the columns, on a dense table."""

from gpuforest._kernels import scalar
from gpuforest._kernels.contract import LEAF, Search, Table
from gpuforest._kernels.cpu import candidates, histogram
from gpuforest._kernels.cpu.candidates import Opened
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.vectors import filled, load, load_half, prefetch, store, width_of
from gpuforest._kernels.cpu.workspace import AHEAD, Workspace
from gpuforest._kernels.scalar import Choice, Node
from gpuforest._rules import buckets, draws, gains
from gpuforest._rules.primitives import larger, smaller, to_int


def best_split(table: Table, search: Search, opened: Opened, work: Workspace) -> Choice:
    """Also leaves the rows' codes in the chosen column in `work.units`."""
    size, group_size = opened.sums.n_rows, candidates.group_size(opened, work)
    order = draws.column_order(opened.key, table.n_shuffles, table.n_columns)
    max_features = scalar.columns_needed(search, size)
    best = Choice(gains.NO_GAIN, LEAF, 0, 0, False)
    position, n_varying = 0, 0
    while True:
        count = 0
        while position < table.n_columns and count < group_size:
            has_nothing = (best.column == LEAF) & (count == 0)
            if not (draws.wants_column(position, n_varying, max_features) | has_nothing):
                break
            column = draws.column_at(table.shuffles, table.n_columns, order, position)
            low, high, has_missing = _range_of(table, opened.demands.node, column, work)
            varies = buckets.varies(low, high, has_missing)
            candidate = work.candidates[at(count)]
            candidate.column, candidate.has_missing = column, has_missing
            candidate.low, candidate.high, candidate.n_values = low, high, size
            position, count, n_varying = position + 1, count + varies, n_varying + varies
        if count == 0:
            break
        candidates.lay_out(table, search, opened, count, work)
        histogram.fill(table, search, size, count, work)
        best = candidates.better_choice(table, search, opened, count, work, best)

    for offset in range(0 if best.column == LEAF else size):
        work.units[offset] = histogram.code_at(table, work, offset, best.column)
    for offset in range(size if best.pattern else 0):
        work.units[offset] = scalar.code_for(best.pattern, work.units[offset])
    return best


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
    is_narrow = 2 * table.row_width <= width_of(table.codes)  # A whole load would touch two lines.
    for offset in range(size):
        prefetch(table.codes, work.row_at[at(min(offset + AHEAD, size - 1))] + first_column)
        first = work.row_at[offset] + first_column
        codes = load_half(table.codes, first) if is_narrow else load(table.codes, first)
        least, greatest = smaller(least, codes), larger(greatest, codes)
        below_least_real = smaller(below_least_real, codes - 1)
    store(work.extremes, first_column, least)
    store(work.extremes, first_column + work.extremes.shape[1], below_least_real)
    store(work.extremes, first_column + 2 * work.extremes.shape[1], greatest)
