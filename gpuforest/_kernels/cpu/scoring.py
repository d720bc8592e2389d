"""The gain of every slot, in loops without branches that LLVM turns into vector code."""

from gpuforest._kernels.contract import Search
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.histogram import rows_channel
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._rules import gains
from gpuforest._rules.gains import ENTROPY, GINI, MISCLASSIFICATION, NO_GAIN, SQUARED_ERROR


@step
def best_slot(
    search: Search, n_rows: int, sums: Sums, least_weight: float, n_slots: int, work: Workspace
) -> int:
    """The first slot of greatest gain. Leaves the histogram zero again."""
    if search.criterion == SQUARED_ERROR:
        _score_means(sums, least_weight, n_slots, work)
    elif search.criterion == GINI and sums.n_channels == 2:
        _score_two_classes(sums, least_weight, n_slots, work)
    else:
        _score_classes(search.criterion, sums, least_weight, n_slots, work)
    if search.min_leaf_rows > 1:
        counts = rows_channel(work)
        for slot in range(n_slots):
            left = _take(work, counts + slot)
            if not gains.both_reach(left, n_rows - left, search.min_leaf_rows):
                work.gains[slot] = NO_GAIN

    # Gains order as their bits do, and an integer maximum may be taken in any order.
    best = work.gain_bits[0]
    for slot in range(n_slots):
        best = max(best, work.gain_bits[slot])
    first = n_slots
    for slot in range(n_slots):
        first = min(first, slot if work.gain_bits[slot] == best else n_slots)
    return first


@step
def _take(work: Workspace, cell: int) -> int:
    value = work.histogram[at(cell)]
    work.histogram[at(cell)] = 0
    return value


@step
def _sides(left: int, total: int) -> tuple[float, float]:
    return float(left), float(total - left)


@step
def _score_means(sums: Sums, least_weight: float, n_slots: int, work: Workspace) -> None:
    moments, total_moment = work.gains.shape[0], work.channel_totals[1]
    for slot in range(n_slots):
        units = _take(work, slot)
        left, right = _sides(_take(work, moments + slot), total_moment)
        left_weight, right_weight = _sides(units, sums.units)
        contrast = gains.contrast(left, right, left_weight, right_weight)
        gain = gains.contrast_gain(contrast, left_weight, right_weight)
        valid = gains.both_reach(left_weight, right_weight, least_weight)
        work.gains[slot] = gain if valid else NO_GAIN
        work.left_units[slot] = units


@step
def _score_two_classes(sums: Sums, least_weight: float, n_slots: int, work: Workspace) -> None:
    """`_score_classes` for the commonest case, in one pass."""
    second_channel = work.gains.shape[0]
    first_total, second_total = work.channel_totals[0], work.channel_totals[1]
    for slot in range(n_slots):
        first, second = _take(work, slot), _take(work, second_channel + slot)
        left_weight, right_weight = _sides(first + second, sums.units)
        left, right = _sides(first, first_total)
        contrast = gains.contrast(left, right, left_weight, right_weight)
        left, right = _sides(second, second_total)
        contrast += gains.contrast(left, right, left_weight, right_weight)
        gain = gains.contrast_gain(contrast, left_weight, right_weight)
        valid = gains.both_reach(left_weight, right_weight, least_weight)
        work.gains[slot] = gain if valid else NO_GAIN
        work.left_units[slot] = first + second


@step
def _score_classes(
    criterion: int, sums: Sums, least_weight: float, n_slots: int, work: Workspace
) -> None:
    total, most_left, most_right = work.tallies
    for slot in range(n_slots):
        work.left_units[slot] = 0
        total[slot], most_left[slot], most_right[slot] = gains.NO_CLASSES
    for channel in range(sums.n_channels):
        base = channel * work.gains.shape[0]
        for slot in range(n_slots):
            work.left_units[slot] += work.histogram[at(base + slot)]
    for channel in range(sums.n_channels):  # A constant criterion gives each its own loop.
        if criterion == GINI:
            _add_class(GINI, channel, sums, n_slots, work)
        elif criterion == ENTROPY:
            _add_class(ENTROPY, channel, sums, n_slots, work)
        else:
            _add_class(MISCLASSIFICATION, channel, sums, n_slots, work)
    for slot in range(n_slots):
        left_weight, right_weight = _sides(work.left_units[slot], sums.units)
        tally = total[slot], most_left[slot], most_right[slot]
        gain = gains.class_gain(criterion, tally, left_weight, right_weight)
        valid = gains.both_reach(left_weight, right_weight, least_weight)
        work.gains[slot] = gain if valid else NO_GAIN


@step
def _add_class(criterion: int, channel: int, sums: Sums, n_slots: int, work: Workspace) -> None:
    total, most_left, most_right = work.tallies
    base, class_total = channel * work.gains.shape[0], work.channel_totals[at(channel)]
    for slot in range(n_slots):
        left, right = _sides(_take(work, base + slot), class_total)
        left_weight, right_weight = _sides(work.left_units[slot], sums.units)
        tally = total[slot], most_left[slot], most_right[slot]
        tally = gains.add_class(criterion, tally, left, right, left_weight, right_weight)
        total[slot] = tally[0]
        if criterion == MISCLASSIFICATION:
            most_left[slot], most_right[slot] = tally[1], tally[2]
