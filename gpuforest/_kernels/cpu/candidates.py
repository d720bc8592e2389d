"""A group of candidate columns, from their ranges to the best of their cuts."""

from typing import NamedTuple

from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu import histogram
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.quantising import Sums
from gpuforest._kernels.cpu.scoring import Demands, Slot, best_slot
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Bins, Choice
from gpuforest._rules import binning, categories


class Opened(NamedTuple):
    """A node that is being searched."""

    key: int
    sums: Sums
    demands: Demands


@step
def group_size(opened: Opened, work: Workspace) -> int:
    """Under monotonic bounds each column has its own demands, and so is scored alone."""
    return 1 if opened.demands.is_bounded else work.candidates.shape[0]


@step
def lay_out(
    table: EncodedTable, search: SplitParameters, opened: Opened, count: int, work: Workspace
) -> None:
    """Give each candidate its bins and its slots. Random cuts have been found by now."""
    n_slots, node = 0, (opened.key, opened.sums.n_rows)
    for index in range(count):
        candidate = work.candidates[index]
        low, high = candidate.low, candidate.high
        if growing.is_categorical(table, candidate.column):
            bins = growing.category_bins(table, search, node, candidate.column, low, high)
        elif search.random_splits:
            start, shift, n_bins = growing.two_bins(candidate.found - candidate.zero, low, high)
            bins = Bins(start, shift, n_bins, 0, False)
        else:
            start, shift, n_bins = growing.range_bins(low, high)
            bins = Bins(start, shift, n_bins, 0, False)
        candidate.low, candidate.shift = bins.low, bins.shift
        candidate.pattern, candidate.by_mean = bins.pattern, bins.by_mean
        candidate.is_ranked, candidate.first = False, n_slots
        if opened.sums.are_left:
            n_slots += 2 * bins.n_bins if candidate.has_missing else 1
        else:
            n_values = candidate.n_values
            is_ranked = (n_values <= MAX_RANKED_ROWS) & (2 * n_values < bins.n_bins)
            n_places = bins.n_bins - (bins.n_bins - n_values) * is_ranked
            candidate.is_ranked = is_ranked
            n_slots += (n_places << candidate.has_missing) + candidate.has_missing
        candidate.stop = n_slots


@step
def better_choice(
    table: EncodedTable,
    search: SplitParameters,
    opened: Opened,
    count: int,
    work: Workspace,
    best: Choice,
) -> Choice:
    """The better of `best` and the best cut in the group's filled histograms."""
    if table.kinds.shape[0]:
        for index in range(count):
            if work.candidates[index].by_mean:
                _order_by_mean(table, search, opened.sums, index, work)
    if not opened.sums.are_left:
        histogram.close_columns(search, opened.sums, count, work)
    direction = growing.direction_of(table, work.candidates[0].column)
    direction = direction if opened.demands.is_bounded else 0.0
    n_slots = work.candidates[at(count - 1)].stop
    slot = best_slot(table, search, opened.sums, (opened.demands, direction), n_slots, work)
    return _choice_at(slot, count, work) if slot.gain > best.gain else best


@step
def _order_by_mean(
    table: EncodedTable, search: SplitParameters, sums: Sums, index: int, work: Workspace
) -> None:
    """Sort a candidate's buckets, and leave each one's new place in its `ranks`."""
    candidate, tile, cells = work.candidates[index], index * MAX_RANKED_ROWS, work.histogram
    first, spacing = candidate.first, 1 + candidate.has_missing
    n_levels = (candidate.stop - first) >> candidate.has_missing
    leading = 0 if table.n_classes else 1
    for channel in range(sums.n_channels if table.n_classes else 0):
        if work.channel_total[channel] > work.channel_total[at(leading)]:
            leading = channel
    for level in range(n_levels):
        slot, weight = first + level * spacing, 0
        for channel in range(sums.n_channels if table.n_classes else 1):
            weight += cells[at(work.channel_at[channel] + slot)]
        response = cells[at(work.channel_at[at(leading)] + slot)]
        work.category_keys[level] = categories.ordering_key(response, weight)
    for level in range(n_levels):
        key, rank = work.category_keys[level], 0
        for other in range(n_levels):
            rank += categories.comes_before(work.category_keys[other], other, key, level)
        work.ranks[at(tile + level)] = rank
    for channel in range(sums.n_channels + (search.min_leaf_rows > 1)):
        base = (
            work.channel_at[channel] if channel < sums.n_channels else histogram.rows_channel(work)
        )
        for level in range(n_levels):
            work.level_sums[work.ranks[at(tile + level)]] = cells[
                at(base + first + level * spacing)
            ]
        for level in range(n_levels):
            cells[at(base + first + level * spacing)] = work.level_sums[level]


@step
def _choice_at(slot: Slot, count: int, work: Workspace) -> Choice:
    index = 0
    for other in range(count):
        index += work.candidates[other].stop <= slot.position
    candidate, tile = work.candidates[at(index)], index * MAX_RANKED_ROWS
    cut = (slot.position - candidate.first) << (1 - candidate.has_missing)
    if candidate.is_ranked:
        bucket = 0
        for value in range(tile, tile + candidate.n_values):
            bucket |= work.buckets[at(value)] * (work.ranks[at(value)] == cut >> 1)
        cut = 2 * bucket + (cut & 1)
    pattern = candidate.pattern
    last_left = binning.last_left_code(cut, candidate.low, candidate.shift)
    if candidate.by_mean:
        left_codes = 0
        for level in range((candidate.stop - candidate.first) >> candidate.has_missing):
            left_codes |= (work.ranks[at(tile + level)] <= cut >> 1) << (candidate.low + level)
        pattern, last_left = categories.subset_pattern(left_codes), 1
    has_missing = candidate.has_missing != 0
    missing_left = binning.sends_missing_left(cut, has_missing, slot.weights, pattern)
    return Choice(slot.gain, candidate.column, pattern, last_left, missing_left)
