"""One column in one node: its bins, the gain of a cut, and the cut that is chosen."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import CATEGORICAL, EncodedTable, SplitParameters, Splits
from gpuforest._kernels.scalar.nodes import Node
from gpuforest._rules import binning, categories, draws, gains, thresholds
from gpuforest._rules.fixed_point import mean_target
from gpuforest._rules.primitives import element, maximum, minimum, to_float, to_int
from gpuforest._rules.registry import rule

_TWO_BUCKET_SHIFT = 16

_Layout = tuple[Array, Array, Array]
"""The `low`, `shift` and `n_buckets` of some `Bins`."""


class Bins(NamedTuple):
    """How a node buckets a column. The portable set fills it with arrays."""

    low: Array
    shift: Array
    n_buckets: Array
    pattern: Array
    """See `categories`. `low` and `shift` apply after it."""
    by_mean: Array
    """Whether the buckets, once filled, are put in order of their means."""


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
    """Two buckets that meet after some code."""
    start = last_left + 1 - (1 << _TWO_BUCKET_SHIFT)
    return start, low * 0 + _TWO_BUCKET_SHIFT, minimum(high - low, 1) + 1


@rule
def number_bins(
    table: EncodedTable, search: SplitParameters, key: Array, column: Array, low: Array, high: Array
) -> _Layout:
    """The bins of a column that has an order."""
    if not search.random_splits:
        return range_bins(low, high)
    least, zero = table.codebook.least, element(table.codebook.first, column) - 1
    key = draws.column_key(key, column)
    threshold = thresholds.random_threshold(key, least, zero + low, zero + high)
    found, _ = thresholds.halved(threshold, least, (zero + low, zero + high), 1)
    return two_bins(found - zero, low, high)


@rule
def category_shift(search: SplitParameters) -> int:
    """The shift for levels in random order: two buckets for a random cut, else sixteen.

    More would only offer more cuts that are good by chance.
    """
    return 7 if search.random_splits else 4


@rule
def may_order_categories(table: EncodedTable, search: SplitParameters) -> bool:
    return not search.random_splits and not table.responses.shape[0]


@rule
def bins_for(
    table: EncodedTable,
    search: SplitParameters,
    node: tuple[int, int],
    column: int,
    low: int,
    high: int,
) -> Bins:
    """The bins of a column that varies, in a node of some key and size."""
    low, high = to_int(low), to_int(high)
    if is_categorical(table, column):
        return category_bins(table, search, node, column, low, high)
    start, shift, n_buckets = number_bins(table, search, node[0], column, low, high)
    return Bins(start, shift, n_buckets, 0, False)


@rule
def is_categorical(table: EncodedTable, column: int) -> bool:
    return table.kinds.shape[0] > 0 and element(table.kinds, column) == CATEGORICAL


@rule
def category_bins(
    table: EncodedTable,
    search: SplitParameters,
    node: tuple[int, int],
    column: int,
    low: int,
    high: int,
) -> Bins:
    key, n_rows = node
    if may_order_categories(table, search) and categories.orders_by_mean(n_rows, low, high):
        return Bins(low, 0, high - low + 1, 0, True)
    shift = category_shift(search)
    pattern = categories.random_pattern(draws.column_key(key, column), low, high, shift)
    return Bins(1, shift, binning.N_BINS >> shift, pattern, False)


@rule
def code_for(pattern: int, code: int) -> int:
    return categories.recode(pattern, to_int(code)) if pattern else to_int(code)


@rule
def columns_needed(search: SplitParameters, n_rows: int) -> int:
    """All splits of two rows gain the same, so the first column that has one wins."""
    return 1 if n_rows == 2 else search.max_features


@rule
def add_class(
    criterion: int, tally: gains.Tally, left: Array, whole: Array, weights: tuple[Array, Array]
) -> gains.Tally:
    """`gains.add_class`, from a channel's integer sum on the left and in the whole node."""
    right = to_float(whole - left)
    return gains.add_class(criterion, tally, to_float(left), right, weights[0], weights[1])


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
    """Whether a cut keeps a direction and bounds, given the moment on its left and in all.

    With two classes, the moment is the weight of the second.
    """
    (direction, lower, upper), (left_moment, moment) = constraint, moments
    scale = node.origin, node.target_scale
    left = mean_target(maximum(weights[0], 1.0), left_moment, scale[0], scale[1])
    right = mean_target(maximum(weights[1], 1.0), moment - left_moment, scale[0], scale[1])
    return gains.keeps_order(direction, left, right, lower, upper)


@rule
def write_choice(criterion: int, node: Node, choice: Choice, out: Splits, index: int) -> None:
    out.column[index] = choice.column
    out.missing_left[index] = choice.missing_left
    out.gain[index] = gains.unscaled_gain(
        criterion, choice.gain, node.weight_scale, node.target_scale
    )
