"""Steps for one node or one row at a time, which the cpu and the cuda set both compile."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import MIXED, Frontier, Samples, Search, Splits, Summaries, Table
from gpuforest._model.forest import Answers, Routes
from gpuforest._rules import fixed_point, gains
from gpuforest._rules.draws import hashed
from gpuforest._rules.packing import count_of, label_of, row_of
from gpuforest._rules.primitives import element, larger, smaller, to_float, to_int
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import goes_right


class Node(NamedTuple):
    """A node's slice of the samples, and how its rows go into fixed point."""

    start: int
    stop: int
    least_target: float
    greatest_target: float
    weight_scale: float
    target_scale: float


class Choice(NamedTuple):
    """A node's best split so far, with its gain in the node's units."""

    gain: float
    column: int
    last_left: int
    missing_left: bool


@rule
def unsigned(index: int) -> int:
    """Mark an index that cannot be negative, which saves numba's test for that."""
    return np.uint64(index)  # type: ignore[return-value]


@rule
def weight_of(table: Table, entry: Array) -> Array:
    weight = to_float(count_of(entry))
    return weight * element(table.weights, row_of(entry)) if table.weights.shape[0] else weight


@rule
def target_of(table: Table, samples: Samples, sample: int) -> float:
    if table.n_classes:
        return to_float(label_of(element(samples.entry, sample)))
    return element(samples.target, sample)


@rule
def extremes(
    table: Table, samples: Samples, start: int, stop: int, stride: int
) -> tuple[float, float, float]:
    """The least target, the greatest target and the greatest weight of some samples."""
    least, greatest, heaviest = math.inf, -math.inf, 0.0
    sample = to_int(start)
    while sample < stop:
        target = target_of(table, samples, sample)
        least, greatest = smaller(least, target), larger(greatest, target)
        heaviest = larger(heaviest, weight_of(table, element(samples.entry, sample)))
        sample += stride
    return least, greatest, heaviest


@rule
def make_node(table: Table, start: int, stop: int, found: tuple[float, float, float]) -> Node:
    """A node, from its `extremes`."""
    least, greatest, heaviest = found
    weight_scale, target_scale = fixed_point.node_scales(
        stop - start, heaviest, greatest - least, table.weights.shape[0] > 0
    )
    return Node(to_int(start), to_int(stop), least, greatest, weight_scale, target_scale)


@rule
def may_split(node: Node, min_rows: int) -> bool:
    size = node.stop - node.start
    return gains.may_split(size, node.least_target, node.greatest_target, min_rows)


@rule
def columns_needed(search: Search, n_rows: int) -> int:
    """All splits of two rows gain the same, so the first column that has one wins."""
    return 1 if n_rows == 2 else search.max_features


@rule
def mean_gain(left_moment: Array, moment: int, weights: tuple[Array, Array]) -> Array:
    """The gain in regression, from integer moments and the weights of the two sides."""
    left, right = to_float(left_moment), to_float(moment - left_moment)
    contrast = gains.contrast(left, right, weights[0], weights[1])
    return gains.contrast_gain(contrast, weights[0], weights[1])


@rule
def add_class(
    criterion: int, tally: gains.Tally, left: Array, whole: int, weights: tuple[Array, Array]
) -> gains.Tally:
    """`gains.add_class`, from a class's integer weight on the left and in the whole node."""
    right = to_float(whole - left)
    return gains.add_class(criterion, tally, to_float(left), right, weights[0], weights[1])


@rule
def units_of(table: Table, node: Node, entry: int) -> int:
    return fixed_point.weight_units(weight_of(table, entry), node.weight_scale)


@rule
def moment_of(samples: Samples, node: Node, sample: int, units: int) -> int:
    target = element(samples.target, sample)
    return fixed_point.moment_units(units, target, node.least_target, node.target_scale)


@rule
def sum_units(
    table: Table, samples: Samples, node: Node, first: int, stride: int
) -> tuple[int, int]:
    """The weight and the moment of the node's samples from `first` on."""
    weight, moment = 0, 0
    sample = to_int(first)
    while sample < node.stop:
        units = units_of(table, node, element(samples.entry, sample))
        weight += units
        moment += 0 if table.n_classes else moment_of(samples, node, sample, units)
        sample += stride
    return weight, moment


@rule
def sum_spread(
    table: Table, samples: Samples, node: Node, mean: float, first: int, stride: int
) -> int:
    spread = 0
    target_range = node.greatest_target - node.least_target
    sample = to_int(first)
    while sample < node.stop and target_range > 0.0 and not table.n_classes:
        units, target = (
            units_of(table, node, element(samples.entry, sample)),
            element(samples.target, sample),
        )
        spread += fixed_point.spread_units(units, target, mean, target_range, node.target_scale)
        sample += stride
    return spread


@rule
def write_summary(
    table: Table, node: Node, sums: tuple[int, float, int], out: Summaries, index: int
) -> None:
    units, mean, spread = sums
    target_range = node.greatest_target - node.least_target
    out.weight[index] = to_float(units) / node.weight_scale
    out.value[index] = MIXED if table.n_classes and target_range > 0.0 else mean
    out.variance[index] = fixed_point.variance(units, spread, target_range, node.target_scale)


@rule
def write_choice(criterion: int, node: Node, choice: Choice, out: Splits, index: int) -> None:
    out.column[index] = choice.column
    out.missing_left[index] = choice.missing_left
    out.gain[index] = gains.unscaled_gain(
        criterion, choice.gain, node.weight_scale, node.target_scale
    )


@rule
def move_sample(samples: Samples, sample: int, moved: Samples, destination: int) -> None:
    source, target = unsigned(sample), unsigned(destination)
    moved.entry[target] = samples.entry[source]
    if samples.target.shape[0]:
        moved.target[target] = samples.target[source]


@rule
def open_children(
    level: tuple[Frontier, Splits], parent: int, rank: int, out: tuple[Frontier, Splits]
) -> None:
    """Write the split and the two children of the `rank`-th node that splits."""
    (frontier, splits), (children, kept) = level, out
    kept.column[rank], kept.gain[rank] = splits.column[parent], splits.gain[parent]
    kept.left_code[rank], kept.right_code[rank] = (
        splits.left_code[parent],
        splits.right_code[parent],
    )
    kept.missing_left[rank] = splits.missing_left[parent]
    kept.left_size[rank] = left_size = splits.left_size[parent]
    for side in range(2):
        child = unsigned(2 * rank + side)
        children.start[child] = frontier.start[parent] + side * left_size
        children.size[child] = frontier.size[parent] - left_size if side else left_size
        children.tree[child] = frontier.tree[parent]
        children.key[child] = hashed(frontier.key[parent], side)


@rule
def root_of(routes: Routes, tree: int) -> int:
    """A reference to the tree's root."""
    return 0 if element(routes.first_split, tree + 1) > element(routes.first_split, tree) else ~0


@rule
def next_reference(routes: Routes, split: int, values: Array, row_at: int, step: int) -> int:
    """Take a row one level down. Its value in column `c` is `values[row_at + c * step]`."""
    value = element(values, row_at + element(routes.column, split) * step)
    threshold = element(routes.threshold, split)
    missing_left = value != value and element(routes.missing_left, split)  # Seldom loaded.
    return to_int(element(routes.children, 2 * split + goes_right(value, threshold, missing_left)))


@rule
def add_answer(routes: Routes, answers: Answers, tree: int, leaf: int, total: Array) -> None:
    """Add what a leaf predicts to one row's `total`."""
    if answers.label.shape[0]:
        label = element(answers.label, element(routes.first_split, tree) + tree + leaf)
        if label >= 0:
            total[label] += 1.0
            return
        leaf = ~label
    values = answers.values[element(answers.first_value, tree) + leaf]
    for output in range(total.shape[0]):
        total[output] += values[output]
