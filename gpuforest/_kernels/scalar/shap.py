"""Path-dependent TreeSHAP (Lundberg et al., 2020) as one integral, computed depth first.

Let each column be known with probability `t`. A row then goes left at a split with some
probability, and the tree's expected value is a polynomial in the columns' probabilities. A column's
Shapley value is the integral over `t` of that polynomial's slope in the column (Owen, 1972). Each
split adds

    pull * sum over the points t of (rate * reach * (left value - right value))

to its column, where

    fraction  is the part of the split's training weight that went left,
    prior     is the product of the fractions taken above, at splits on the same column,
    agrees    is 1 if the row itself would take all of those branches, else 0,
    pull      is agrees * (1 if the row goes left else 0, minus the fraction),
    reach     is the probability of arriving at the split, and
    values    are the expected values from each child on.

One pass down gives the reaches, and one pass up the values. Both only multiply and average
probabilities. Nothing is divided out again, so no error grows with depth.

Several rows, the *lanes*, traverse the whole tree together: a CPU thread takes many, whose loops
become vector code, and a CUDA thread takes one. Each level of the path has a frame in the stack:

    agrees after going left | ... right | pull | reach, left value, right value | ... | ...
                                                 '----- at the first point -----'

The frame of level 0 stands for no split: every row agrees with it.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.scalar import shap_paths, traversal
from gpuforest._kernels.scalar.shap_paths import ALL_STEPS, PathStatistics, Points, output_bit
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.primitives import element, product, to_float, to_int, unsigned
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import goes_right

_PULL, _REACH, _VALUES, _PER_POINT = 2, 3, 4, 3


class ShapTrees(NamedTuple):
    routes: Routes
    leaf_values: LeafValues
    paths: PathStatistics
    points: Points
    output: int


class Lanes(NamedTuple):
    """The arrays are flat, and hold one line of lanes after another."""

    values: Array
    """float64 (columns, n_rows)"""
    n_rows: int
    first_row: int
    stack: Array
    """float64 (lines of all the frames, width)"""
    totals: Array
    """float64 (columns, width)"""
    width: int
    first: int
    size: int


class Visit(NamedTuple):
    """A split on the path."""

    split: int
    frame: int
    frame_size: int
    fraction: float
    prior: float
    tree: int
    base: int
    """The tree's number in the path statistics, and where its splits start there."""


class PlainExplainer:
    """The SHAP values of a range of trees, in plain Python. The compiled sets derive from it."""

    bytes_per_row: int
    """The working memory of `explain`."""
    best_rows = 64
    """How many rows to explain at once, if memory allows."""

    def __init__(self, kernels: Kernels, forest: Forest, trees: range, sources: Array) -> None:
        self._kernels, backend = kernels, kernels.backend
        self._sizes = np.diff(to_host(forest.routes.first_split)[trees.start : trees.stop + 1])
        dtypes = ("int32",) * 4 + ("int64",) + ("float64",) * 3
        fields = backend.empty_fields(int(self._sizes.sum()), dtypes)
        extent = backend.zeros((len(trees), 2), "int32")
        paths = PathStatistics._make([trees.start, extent, *fields, backend.put(sources)])
        self._measure(forest, trees, paths)
        points = shap_paths.points_for(backend, paths)
        self._trees = ShapTrees(forest.routes, forest.leaf_values, paths, points, 0)
        n_frames = int(backend.xp.max(paths.extent[:, 0])) + 1
        self._height = n_frames * (_REACH + _PER_POINT * points.point.shape[1])
        self.bytes_per_row = 8 * (self._height + 2 * len(sources) + 2)

    def _measure(self, forest: Forest, trees: range, paths: PathStatistics) -> None:
        model = forest.routes, forest.leaf_values, forest.statistics.weight
        for tree in trees:
            shap_paths.measure_paths(*model, tree, paths, (0, ALL_STEPS))

    def explain(self, values: Array, output: int, n_threads: int) -> Array:
        """One output's values, summed over the trees. Both arrays are float64 (columns, rows)."""
        trees, width = self._trees._replace(output=output), values.shape[1]
        stack, totals = np.empty(self._height * width), np.zeros(values.shape)
        lanes = Lanes(values.ravel(), width, 0, stack, totals.ravel(), width, 0, width)
        for tree in range(len(self._sizes)):
            explain_steps(trees, trees.paths.first_tree + tree, lanes, (0, 0), ALL_STEPS)
        return totals


Explainer = PlainExplainer


@rule
def explain_steps(
    trees: ShapTrees, tree: int, lanes: Lanes, at: tuple[int, int], n_steps: int
) -> tuple[int, int]:
    """Take up to `n_steps` from a split and a side, and return the split and the side reached.

    A tree starts at (0, 0), takes at most three steps for each split, and ends at a negative split.
    """
    routes, paths = trees.routes, trees.paths
    first = element(routes.first_split, tree)
    base = first - element(routes.first_split, paths.first_tree)
    own_tree = tree - paths.first_tree
    split, side = to_int(at[0]), to_int(at[1])  # A side of 2 means that both children are done.
    if element(routes.first_split, tree + 1) == first:
        split = -1
    n_points = element(trees.points.size, own_tree)
    frame_size = _REACH + _PER_POINT * n_points
    if split == 0 and side == 0:
        _fill(lanes, 0, 1.0)
        for point in range(n_points):
            _fill(lanes, frame_size + _REACH + _PER_POINT * point, 1.0)

    while split >= 0 and n_steps > 0:
        n_steps -= 1
        own = base + split
        frame = element(paths.level, own) * frame_size
        fraction, prior = element(paths.fraction, own), element(paths.prior, own)
        visit = Visit(first + split, frame, frame_size, fraction, prior, own_tree, base)
        if side == 0:
            earlier = element(paths.earlier, own)
            _take_sides(routes, visit, (earlier >> 1) * frame_size + (earlier & 1), lanes)
        if side == 2:
            edge = to_int(element(paths.entry, own)) if split else -2
            _go_up(trees, visit, edge & 1, lanes)
            split, side = edge >> 1, (edge & 1) + 1
            continue
        child = to_int(element(routes.children, 2 * visit.split + side))
        if _is_traversed(trees, visit, side):
            _go_down(trees.points, visit, side, lanes)
            split, side = child, 0
        else:
            value = _leaf_value(trees, tree, ~child) if child < 0 else 0.0
            _fill(lanes, frame + _VALUES + side, value)
            side += 1
    return split, side


@rule
def _is_traversed(trees: ShapTrees, visit: Visit, side: int) -> bool:
    """Whether a child's expected values must be computed. Most subtrees hold few of the classes."""
    child, bit = element(trees.routes.children, 2 * visit.split + side), output_bit(trees.output)
    return child >= 0 and (element(trees.paths.outputs, visit.base + child) & bit) != 0


@rule
def _leaf_value(trees: ShapTrees, tree: int, leaf: int) -> float:
    own = traversal.leaf_values_of(trees.routes, trees.leaf_values, tree)
    label = traversal.label_at(trees.leaf_values, own, leaf)
    if label >= 0:
        return to_float(label == trees.output)
    return trees.leaf_values.values[traversal.value_row(own, label), trees.output]


@rule
def _known_probability(point: float, prior: float) -> float:
    """The probability that the column is known, for a row that agrees and has come this far."""
    return point / (point + product(1.0 - point, prior))


@rule
def _line(lanes: Lanes, line: int) -> int:
    return unsigned(line * lanes.width + lanes.first)


@rule
def _fill(lanes: Lanes, line: int, value: float) -> None:
    at = _line(lanes, line)
    for lane in range(unsigned(lanes.size)):
        lanes.stack[at + lane] = value


@rule
def _take_sides(routes: Routes, visit: Visit, agrees_line: int, lanes: Lanes) -> None:
    """Send each row its own way, and work out its pull."""
    stack, split, agrees_at = lanes.stack, visit.split, _line(lanes, agrees_line)
    left_at, right_at = _line(lanes, visit.frame), _line(lanes, visit.frame + 1)
    if element(routes.column, split) >= 0:
        threshold = element(routes.threshold, split)
        missing_left = element(routes.missing_left, split)
        value_at = unsigned(element(routes.column, split) * lanes.n_rows + lanes.first_row)
        for lane in range(unsigned(lanes.size)):
            right = goes_right(lanes.values[value_at + lane], threshold, missing_left)
            stack[right_at + lane] = 1.0 if right else 0.0
    else:
        right_child = element(routes.children, 2 * split + 1)
        for lane in range(unsigned(lanes.size)):
            row = lanes.first_row + to_int(lane)
            child = traversal.next_reference(routes, split, lanes.values, row, lanes.n_rows)
            stack[right_at + lane] = 1.0 if child == right_child else 0.0
    pull_at = _line(lanes, visit.frame + _PULL)
    for lane in range(unsigned(lanes.size)):
        agrees = stack[agrees_at + lane]
        right = product(agrees, stack[right_at + lane])
        stack[left_at + lane], stack[right_at + lane] = agrees - right, right
        stack[pull_at + lane] = agrees - right - product(agrees, visit.fraction)


@rule
def _go_down(points: Points, visit: Visit, side: int, lanes: Lanes) -> None:
    """Work out the reach of a child."""
    stack, pull_at = lanes.stack, _line(lanes, visit.frame + _PULL)
    fraction, sign = (1.0 - visit.fraction, -1.0) if side else (visit.fraction, 1.0)
    for point in range(element(points.size, visit.tree)):
        known = sign * _known_probability(points.point[visit.tree, point], visit.prior)
        line = visit.frame + _REACH + _PER_POINT * point
        reach_at, below_at = _line(lanes, line), _line(lanes, line + visit.frame_size)
        for lane in range(unsigned(lanes.size)):
            probability = fraction + product(known, stack[pull_at + lane])
            stack[below_at + lane] = stack[reach_at + lane] * probability


@rule
def _go_up(trees: ShapTrees, visit: Visit, side: int, lanes: Lanes) -> None:
    """Credit the split's column, and pass its expected value to its parent."""
    stack, points, split = lanes.stack, trees.points, visit.split
    pull_at = _line(lanes, visit.frame + _PULL)
    total_at = _line(lanes, traversal.column_of(trees.routes, split))
    # A value that is the same at every point is kept only at the first.
    left_step = _PER_POINT * _is_traversed(trees, visit, 0)
    right_step = _PER_POINT * _is_traversed(trees, visit, 1)
    for point in range(element(points.size, visit.tree)):
        t = points.point[visit.tree, point]
        known = _known_probability(t, visit.prior)
        arrival = t + product(1.0 - t, visit.prior)  # `rate` is the slope of `known`.
        rate = points.weight[visit.tree, point] * visit.prior / (arrival * arrival)
        own = visit.frame + _PER_POINT * point
        reach_at = _line(lanes, own + _REACH)
        above_at = _line(lanes, own - visit.frame_size + _VALUES + side)
        left_at = _line(lanes, visit.frame + _VALUES + left_step * point)
        right_at = _line(lanes, visit.frame + _VALUES + 1 + right_step * point)
        for lane in range(unsigned(lanes.size)):
            pull, right = stack[pull_at + lane], stack[right_at + lane]
            difference, reach = stack[left_at + lane] - right, stack[reach_at + lane]
            lanes.totals[total_at + lane] += product(rate * pull, reach * difference)
            goes_left = visit.fraction + product(known, pull)
            stack[above_at + lane] = right + product(goes_left, difference)
