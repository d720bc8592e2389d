"""Scoring split candidates, one to a lane, with sums from a histogram or from a lane mask.

Most GPUs run float64 at 1/32 or 1/64 of the rate of float32. So for Gini and squared error a gain
is first *estimated* in float32, and only a split that may be the best so far gets its exact gain.

With `L` and `R` the weights of the sides, and `l` and `r` their sums for one class or moment, the
estimate is `s**2 = sum((l * R - r * L) ** 2) / (L * R)`, which is the gain times the node's weight.
Each `l * R - r * L` is off by at most 6 roundings of `l * R + r * L`. Over `k` classes, whose sums
total at most `S`, `s` is then off by less than `(20 + 2 * k) * S / 2**24`. A split whose `s` is
more than twice that below another's has the lower exact gain, so the forest does not change.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.compiler import device_function, fast_divide
from gpuforest._kernels.cuda.intrinsics import Int, int32, steps, uint32
from gpuforest._kernels.cuda.level import Level, has_classes, has_only_counts, is_weighted
from gpuforest._kernels.cuda.subwarp import Subwarp
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules import fixed_point, gains
from gpuforest._rules.primitives import element, to_float, to_int

_ZERO, _RULED_OUT = float32(0), float32(-1)
# Sums of 64 bits are scaled by this, so that squares of their products neither overflow nor vanish.
_WIDE_SCALE = 2.0**-36
_LOWER_SCALE, _UPPER_SCALE = float32(_WIDE_SCALE), float32(_WIDE_SCALE * 2**32)
_MOST_MOMENT = float32(_WIDE_SCALE * 2**fixed_point.SUM_BITS)
_FOUR_ROUNDINGS = float32(2.0**-22)

Sums = tuple[Int, Int]
"""An integer sum to the left of a split, and over the whole node."""


class Constraints(NamedTuple):
    """A node, and the conditions that its split must meet."""

    member: Int
    """The node's index in the frontier."""
    node: Node
    least_weight: float
    """The least weight of a side, in the node's units. Zero where any weight will do."""
    n_sums: Int
    """The number of moments, or one less than that of the node's classes: the last is the rest."""


@device_function
def constraints_of(level: Level, index: Int, node: Node, n_classes: Int) -> Constraints:
    least = element(level.limits.min_leaf_weight, element(level.frontier.tree, index))
    if as_ordered(least):
        least = gains.least_side_weight(least, node.weight_scale)
    return Constraints(index, node, least, count_sums(level, n_classes))


@device_function
def count_sums(level: Level, n_classes: Int) -> Int:
    """The `n_sums` of a node that holds this many classes."""
    return int32(n_classes - 1 if has_classes(level) else level.table.responses.shape[1])


@device_function
def as_ordered(value: float) -> Int:
    """A float64's bits. They sort as gains do, `NO_GAIN` included, with no float64 arithmetic."""
    return np.float64(value).view(np.int64)


@device_function
def _approximate(value: Any, is_wide: bool) -> Any:
    """A sum in float32. A conversion from 64 bits would be as slow as float64."""
    if not is_wide:
        return float32(int32(value))
    return float32(int32(value >> 32)) * _UPPER_SCALE + float32(uint32(value)) * _LOWER_SCALE


def make_scorer(
    weights_of: Callable[[Level, Any], Sums],
    row_counts_of: Callable[[Level, Any], Sums],
    sums_of: Callable[[Level, Any, Any], Sums],
) -> Any:
    """Make the function that scores one kind of split, from those that give its sums.

    `sums_of` also takes the index of a class, among those that the node holds, or of a moment.
    """

    @device_function
    def is_allowed(
        level: Level, limits: Constraints, column: Int, split: Any, weights: Sums
    ) -> bool:
        if not 0 < weights[0] < weights[1]:
            return False
        if level.search.min_leaf_rows > 1:
            left, whole = row_counts_of(level, split)
            if not gains.both_reach(left, whole - left, level.search.min_leaf_rows):
                return False
        has_bounds = level.limits.bounds.shape[1] > 0
        if not has_bounds and not as_ordered(limits.least_weight):
            return True
        sides = to_float(weights[0]), to_float(weights[1] - weights[0])
        if not gains.both_reach(sides[0], sides[1], limits.least_weight):
            return False
        direction = growing.direction_of(level.table, column) if has_bounds else 0.0
        if not direction:
            return True
        bounds, (left, whole) = level.limits.bounds[limits.member], sums_of(level, split, 0)
        moments = (weights[0] - left, weights[1] - whole) if has_classes(level) else (left, whole)
        return growing.allows_means(limits.node, (direction, bounds[0], bounds[1]), moments, sides)

    @device_function
    def estimate(level: Level, n_sums: Any, split: Any, weights: Sums) -> Any:
        left_weight = _approximate(weights[0], is_weighted(level))
        right_weight = _approximate(weights[1] - weights[0], is_weighted(level))
        squares, total, is_wide = _ZERO, _ZERO, not has_only_counts(level)
        for index in steps(0, n_sums):
            left, whole = sums_of(level, split, index)
            left, right = _approximate(left, is_wide), _approximate(whole - left, is_wide)
            difference = left * right_weight - right * left_weight
            squares, total = squares + difference * difference, total + difference
        if has_classes(level):  # The differences add up to zero, which gives that of the last.
            squares += total * total
        return fast_divide(squares, left_weight * right_weight)

    @device_function
    def exact_gain(
        level: Level, n_sums: Any, split: Any, weights: Sums, sides: tuple[float, float]
    ) -> float:
        criterion, terms = level.search.criterion, gains.NO_CLASSES
        rest = to_int(weights[0]), to_int(weights[1])
        for index in steps(0, n_sums + has_classes(level)):
            left, whole = sums_of(level, split, index) if index < n_sums else rest
            terms = growing.add_class(criterion, terms, left, whole, sides)
            rest = rest[0] - left, rest[1] - whole
        return gains.class_gain(criterion, terms, sides[0], sides[1])

    @device_function
    def score(
        level: Level, group: Subwarp, limits: Constraints, offer: tuple[bool, Any, Any], floor: Any
    ) -> tuple[float, tuple[float, float], Any]:
        """Return a split's gain, the weights of its sides, and the new floor.

        The whole warp calls this together. `offer` is whether this lane has a split, its column,
        and the split. The gain is `NO_GAIN` if it is not allowed, or its estimate is below `floor`.
        """
        (has_candidate, column, split), criterion = offer, level.search.criterion
        weights = weights_of(level, split)
        wanted = has_candidate and is_allowed(level, limits, column, split, weights)
        if criterion == gains.GINI and not level.table.responses.shape[0]:
            own = estimate(level, limits.n_sums, split, weights) if wanted else _RULED_OUT
            if subwarp.any_in_warp(own >= floor):
                top = max(subwarp.group_max(group, own), _ZERO)
                floor = max(floor, _floor_below(level, top, limits.n_sums, weights[1]))
            wanted = own >= floor
        if not wanted:
            return gains.NO_GAIN, (0.0, 0.0), floor
        sides = to_float(weights[0]), to_float(weights[1] - weights[0])
        return exact_gain(level, limits.n_sums, split, weights, sides), sides, floor

    return score


@device_function
def _floor_below(level: Level, estimate: Any, n_sums: Any, weight: Any) -> Any:
    """The least estimate of any split that may gain as much as one with this estimate."""
    most = _approximate(weight, is_weighted(level)) if has_classes(level) else _MOST_MOMENT
    root = max(math.sqrt(estimate) - float32(int32(17 + n_sums)) * _FOUR_ROUNDINGS * most, _ZERO)
    return root * root
