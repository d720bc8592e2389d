"""Prediction intervals: a band round the median, stretched until it holds enough unseen rows.

This is conformalised quantile regression (Romano, Patterson and Candès, 2019), with out-of-bag
rows in place of a calibration set.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from gpuforest._analysis.out_of_bag import BaggedRows
from gpuforest._analysis.quantiles import WantedQuantiles, quantiles_of_leaves
from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._kernels.scalar.quantiles import LEFT_OUT
from gpuforest._prediction.routing import find_leaves
from gpuforest._tables.matrices import matrix_rows

# A row is out of bag in a third of the trees, so its band must not narrow with fewer trees.
# Quantiles away from the tails, at Weibull's plotting positions, keep their meaning down to ten.
BAND = WantedQuantiles(np.array([0.1, 0.5, 0.9]), margin=1.0)

MOST_ROWS = 20_000
"""This many fix a coverage of 90% to within 0.2 points, as one standard error."""

ENOUGH_TREES = 10
"""A band from fewer trees than this is narrower than the whole forest's, and often has no width."""

_PADDING_FRACTION = 0.1
_PADDING_FOR_FEW_TREES = 2.0  # In typical errors, at half of `ENOUGH_TREES`.
MOST_TREES_OF_A_FOLD = 30
_N_FOLDS = 5
_ENOUGH_HELD_OUT = 2000


class Calibration(NamedTuple):
    """How far the bands of one output must be stretched."""

    padding: float
    """Added to each side of a band, so that one of no width can be stretched too."""
    stretches: Array
    """float64, sorted: for each out-of-bag row, the least stretch that takes in its target."""
    n_groups: int = 0
    """Among those rows, or 0 if each row stands alone."""

    @property
    def n_independent(self) -> int:
        return self.n_groups or len(self.stretches)


def calibrate(bands: Array, targets: Array, n_trees: float, n_groups: int) -> Calibration:
    """`bands` is (rows, 3), the quantiles of `BAND`. Both are on the host.

    `n_trees` is the mean number of trees behind a band.
    """
    low, median, high = bands.T
    widths, errors = high - low, targets - median
    sizes = widths[widths > 0] if widths.any() else np.abs(errors[errors != 0])
    padding = _PADDING_FRACTION * float(np.median(sizes)) if sizes.size else 0.0
    if n_trees < ENOUGH_TREES and errors.any():  # Such bands say little, so padding takes over.
        typical_error = float(np.median(np.abs(errors[errors != 0])))
        padding += _PADDING_FOR_FEW_TREES * (ENOUGH_TREES / n_trees - 1) * typical_error
    side = np.where(errors < 0, median - low, high - median) + padding
    stretches = np.divide(np.abs(errors), side, out=np.zeros_like(side), where=side > 0)
    return Calibration(padding, np.sort(stretches), n_groups)


def rows_needed(coverage: float) -> int:
    """The fewest out-of-bag rows, or groups, that can guarantee a coverage."""
    return math.ceil(round(coverage / (1.0 - coverage), 9))


def stretched(bands: Array, calibration: Calibration, coverage: float) -> Array:
    """(rows, 2): the intervals that go with `bands`, on their backend."""
    padding, stretches = calibration.padding, calibration.stretches
    # The rank is among the out-of-bag rows and one new row, or the rows of one new group.
    n_new = len(stretches) / calibration.n_independent
    n_covered = min(math.ceil(coverage * (len(stretches) + n_new)), len(stretches))
    stretch = float(stretches[n_covered - 1])
    low, median, high = (bands[:, at] for at in range(3))
    ends = median - stretch * (median - low + padding), median + stretch * (high - median + padding)
    return backend_of(bands).xp.stack(ends, axis=1)


class Bands(NamedTuple):
    """On the host."""

    rows: Array
    quantiles: Array
    """float64 (rows, outputs, 3): the quantiles of `BAND`."""
    n_trees: Array
    """int64 (rows): the number of trees behind each band."""


def rows_to_calibrate(n_rows: int) -> Array:
    # The seed is fixed. Evenly spaced rows could all fall in one phase of a cycle.
    return np.sort(RandomState(0).permutation(n_rows)[:MOST_ROWS])


def folds_without_copies(copies: Array) -> list[Array]:
    """Folds of distinct rows, for a table whose `copies` are numbered as by `find_copies`.

    Few trees leave out all the copies of a row, so each fold is held out from trees of its own.
    """
    distinct = RandomState(0).permutation(np.sort(np.unique(copies, return_index=True)[1]))
    folds = [np.sort(fold[:MOST_ROWS]) for fold in np.array_split(distinct, _N_FOLDS)]
    return folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0]))]


def unseen_bands(rows: Array, bagged: BaggedRows) -> Bands:
    """The bands of those `rows` that some tree left out. Given no bags, every tree counts."""
    kernels, forest, backend = bagged.kernels, bagged.forest, bagged.kernels.backend
    rows = bagged.own_rows(rows)
    is_out = np.full((len(rows), forest.n_trees), not bagged.bags)
    for batch in bagged.batches():
        counts = backend.xp.take(bagged.counts(batch), backend.put(rows), axis=1)
        is_out[:, batch.trees.start : batch.trees.stop] = to_host(counts == 0).T
    rows, is_out = rows[is_out.any(axis=1)], is_out[is_out.any(axis=1)]
    quantiles = np.empty((len(rows), len(forest.members), 3))
    if len(rows):
        leaves = find_leaves(kernels, forest, matrix_rows(bagged.X, rows))
        leaves = backend.xp.where(backend.put(is_out), leaves, LEFT_OUT)
        for at, members in enumerate(forest.placed_members):
            given = members, forest.routes.first_leaf[:-1], leaves, BAND
            quantiles[:, at] = to_host(quantiles_of_leaves(kernels, *given))
    return Bands(rows + bagged.first_row, quantiles, is_out.sum(axis=1))
