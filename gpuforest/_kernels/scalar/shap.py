"""TreeSHAP for one tree and one output, depth first. See `_kernels/shapley.py` for the terms.

Some rows, the *lanes*, go through the whole tree together: a CPU thread takes many, whose loops
become vector code, and a CUDA thread takes one. Each level of the path has a frame in the stack:

    agrees after going left | ... right | pull | reach, left answer, right answer | ... | ...
                                                 '------ at the first point -----'

The frame of level 0 stands for no split: every row agrees with it.
"""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.scalar.shap_survey import Points, Survey, column_of, output_bit
from gpuforest._kernels.scalar.traversal import next_reference
from gpuforest._kernels.shapley import known_chance, left_chance, rate_of
from gpuforest._model.forest import LeafValues, Routes
from gpuforest._rules.primitives import element, product, to_float, to_int, unsigned
from gpuforest._rules.registry import rule
from gpuforest._rules.routing import goes_right

_PULL, _REACH, _ANSWERS, _PER_POINT = 2, 3, 4, 3


class Trees(NamedTuple):
    routes: Routes
    leaf_values: LeafValues
    survey: Survey
    points: Points
    output: int


class Lanes(NamedTuple):
    """The arrays are flat, and hold one line of lanes after another."""

    values: Array
    """float64 (columns, n_rows)"""
    n_rows: int
    first_row: int
    stack: Array
    """float64 (`stack_height`, width)"""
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
    share: float
    prior: float
    tree: int
    base: int
    """The tree's number in the survey, and where its splits start there."""


def stack_height(depth: int, n_points: int) -> int:
    return (depth + 1) * (_REACH + _PER_POINT * n_points)


@rule
def explain_tree(trees: Trees, tree: int, lanes: Lanes) -> None:
    """Add the tree's SHAP values to the lanes' totals."""
    explain_steps(trees, tree, lanes, (0, 0), 2**62)


@rule
def explain_steps(
    trees: Trees, tree: int, lanes: Lanes, at: tuple[int, int], n_steps: int
) -> tuple[int, int]:
    """Take up to `n_steps` from a split and a side, and return the split and the side reached.

    A tree starts at (0, 0), takes at most three steps for each split, and ends at a negative split.
    """
    routes, survey = trees.routes, trees.survey
    first = element(routes.first_split, tree)
    base = first - element(routes.first_split, survey.first_tree)
    own_tree = tree - survey.first_tree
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
        frame = element(survey.level, own) * frame_size
        share, prior = element(survey.share, own), element(survey.prior, own)
        visit = Visit(first + split, frame, frame_size, share, prior, own_tree, base)
        if side == 0:
            earlier = element(survey.earlier, own)
            _take_sides(routes, visit, (earlier >> 1) * frame_size + (earlier & 1), lanes)
        if side == 2:
            edge = to_int(element(survey.entry, own)) if split else -2
            _go_up(trees, visit, edge & 1, lanes)
            split, side = edge >> 1, (edge & 1) + 1
            continue
        child = to_int(element(routes.children, 2 * visit.split + side))
        if _is_walked(trees, visit, side):
            _go_down(trees.points, visit, side, lanes)
            split, side = child, 0
        else:
            answer = _answer_of(trees, tree, ~child) if child < 0 else 0.0
            _fill(lanes, frame + _ANSWERS + side, answer)
            side += 1
    return split, side


@rule
def _is_walked(trees: Trees, visit: Visit, side: int) -> bool:
    """Whether a child's answers need working out. Most subtrees hold few of the classes."""
    child, bit = element(trees.routes.children, 2 * visit.split + side), output_bit(trees.output)
    return child >= 0 and (element(trees.survey.outputs, visit.base + child) & bit) != 0


@rule
def _answer_of(trees: Trees, tree: int, leaf: int) -> float:
    answers = trees.leaf_values
    if answers.label.shape[0]:
        label = element(answers.label, element(trees.routes.first_split, tree) + tree + leaf)
        if label >= 0:
            return to_float(label == trees.output)
        leaf = ~label
    return answers.values[unsigned(element(answers.first_value, tree) + leaf), trees.output]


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
            child = next_reference(routes, split, lanes.values, row, lanes.n_rows)
            stack[right_at + lane] = 1.0 if child == right_child else 0.0
    pull_at = _line(lanes, visit.frame + _PULL)
    for lane in range(unsigned(lanes.size)):
        agrees = stack[agrees_at + lane]
        right = product(agrees, stack[right_at + lane])
        stack[left_at + lane], stack[right_at + lane] = agrees - right, right
        stack[pull_at + lane] = agrees - right - product(agrees, visit.share)


@rule
def _go_down(points: Points, visit: Visit, side: int, lanes: Lanes) -> None:
    """Work out the reach of a child."""
    stack, pull_at = lanes.stack, _line(lanes, visit.frame + _PULL)
    share, sign = (1.0 - visit.share, -1.0) if side else (visit.share, 1.0)
    for point in range(element(points.size, visit.tree)):
        known = sign * known_chance(points.point[visit.tree, point], visit.prior)
        line = visit.frame + _REACH + _PER_POINT * point
        reach_at, below_at = _line(lanes, line), _line(lanes, line + visit.frame_size)
        for lane in range(unsigned(lanes.size)):
            chance = left_chance(share, known, stack[pull_at + lane])
            stack[below_at + lane] = stack[reach_at + lane] * chance


@rule
def _go_up(trees: Trees, visit: Visit, side: int, lanes: Lanes) -> None:
    """Credit the split's column, and hand its expected answer to its parent."""
    stack, points, split = lanes.stack, trees.points, visit.split
    pull_at = _line(lanes, visit.frame + _PULL)
    total_at = _line(lanes, column_of(trees.routes, split))
    # An answer that is the same at every point is kept only at the first.
    left_step = _PER_POINT * _is_walked(trees, visit, 0)
    right_step = _PER_POINT * _is_walked(trees, visit, 1)
    for point in range(element(points.size, visit.tree)):
        where = points.point[visit.tree, point]
        known = known_chance(where, visit.prior)
        rate = rate_of(where, points.weight[visit.tree, point], visit.prior)
        own = visit.frame + _PER_POINT * point
        reach_at = _line(lanes, own + _REACH)
        above_at = _line(lanes, own - visit.frame_size + _ANSWERS + side)
        left_at = _line(lanes, visit.frame + _ANSWERS + left_step * point)
        right_at = _line(lanes, visit.frame + _ANSWERS + 1 + right_step * point)
        for lane in range(unsigned(lanes.size)):
            pull, right = stack[pull_at + lane], stack[right_at + lane]
            gap, reach = stack[left_at + lane] - right, stack[reach_at + lane]
            lanes.totals[total_at + lane] += product(rate * pull, reach * gap)
            stack[above_at + lane] = right + product(left_chance(visit.share, known, pull), gap)
