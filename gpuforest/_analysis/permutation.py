"""Permutation importance (Breiman, 2001): each tree's loss on the rows that it left out, with a
group of columns shuffled among those rows, minus its loss with none shuffled.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._analysis.losses import make_truth
from gpuforest._analysis.out_of_bag import BaggedRows, Bags
from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._arrays.operations import contiguous, running_total, take, where_true
from gpuforest._arrays.threads import each_in_threads
from gpuforest._kernels.choice import analysis_kernels, scalar_kernels
from gpuforest._kernels.scalar.permutation import Cells, Shuffles, Trial
from gpuforest._rules import draws
from gpuforest._tables.matrices import is_sparse, matrix_rows
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report

_HOST_TRAVERSALS_AT_ONCE = 2**18  # Rows x trees. Small batches divide well among threads.
_GPU_TRAVERSALS_AT_ONCE = 2**24
_WEIGHT_UNITS = 2.0**32


class Question(NamedTuple):
    groups: Sequence[Sequence[int]]
    """The columns that are shuffled together. No group is empty."""
    of_votes: bool
    """See `make_truth`."""
    seed: int


class DisjointGroups(NamedTuple):
    """Groups that share no column, so that one pass serves them all."""

    numbers: list[int]
    first_column: Array
    """Each group's first column. It seeds the group's shuffle, whatever the other groups are."""
    group: Array
    """See `Shuffles`."""


def permutation_importances(
    bagged: BaggedRows, targets: Targets, question: Question, report_trees: Report
) -> Array:
    """float64 (groups, trees), on the host. NaN for a tree that left out too little to shuffle."""
    kernels = scalar_kernels(bagged.kernels)
    backend, (n_rows, n_columns) = kernels.backend, bagged.X.shape
    forest = bagged.forest.at(backend)
    xp, loss_changes = backend.xp, analysis_kernels(kernels, "permutation").loss_changes
    order = row_order(question.seed, n_rows)
    cells, placed_order = _cells(backend, matrix_rows(bagged.X, order)), backend.put(order)
    targets, unit = targets._replace(values=targets.values[order]), forest.units.target
    truth = make_truth(backend, targets, unit, question.of_votes)
    weights = np.ones(n_rows) if targets.weights is None else targets.weights[order]
    weights = np.rint(weights / weights.max() * _WEIGHT_UNITS)
    per_loss = _integers_per_loss(targets, unit) / _WEIGHT_UNITS
    scale, weights = backend.put(weights * per_loss), backend.put(weights.astype(np.int64))
    layers = _layers(backend, question.groups, n_columns)

    def importances_in(batch: Bags) -> Array:
        is_out = xp.take(backend.put(bagged.counts(batch) == 0), placed_order, axis=1)
        pair = where_true(xp.reshape(is_out, (-1,)))
        first = xp.searchsorted(pair, backend.arange(len(batch.trees) + 1) * n_rows)
        row, sizes = pair % n_rows, np.diff(to_host(first))
        changes = np.empty((len(batch.trees), len(question.groups)))
        for layer in layers:
            shift = shifts(question.seed, batch.seeds, sizes, layer.first_column)
            shift = backend.put(np.pad(shift, ((0, 0), (0, 1))).ravel())
            n_groups = len(layer.numbers) + 1
            shuffles = Shuffles(batch.trees.start, first, row, layer.group, shift, n_groups)
            trial = Trial(forest.routes, forest.leaf_values, cells, truth, scale, shuffles)
            changes[:, layer.numbers] = to_host(loss_changes(trial))[:, :-1]
        weight = np.diff(to_host(take(running_total(take(weights, row)), first)))
        divisor = np.where((sizes > 1) & (weight > 0), weight * per_loss, math.nan)
        return changes.T / divisor * unit * unit

    at_once = _HOST_TRAVERSALS_AT_ONCE if backend.is_host else _GPU_TRAVERSALS_AT_ONCE
    batches = bagged.batches(max(1, min(at_once // n_rows, forest.n_trees // kernels.n_threads)))
    importances = np.empty((len(question.groups), forest.n_trees))
    with contextlib.closing(each_in_threads(importances_in, batches, kernels.n_threads)) as parts:
        for batch, part in zip(batches, parts, strict=True):
            importances[:, batch.trees.start : batch.trees.stop] = part
            report_trees(len(batch.trees))
    return importances


def row_order(seed: int, n_rows: int) -> Array:
    """The rows in a random order, which all the trees share."""
    return np.argsort(draws.hashed(draws.scramble(np.array([seed])), np.arange(n_rows)))


def shifts(seed: int, tree_seeds: Array, sizes: Array, first_columns: Array) -> Array:
    """int64 (trees, groups): the distance from each row to its donor, in a list of `sizes` rows.

    The list is in random order, so a shift is as good as a permutation that fixes no row.
    """
    keys = draws.hashed(draws.scramble(tree_seeds), np.array([seed]))[:, None]
    n_others = np.maximum(sizes - 1, 0)[:, None]
    return draws.drawn_row(keys, first_columns, n_others) + (n_others > 0)


def _integers_per_loss(targets: Targets, unit: float) -> float:
    """A power of two with which the losses of all the rows together stay within 61 bits."""
    # No leaf's mean lies outside the targets' range, but for rounding.
    worst = 2.0 if targets.n_classes else np.ptp(targets.values / unit, axis=0).max() ** 2
    return math.ldexp(1.0, 59 - len(targets.values).bit_length() - math.frexp(worst)[1])


def _cells(backend: Backend, X: Array) -> Cells:
    if not is_sparse(X):
        values = backend.xp.reshape(contiguous(backend.put(X)), (-1,))
        return Cells(values, backend.empty(0, "int64"), backend.empty(0, "int32"), X.shape[1])
    arrays = np.pad(X.data, (0, 1)), X.indptr.astype(np.int64), np.pad(X.indices, (0, 1))
    values, first, column = map(backend.put, arrays)
    return Cells(values, first, backend.xp.astype(column, backend.xp.int32), X.shape[1])


def _layers(
    backend: Backend, groups: Sequence[Sequence[int]], n_columns: int
) -> list[DisjointGroups]:
    layers, waiting = [], list(range(len(groups)))
    while waiting:
        group_of: dict[int, int] = {}
        numbers: list[int] = []
        clashing = []
        for number in waiting:
            if group_of.keys().isdisjoint(groups[number]):
                group_of |= dict.fromkeys(groups[number], len(numbers))
                numbers.append(number)
            else:
                clashing.append(number)
        group = np.full(n_columns, len(numbers), np.int32)
        group[list(group_of)] = list(group_of.values())
        first_column = np.array([min(groups[number]) for number in numbers])
        layers.append(DisjointGroups(numbers, first_column, backend.put(group)))
        waiting = clashing
    return layers
