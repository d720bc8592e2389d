"""The steps of growing one node: its fixed point and sums, a column's bins, and its split."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import (
    CATEGORICAL,
    MIXED,
    CategorySums,
    EncodedTable,
    Frontier,
    Samples,
    SplitParameters,
    Splits,
    Summaries,
)
from gpuforest._rules import binning, categories, draws, fixed_point, gains, routing
from gpuforest._rules.packing import count_of, label_of, row_of
from gpuforest._rules.primitives import (
    add_at,
    element,
    maximum,
    minimum,
    to_float,
    to_int,
    unsigned,
)
from gpuforest._rules.registry import rule

Extremes = tuple[Array, Array, Array]
"""The least target, the greatest target and the greatest weight of some samples."""


class Node(NamedTuple):
    """A node's slice of the samples, and how its rows go into fixed point.

    The portable set fills it with arrays, for many nodes at once.
    """

    start: Array
    stop: Array
    least_target: Array
    greatest_target: Array
    origin: Array
    """The target from which moments are measured."""
    weight_scale: Array
    target_scale: Array


@rule
def weight_of(samples: Samples, sample: Array) -> Array:
    if samples.weight.shape[0]:
        return element(samples.weight, sample)
    return to_float(count_of(element(samples.entry, sample)))


@rule
def target_of(samples: Samples, sample: Array) -> Array:
    if samples.target.shape[0]:
        return element(samples.target, sample)
    return to_float(label_of(element(samples.entry, sample)))


@rule
def extremes(samples: Samples, start: int, stop: int, stride: int) -> Extremes:
    least, greatest, heaviest = math.inf, -math.inf, 0.0
    sample = to_int(start)
    while sample < stop:
        target = target_of(samples, sample)
        least, greatest = minimum(least, target), maximum(greatest, target)
        heaviest = maximum(heaviest, weight_of(samples, sample))
        sample += stride
    return least, greatest, heaviest


@rule
def _node(samples: Samples, rows: tuple[Array, Array], found: Extremes, span: Array) -> Node:
    (start, stop), (least, greatest, heaviest), (origin, top) = rows, found, span
    weighted = samples.weight.shape[0] > 0
    scales = fixed_point.node_scales(stop - start, heaviest, top - origin, weighted)
    target_scale = scales[1] if samples.target.shape[0] else to_float(top == top)  # Classes: 1.
    return Node(to_int(start), to_int(stop), least, greatest, origin, scales[0], target_scale)


@rule
def make_node(samples: Samples, rows: tuple[Array, Array], found: Extremes) -> Node:
    """A node whose moments start at its least target."""
    return _node(samples, rows, found, (found[0], found[1]))


@rule
def search_node(
    table: EncodedTable,
    search: SplitParameters,
    samples: Samples,
    rows: tuple[Array, Array],
    found: Extremes,
) -> Node:
    """A node for the split search. With Poisson or several outputs, moments start at zero."""
    origin, top = found[0], found[1]
    if table.responses.shape[0]:
        origin, top = abs(origin - origin), to_float(top == top)
    elif search.criterion == gains.POISSON:
        origin = abs(origin - origin)
    return _node(samples, rows, found, (origin, top))


@rule
def may_split(node: Node, min_rows: int) -> Array:
    size = node.stop - node.start
    return gains.may_split(size, node.least_target, node.greatest_target, min_rows)


@rule
def units_of(samples: Samples, node: Node, sample: Array) -> Array:
    return fixed_point.weight_units(weight_of(samples, sample), node.weight_scale)


@rule
def moment_of(samples: Samples, node: Node, sample: Array, units: Array) -> Array:
    target = element(samples.target, sample)
    return fixed_point.moment_units(units, target, node.origin, node.target_scale)


@rule
def response_of(table: EncodedTable, node: Node, target: float, response: int, units: int) -> int:
    """A row's moment in one column of `table.responses`, or in its only target."""
    if table.responses.shape[0]:
        target = table.responses[unsigned(to_int(target)), unsigned(response)]
    return fixed_point.moment_units(units, target, node.origin, node.target_scale)


@rule
def sum_units(samples: Samples, node: Node, first: int, stride: int) -> tuple[int, int]:
    """The weight and the moment of the node's samples from `first` on."""
    weight, moment = 0, 0
    sample = to_int(first)
    while sample < node.stop:
        units = units_of(samples, node, sample)
        weight += units
        moment += moment_of(samples, node, sample, units) if samples.target.shape[0] else 0
        sample += stride
    return weight, moment


@rule
def sum_spread(
    samples: Samples, node: Node, criterion: int, mean: float, first: int, stride: int
) -> int:
    spread = 0
    span = node.greatest_target - node.least_target
    sample = to_int(first)
    while sample < node.stop and span > 0.0 and samples.target.shape[0]:
        units, target = units_of(samples, node, sample), element(samples.target, sample)
        spread += fixed_point.spread_units(criterion, units, target, mean, span, node.target_scale)
        sample += stride
    return spread


@rule
def write_summary(
    samples: Samples, node: Node, sums: tuple[int, float, int, int], out: Summaries, index: int
) -> None:
    units, mean, spread, criterion = sums
    span = node.greatest_target - node.least_target
    out.weight[index] = to_float(units) / node.weight_scale
    out.value[index] = mean if samples.target.shape[0] or span == 0.0 else MIXED
    out.impurity[index] = fixed_point.impurity(criterion, units, spread, span, node.target_scale)


@rule
def move_sample(samples: Samples, sample: int, moved: Samples, destination: int) -> None:
    source, target = unsigned(sample), unsigned(destination)
    moved.entry[target] = samples.entry[source]
    if samples.target.shape[0]:
        moved.target[target] = samples.target[source]
    if samples.weight.shape[0]:
        moved.weight[target] = samples.weight[source]


@rule
def open_children(
    level: tuple[Frontier, Splits], parent: int, rank: int, out: tuple[Frontier, Splits]
) -> None:
    """Write the split and the two children of the `rank`-th node that splits."""
    (frontier, splits), (children, kept) = level, out
    kept.column[rank], kept.gain[rank] = splits.column[parent], splits.gain[parent]
    kept.left_code[rank] = splits.left_code[parent]
    kept.right_code[rank] = splits.right_code[parent]
    kept.missing_left[rank] = splits.missing_left[parent]
    kept.left_size[rank] = left_size = splits.left_size[parent]
    write_children(frontier, parent, left_size, children, 2 * rank)


@rule
def write_children(nodes: Frontier, parent: int, left_size: int, out: Frontier, to: int) -> None:
    for side in range(2):
        child = unsigned(to + side)
        out.start[child] = nodes.start[parent] + side * left_size
        out.size[child] = nodes.size[parent] - left_size if side else left_size
        out.tree[child] = nodes.tree[parent]
        out.key[child] = draws.hashed(nodes.key[parent], side)


_TWO_BIN_SHIFT = 30

_Layout = tuple[Array, Array, Array]
"""The `low`, `shift` and `n_bins` of some `Bins`."""


class Bins(NamedTuple):
    """How a node bins a column. The portable set fills it with arrays."""

    low: Array
    shift: Array
    n_bins: Array
    pattern: Array
    """See `categories`. `low` and `shift` apply after it."""
    by_mean: Array
    """Whether the bins, once filled, are put in order of their means."""


class Choice(NamedTuple):
    """A node's best split so far, with its gain in the node's units."""

    gain: Array
    column: Array
    pattern: Array
    last_left: Array
    missing_left: Array


@rule
def range_bins(low: Array, high: Array) -> _Layout:
    shift = binning.bin_shift(low, high)
    return low, shift, binning.bin_of(high, low, shift) + 1


@rule
def two_bins(last_left: Array, low: Array, high: Array) -> _Layout:
    """Two bins, of which the first ends with code `last_left`."""
    start = last_left + 1 - (1 << _TWO_BIN_SHIFT)
    return start, low * 0 + _TWO_BIN_SHIFT, minimum(high - low, 1) + 1


@rule
def number_bins(
    table: EncodedTable, search: SplitParameters, key: Array, column: Array, low: Array, high: Array
) -> _Layout:
    """The bins of a column that has an order."""
    if not search.random_splits:
        return range_bins(low, high)
    least, zero = table.codebook.least, element(table.codebook.first, column) - 1
    key = draws.column_key(key, column)
    threshold = routing.random_threshold(key, least, zero + low, zero + high)
    last_left, _ = routing.narrow_range(threshold, least, (zero + low, zero + high), 1)
    return two_bins(last_left - zero, low, high)


@rule
def category_shift(search: SplitParameters) -> int:
    """The shift for categories in random order: two bins for a random split, else sixteen.

    More bins would only offer more split candidates that are good by chance.
    """
    return 7 if search.random_splits else 4


@rule
def may_order_categories(table: EncodedTable, search: SplitParameters) -> bool:
    return not search.random_splits and not table.responses.shape[0]


@rule
def bins_for(
    table: EncodedTable,
    search: SplitParameters,
    node: tuple[int, int, int],
    column: int,
    low: int,
    high: int,
) -> Bins:
    """The bins of a column that varies, given the node's key, size and tree."""
    low, high = to_int(low), to_int(high)
    if is_categorical(table, column):
        return category_bins(table, search, node, column, low, high)
    start, shift, n_bins = number_bins(table, search, node[0], column, low, high)
    return Bins(start, shift, n_bins, 0, False)


@rule
def is_categorical(table: EncodedTable, column: int) -> bool:
    return table.kinds.shape[0] > 0 and element(table.kinds, column) == CATEGORICAL


@rule
def category_bins(
    table: EncodedTable,
    search: SplitParameters,
    node: tuple[int, int, int],
    column: int,
    low: int,
    high: int,
) -> Bins:
    key, is_ranked = draws.column_key(node[0], column), order_start(table, node[2], column) >= 0
    by_mean = categories.orders_by_mean(key, node[1], high - low + 1, is_ranked)
    if may_order_categories(table, search) and by_mean:
        if high - low < categories.MAX_ORDERED_CATEGORIES:
            return Bins(low, 0, high - low + 1, 0, True)
        pattern = categories.merging_pattern(low, high)
        return Bins(1, 0, categories.merged_bin(pattern, high) + 1, pattern, True)
    if is_ranked:
        start, shift, n_bins = rank_bins(search, key, low, high)
        return Bins(start, shift, n_bins, 0, False)
    shift = category_shift(search)
    pattern = categories.random_pattern(key, low, high, shift)
    return Bins(1, shift, binning.N_BINS >> shift, pattern, False)


@rule
def rank_bins(search: SplitParameters, key: Array, low: Array, high: Array) -> _Layout:
    """The bins of categories in their tree's order. `key` is the column's."""
    if not search.random_splits:
        return range_bins(low, high)
    return two_bins(low + to_int(draws.uniform(key) * to_float(high - low)), low, high)


@rule
def order_start(table: EncodedTable, tree: int, column: int) -> int:
    if table.order_start.shape[0]:
        return table.order_start[unsigned(tree), unsigned(column)]
    return -1


@rule
def terms_of(samples: Samples, sample: Array, scales: tuple[Array, Array, Array]) -> Array:
    """A sample's `category_terms`, given its tree's scales. See `CategorySums`."""
    score = (element(samples.target, sample) - scales[0]) * scales[1]
    return categories.category_terms(weight_of(samples, sample) * scales[2], score)


@rule
def add_terms(codes: Array, samples: Samples, tree: int, sample: int, sums: CategorySums) -> None:
    code = codes[unsigned(row_of(element(samples.entry, sample))), unsigned(sums.column)]
    tree, scales, out = unsigned(tree), sums.scales[unsigned(tree)], sums.out
    terms = terms_of(samples, sample, (scales[0], scales[1], scales[2]))
    add_at(out[0, tree], code, terms[0])
    add_at(out[1, tree], code, terms[1])
    add_at(out[2, tree], code, terms[2])
    add_at(out[3, tree], code, terms[3])


@rule
def code_for(pattern: int, code: int) -> int:
    return categories.recode(pattern, to_int(code)) if pattern else to_int(code)


@rule
def columns_needed(search: SplitParameters, n_rows: int) -> int:
    """All splits of two rows gain the same, so the first column that has one wins."""
    return 1 if n_rows == 2 else search.max_features


@rule
def add_class(
    criterion: int, terms: gains.GainTerms, left: Array, whole: Array, weights: tuple[Array, Array]
) -> gains.GainTerms:
    """`gains.add_class`, from a class's integer sum on the left and in the whole node."""
    right = to_float(whole - left)
    return gains.add_class(criterion, terms, to_float(left), right, weights[0], weights[1])


@rule
def direction_of(table: EncodedTable, column: int) -> float:
    """A column's monotonic direction, or zero."""
    kind = element(table.kinds, column) if table.kinds.shape[0] else 0
    return 0.0 if kind == CATEGORICAL else to_float(kind)


@rule
def allows_means(
    node: Node,
    constraint: tuple[Array, Array, Array],
    moments: tuple[Array, Array],
    weights: tuple[Array, Array],
) -> Array:
    """Whether a split satisfies a monotonic constraint, given the left and the total moment.

    With two classes, the moment is the weight of the second.
    """
    (direction, lower, upper), (left_moment, moment) = constraint, moments
    origin, scale = node.origin, node.target_scale
    left = fixed_point.mean_target(maximum(weights[0], 1.0), left_moment, origin, scale)
    right = fixed_point.mean_target(maximum(weights[1], 1.0), moment - left_moment, origin, scale)
    return gains.keeps_order(direction, left, right, lower, upper)


@rule
def write_choice(criterion: int, node: Node, choice: Choice, out: Splits, index: int) -> None:
    out.column[index] = choice.column
    out.missing_left[index] = choice.missing_left
    out.gain[index] = gains.unscaled_gain(
        criterion, choice.gain, node.weight_scale, node.target_scale
    )
