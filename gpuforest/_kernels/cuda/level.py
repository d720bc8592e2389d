"""What every kernel that splits nodes is given, and the variants in which it is compiled."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import (
    EncodedTable,
    Frontier,
    NodeConstraints,
    Samples,
    SplitParameters,
    Splits,
    variant_name,
)
from gpuforest._kernels.cuda.compiler import device_function
from gpuforest._kernels.cuda.intrinsics import (
    Int,
    cast_like,
    int32,
    is_instance,
    uint32,
    with_shape,
)
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules import draws, gains
from gpuforest._rules.packing import count_of, row_of
from gpuforest._rules.primitives import element

Rows = tuple[Int, Int]
"""The start and the stop of a slice of the samples."""


class PlainClasses(NamedTuple):
    """One column of classes, split by Gini on numeric columns, with no weights or constraints."""

    zero_weight: Int = int32(0)


class PlainRegression(NamedTuple):
    """The same for one numeric target and squared error."""

    zero_weight: Int = int32(0)


class General(NamedTuple):
    """Everything else. Its sums of weights take 64 bits."""

    zero_weight: Int = np.int64(0)


Variant = PlainClasses | PlainRegression | General
"""Each has its own compiled kernels, so the plain ones spend no code or registers on the rest.

Each variant costs its users some seconds of compiling.
"""

_VARIANTS: dict[str, Variant] = {
    "classes": PlainClasses(),
    "regression": PlainRegression(),
    "general": General(),
}


def variant_for(table: EncodedTable, search: SplitParameters, weighted: bool) -> Variant:
    has_more = weighted or table.kinds.shape[0] > 0 or table.responses.shape[0] > 0
    return _VARIANTS[variant_name(search, table.n_classes > 0, has_more)]


class Gathered(NamedTuple):
    """Scratch arrays in the order of the samples, so that a level gathers each code only once."""

    codes: Array
    """uint16 (buffers, samples). `buffer_of` gives the buffer for a position in a node's order."""
    upper_halves: Array
    """The same for the upper 16 bits, where codes have 32. Else it has no rows."""
    moments: Array
    """int64 (samples), for a single numeric target. Else it is empty."""


class Level(NamedTuple):
    variant: Variant
    table: EncodedTable
    """Its codes are viewed as flat int32 words, so that one kernel serves every width."""
    code_bits: int
    search: SplitParameters
    samples: Samples
    moved: Samples
    """Every node of the frontier writes its slice here, whether or not it splits."""
    gathered: Gathered
    frontier: Frontier
    limits: NodeConstraints
    out: Splits


@device_function
def has_classes(level: Level) -> bool:
    """Whether the target is a single column of classes."""
    if is_instance(level.variant, General):
        return level.table.n_classes > 0
    return is_instance(level.variant, PlainClasses)


@device_function
def specialise(level: Level) -> Level:
    """The same level, with compile-time constants for all that its variant fixes."""
    if is_instance(level.variant, General):
        return level
    table, search, samples, gathered = level.table, level.search, level.samples, level.gathered
    n_targets = 0 if has_classes(level) else samples.target.shape[0] | 1  # Visibly not zero.
    return Level(
        level.variant,
        EncodedTable(
            table.codes,
            table.codebook,
            with_shape(table.kinds, (0,)),
            table.shuffles,
            with_shape(table.responses, (0, 1)),
            table.n_shuffles,
            table.n_rows,
            table.n_columns,
            table.row_width,
            table.n_classes if has_classes(level) else 0,
            with_shape(table.order_start, (0, 0)),
            table.category_rank,
        ),
        level.code_bits,
        SplitParameters(
            gains.GINI, search.max_features, search.min_split_rows, search.min_leaf_rows, False
        ),
        Samples(
            samples.entry,
            with_shape(samples.target, (n_targets,)),
            with_shape(samples.weight, (0,)),
        ),
        level.moved,
        Gathered(gathered.codes, with_shape(gathered.upper_halves, (0, 0)), gathered.moments),
        level.frontier,
        NodeConstraints(level.limits.min_leaf_weight, with_shape(level.limits.bounds, (0, 0))),
        level.out,
    )


@device_function
def is_weighted(level: Level) -> bool:
    return level.samples.weight.shape[0] > 0


@device_function
def has_only_counts(level: Level) -> bool:
    """Whether every sum is of bootstrap counts, which need no fixed point."""
    return has_classes(level) and not is_weighted(level)


@device_function
def has_one_target(level: Level) -> bool:
    return not has_classes(level) and not level.table.responses.shape[0]


@device_function
def rows_of(level: Level, index: Int) -> Rows:
    start = element(level.frontier.start, index)
    return start, int32(start + element(level.frontier.size, index))


@device_function
def open_node(level: Level, rows: Rows, extremes: tuple[float, float, float]) -> Node:
    """The node, with each scale that is always 1 as a constant."""
    node = growing.search_node(level.table, level.search, level.samples, rows, extremes)
    return Node(
        node.start,
        node.stop,
        node.least_target,
        node.greatest_target,
        node.origin,
        node.weight_scale if is_weighted(level) else 1.0,
        1.0 if has_classes(level) else node.target_scale,
    )


@device_function
def weight_at(level: Level, node: Node, sample: Int, entry: int) -> Int:
    """A sample's weight in the node's units."""
    units = growing.units_of(level.samples, node, sample) if is_weighted(level) else count_of(entry)
    return cast_like(level.variant.zero_weight, units)


@device_function
def column_at(level: Level, key: int, position: Int) -> Int:
    """The column at a position in the order of the node that has this key."""
    table = level.table
    order = draws.column_order(key, int32(table.n_shuffles), int32(table.n_columns))
    return int32(draws.column_at(table.shuffles, int32(table.n_columns), order, position))


@device_function
def order_start(level: Level, index: Int, column: Int) -> int:
    return growing.order_start(level.table, element(level.frontier.tree, index), column)


@device_function
def code_at(level: Level, entry: int, column: Int, start: int) -> Int:
    """Gather a code from the table, or its rank if `start` is that of an order."""
    row_words, bit = uint32(level.table.row_width * level.code_bits >> 5), column * level.code_bits
    word = element(level.table.codes, uint32(row_of(entry)) * row_words + uint32(bit >> 5))
    code = int32(int32(word >> (bit & 31)) & int32((1 << level.code_bits) - 1))
    return code if start < 0 else element(level.table.category_rank, start + code)
