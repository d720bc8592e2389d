"""TreeSHAP, a level of a tree at a time. See `_kernels/shapley.py` for the terms."""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend
from gpuforest._arrays.operations import take
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.portable.tree_levels import (
    Level,
    alternating,
    levels_of,
    sides_at,
    values_of_leaves,
)
from gpuforest._kernels.shapley import known_chance, left_chance, quadrature, rate_of
from gpuforest._model.forest import Forest
from gpuforest._rules.primitives import to_float

_BEST_BYTES = 2**27


class Survey(NamedTuple):
    """One tree, on the host. The children of split `j` are nodes `2j + 1` and `2j + 2`."""

    tree: Forest
    levels: list[Level]
    column: Array
    share: Array
    prior: Array
    earlier: Array
    """The node that the last turn on the same column led to, or else the root."""
    n_columns: int
    """The most distinct columns on a path."""


class Explainer:
    """The SHAP values of a run of trees. Every kernel set has this class."""

    bytes_per_row: int
    """The working memory of `explain`."""
    best_rows: int
    """How many rows to explain at once, if memory allows."""

    def __init__(self, kernels: Kernels, forest: Forest, trees: range, n_columns: int) -> None:
        self._place = kernels.backend
        self._surveys = [_survey(forest.tree(tree)) for tree in trees]
        cells = max(len(s.share) * (len(quadrature(s.n_columns)[0]) + 2) for s in self._surveys)
        self.bytes_per_row = 32 * (cells + n_columns)
        self.best_rows = max(1, _BEST_BYTES // self.bytes_per_row)

    def explain(self, values: Array, output: int, n_threads: int) -> Array:
        """One output's values, summed over the trees. Both arrays are float64 (columns, rows)."""
        totals = self._place.zeros(values.shape, "float64")
        for survey in self._surveys:
            if len(survey.share):
                credits = _credits(self._place, survey, values, output)
                totals += _by_column(self._place, survey.column, credits, values.shape[0])
        return totals


def _survey(tree: Forest) -> Survey:
    levels, column = levels_of(tree), tree.routes.column
    column, n_splits = np.maximum(column, ~column).astype(np.int64), len(column)
    share, weight = np.empty(n_splits), np.empty(0)
    for level in reversed(levels):
        below, weight = weight, np.empty(len(level.is_split))
        weight[level.is_split] = total = below[0::2] + below[1::2]
        weight[~level.is_split] = tree.statistics.weight[level.leaves]
        share[level.splits] = below[0::2] / total

    node = np.flatnonzero(np.concatenate([level.is_split for level in levels]))
    earlier, climbing, turn = np.zeros(n_splits, np.int64), np.arange(n_splits)[1:], node[1:]
    while climbing.size:
        above = (turn - 1) // 2
        found = column[above] == column[climbing]
        earlier[climbing[found]] = turn[found]
        goes_on = ~found & (above > 0)
        climbing, turn = climbing[goes_on], node[above[goes_on]]

    prior, n_columns = np.ones(2 * n_splits + 1), np.zeros(2 * n_splits + 1, np.int64)
    for level in levels:
        own, children = level.splits, _children(level)
        shares = np.stack([share[own], 1.0 - share[own]], axis=1)
        prior[children] = (prior[earlier[own], None] * shares).ravel()
        n_columns[children] = (n_columns[node[own]] + (earlier[own] == 0)).repeat(2)
    return Survey(tree, levels, column, share, prior[earlier], earlier, int(n_columns.max()))


def _children(level: Level) -> slice:
    return slice(2 * level.splits.start + 1, 2 * level.splits.stop + 1)


def _credits(backend: Backend, survey: Survey, values: Array, output: int) -> Array:
    """float64 (splits, rows): what each split adds to its column.

    The axes of the arrays here are nodes, points and rows.
    """
    xp, put, routes = backend.xp, backend.put, survey.tree.at(backend).routes
    n_splits, n_rows = len(survey.share), values.shape[1]
    point, weight = (put(each)[None, :, None] for each in quadrature(survey.n_columns))
    shares, priors = put(survey.share)[:, None, None], put(survey.prior)[:, None, None]
    own_values = take(values, put(survey.column))
    sides = sides_at(routes, backend.arange(n_splits), own_values, routes.column < 0)
    goes_right = to_float(sides)[:, None, :]

    agreement = backend.full((2 * n_splits + 1, 1, n_rows), 1.0, "float64")
    reach, steps = backend.full((1, point.shape[1], n_rows), 1.0, "float64"), []
    for level in survey.levels[:-1]:
        share, prior = shares[level.splits, ...], priors[level.splits, ...]
        agrees = take(agreement, put(survey.earlier[level.splits]))
        right = agrees * goes_right[level.splits, ...]
        agreement[_children(level), ...] = alternating(agrees - right, right)
        pull = agrees - right - agrees * share
        chance = left_chance(share, known_chance(point, prior), pull)
        reach = take(reach, put(np.flatnonzero(level.is_split)))
        steps.append((chance, pull * rate_of(point, weight, prior) * reach))
        reach = alternating(reach * chance, reach * (1.0 - chance))

    at_leaves = put(values_of_leaves(survey.tree, np.arange(n_splits + 1), np.array([output])))
    at_splits, credits = reach[:0, ...], []
    for level in reversed(survey.levels[1:]):
        constant = at_leaves[level.leaves, :, None]
        constant = xp.broadcast_to(constant, (constant.shape[0], *reach.shape[1:]))
        order = np.argsort(np.argsort(level.is_split, stable=True))
        answers = take(xp.concat([constant, at_splits]), put(order))
        gap, (chance, factor) = answers[0::2, ...] - answers[1::2, ...], steps.pop()
        credits.append(xp.sum(factor * gap, axis=1))
        at_splits = answers[1::2, ...] + chance * gap
    return xp.concat(credits[::-1])


def _by_column(backend: Backend, column: Array, credits: Array, n_columns: int) -> Array:
    """The array API cannot scatter, so this takes differences of running sums."""
    order = np.argsort(column, stable=True)
    sums = backend.xp.cumulative_sum(
        take(credits, backend.put(order)), axis=0, include_initial=True
    )
    bounds = np.searchsorted(column[order], np.arange(n_columns + 1))
    return backend.xp.diff(take(sums, backend.put(bounds)), axis=0)
