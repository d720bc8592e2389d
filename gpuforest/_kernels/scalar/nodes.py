"""One node's rows: their fixed point, their sums, and moving them."""

import math
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import (
    MIXED,
    EncodedTable,
    Frontier,
    Samples,
    SplitParameters,
    Splits,
    Summaries,
)
from gpuforest._rules import fixed_point, gains
from gpuforest._rules.draws import hashed
from gpuforest._rules.packing import count_of, label_of
from gpuforest._rules.primitives import element, maximum, minimum, to_float, to_int, unsigned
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
    """What moments are measured from."""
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
    """A node as its search needs it. Poisson and several outputs have moments from zero."""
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
    samples: Samples, node: Node, poisson: bool, mean: float, first: int, stride: int
) -> int:
    spread = 0
    span = node.greatest_target - node.least_target
    sample = to_int(first)
    while sample < node.stop and span > 0.0 and samples.target.shape[0]:
        units, target = units_of(samples, node, sample), element(samples.target, sample)
        spread += fixed_point.spread_units(poisson, units, target, mean, span, node.target_scale)
        sample += stride
    return spread


@rule
def write_summary(
    samples: Samples, node: Node, sums: tuple[int, float, int, bool], out: Summaries, index: int
) -> None:
    units, mean, spread, poisson = sums
    span = node.greatest_target - node.least_target
    out.weight[index] = to_float(units) / node.weight_scale
    out.value[index] = mean if samples.target.shape[0] or span == 0.0 else MIXED
    out.impurity[index] = fixed_point.impurity(poisson, units, spread, span, node.target_scale)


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
    for side in range(2):
        child = unsigned(2 * rank + side)
        children.start[child] = frontier.start[parent] + side * left_size
        children.size[child] = frontier.size[parent] - left_size if side else left_size
        children.tree[child] = frontier.tree[parent]
        children.key[child] = hashed(frontier.key[parent], side)
