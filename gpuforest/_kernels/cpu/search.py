"""The split search over some candidate columns, whether the table is dense or sparse."""

from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu import histogram, random_splits
from gpuforest._kernels.cpu.compiler import at, inline
from gpuforest._kernels.cpu.node_sums import NodeSums
from gpuforest._kernels.cpu.scoring import BestCandidate, SearchedNode, best_candidate
from gpuforest._kernels.cpu.workspace import MAX_RANKED_ROWS, Workspace, rows_channel
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Bins, Choice
from gpuforest._rules import binning, categories


@inline
def columns_at_once(searched: SearchedNode, work: Workspace) -> int:
    """How many columns to score at once. Under monotonic constraints, each is scored alone."""
    return 1 if searched.constraints.is_bounded else work.candidates.shape[0]


@inline
def assign_bins(
    table: EncodedTable, searched: SearchedNode, count: int, longest: int, work: Workspace
) -> None:
    """Give each candidate its bins and its histogram range. `longest` is from `open_ranges`."""
    params, candidates = searched.params, work.candidates
    if longest > 1:
        random_splits.draw_thresholds(work.thresholds, searched.key, candidates, count, longest)
    hist_size, node = 0, (searched.key, searched.sums.n_rows, searched.tree)
    for index in range(count):
        candidate = work.candidates[index]
        low, high = candidate.low, candidate.high
        if growing.is_categorical(table, candidate.column):
            bins = growing.category_bins(table, params, node, candidate.column, low, high)
        elif params.random_splits:
            start, shift, n_bins = growing.two_bins(candidate.found - candidate.zero, low, high)
            bins = Bins(start, shift, n_bins, 0, False)
        else:
            start, shift, n_bins = growing.range_bins(low, high)
            bins = Bins(start, shift, n_bins, 0, False)
        candidate.low, candidate.shift = bins.low, bins.shift
        candidate.pattern, candidate.by_mean = bins.pattern, bins.by_mean
        candidate.is_ranked, candidate.first = False, hist_size
        if searched.sums.are_left:
            hist_size += 2 * bins.n_bins if candidate.has_missing else 1
        else:
            n_values = candidate.n_values
            is_ranked = (n_values <= MAX_RANKED_ROWS) & (2 * n_values < bins.n_bins)
            n_positions = bins.n_bins - (bins.n_bins - n_values) * is_ranked
            candidate.is_ranked = is_ranked
            hist_size += (n_positions << candidate.has_missing) + candidate.has_missing
        candidate.stop = hist_size


@inline
def improve_choice(
    table: EncodedTable, searched: SearchedNode, count: int, work: Workspace, best: Choice
) -> Choice:
    """Return the better of `best` and the best split in the candidates' histograms."""
    if table.kinds.shape[0]:
        for index in range(count):
            if work.candidates[index].by_mean:
                _order_by_mean(table, searched.params, searched.sums, index, work)
    if not searched.sums.are_left:
        histogram.close_columns(searched.params, searched.sums, count, work)
    direction = growing.direction_of(table, work.candidates[0].column)
    direction = direction if searched.constraints.is_bounded else 0.0
    hist_size = work.candidates[at(count - 1)].stop
    found = best_candidate(table, searched, direction, hist_size, work)
    return _choice_at(found, count, work) if found.gain > best.gain else best


@inline
def _order_by_mean(
    table: EncodedTable, params: SplitParameters, sums: NodeSums, index: int, work: Workspace
) -> None:
    """Sort a categorical candidate's bins by their means, and save their positions in `ranks`."""
    candidate, tile, entries = work.candidates[index], index * MAX_RANKED_ROWS, work.histogram
    first, spacing = candidate.first, 1 + candidate.has_missing
    n_categories = (candidate.stop - first) >> candidate.has_missing
    leading = 0 if table.n_classes else 1
    for channel in range(sums.n_channels if table.n_classes else 0):
        if work.channel_total[channel] > work.channel_total[at(leading)]:
            leading = channel
    for category in range(n_categories):
        hist_index, weight = first + category * spacing, 0
        for channel in range(sums.n_channels if table.n_classes else 1):
            weight += entries[at(work.channel_at[channel] + hist_index)]
        response = entries[at(work.channel_at[at(leading)] + hist_index)]
        work.category_keys[category] = categories.ordering_key(response, weight)
    for category in range(n_categories):
        key, rank = work.category_keys[category], 0
        for other in range(n_categories):
            rank += categories.comes_before(work.category_keys[other], other, key, category)
        work.ranks[at(tile + category)] = rank
    for channel in range(sums.n_channels + (params.min_leaf_rows > 1)):
        base = work.channel_at[channel] if channel < sums.n_channels else rows_channel(work)
        for category in range(n_categories):
            rank = work.ranks[at(tile + category)]
            work.category_sums[rank] = entries[at(base + first + category * spacing)]
        for category in range(n_categories):
            entries[at(base + first + category * spacing)] = work.category_sums[category]


@inline
def _choice_at(found: BestCandidate, count: int, work: Workspace) -> Choice:
    index = 0
    for other in range(count):
        index += work.candidates[other].stop <= found.position
    candidate, tile = work.candidates[at(index)], index * MAX_RANKED_ROWS
    split = (found.position - candidate.first) << (1 - candidate.has_missing)
    if candidate.is_ranked:
        bin_index = 0
        for value in range(tile, tile + candidate.n_values):
            bin_index |= work.bins[at(value)] * (work.ranks[at(value)] == split >> 1)
        split = 2 * bin_index + (split & 1)
    pattern = candidate.pattern
    last_left = binning.last_left_code(split, candidate.low, candidate.shift)
    if candidate.by_mean:
        left_bins = 0
        for category in range((candidate.stop - candidate.first) >> candidate.has_missing):
            is_left = work.ranks[at(tile + category)] <= split >> 1
            left_bins |= is_left << category
        # The gathered codes have already been merged, where they had to be.
        pattern = categories.subset_pattern(0, candidate.low, left_bins)
        last_left = categories.SUBSET_CODE
    has_missing = candidate.has_missing != 0
    missing_left = binning.sends_missing_left(split, has_missing, found.weights, pattern)
    return Choice(found.gain, candidate.column, pattern, last_left, missing_left)
