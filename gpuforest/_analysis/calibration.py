"""The quantile bands of training rows, from trees that did not see them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from gpuforest._analysis import intervals
from gpuforest._analysis.out_of_bag import BaggedRows
from gpuforest._analysis.quantiles import quantiles_of_leaves
from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._kernels.scalar.quantiles import LEFT_OUT
from gpuforest._prediction.routing import find_leaves
from gpuforest._tables.matrices import matrix_rows

MOST_TREES_OF_A_FOLD = 30
_N_FOLDS = 5
_ENOUGH_HELD_OUT = 2000


class Bands(NamedTuple):
    """On the host."""

    rows: Array
    quantiles: Array
    """float64 (rows, outputs, 3): the quantiles of `intervals.BAND`."""
    n_trees: Array
    """int64 (rows): the number of trees behind each band."""


def rows_to_calibrate(n_rows: int) -> Array:
    # The seed is fixed. Evenly spaced rows could all fall in one phase of a cycle.
    return np.sort(RandomState(0).permutation(n_rows)[: intervals.MOST_ROWS])


def folds_without_copies(copies: Array) -> list[Array]:
    """Folds of distinct rows, for a table whose `copies` are numbered as by `find_copies`.

    Few trees leave out all the copies of a row, so each fold is held out from trees of its own.
    """
    distinct = RandomState(0).permutation(np.sort(np.unique(copies, return_index=True)[1]))
    folds = [np.sort(fold[: intervals.MOST_ROWS]) for fold in np.array_split(distinct, _N_FOLDS)]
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
            given = members, forest.routes.first_leaf[:-1], leaves, intervals.BAND
            quantiles[:, at] = to_host(quantiles_of_leaves(kernels, *given))
    return Bands(rows + bagged.first_row, quantiles, is_out.sum(axis=1))
