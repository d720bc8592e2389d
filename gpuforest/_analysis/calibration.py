"""The bands of training rows, from trees that did not see them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from gpuforest._analysis import intervals
from gpuforest._analysis.members import Run, find_members, out_of_bag_leaves
from gpuforest._analysis.quantiles import first_leaves, predict_quantiles, quantiles_of_leaves
from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._model.members import Members
from gpuforest._tables.matrices import matrix_rows
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.train import train

MOST_TREES_OF_A_FOLD = 30
_N_FOLDS = 5
_ENOUGH_HELD_OUT = 2000


class Bands(NamedTuple):
    """On the host."""

    rows: Array
    quantiles: Array
    """float64 (rows, outputs, 3), at the levels of `intervals.BAND`."""
    n_trees: float
    """The mean number of trees behind a band."""


def out_of_bag_bands(
    kernels: Kernels,
    forest: Forest,
    outputs: Sequence[Members],
    X: Array,
    runs: Sequence[Run],
    budget: int,
) -> Bands | None:
    """From the trees of `runs` that left each row out, or None if they left out no row."""
    backend = kernels.backend
    # A fixed seed, since evenly spaced rows could all fall in one phase of a cycle.
    rows = np.sort(RandomState(0).permutation(X.shape[0])[: intervals.MOST_ROWS])
    rows, leaves = out_of_bag_leaves(kernels, forest, X, rows, runs, budget)
    if not len(rows):
        return None
    first_leaf = first_leaves(forest.at(backend))
    quantiles = [
        to_host(quantiles_of_leaves(kernels, members, first_leaf, leaves, intervals.BAND))
        for members in (Members(*map(backend.put, own)) for own in outputs)
    ]
    n_answers = int(backend.xp.count_nonzero(leaves >= 0))
    return Bands(rows, np.stack(quantiles, axis=1), n_answers / len(rows))


def held_out_bands(
    kernels: Kernels, X: Array, targets: Targets, recipe: Recipe, copies: Array, budget: int
) -> Bands:
    """For a table with `copies`, as `find_copies` numbers them: few trees leave out all of a row's.

    So a fold of the distinct rows is held out with its copies, and `recipe` grown on the rest.
    """
    distinct = RandomState(0).permutation(np.sort(np.unique(copies, return_index=True)[1]))
    folds = [fold[: intervals.MOST_ROWS] for fold in np.array_split(distinct, _N_FOLDS)]
    folds = folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0]))]
    quantiles = []
    for fold in folds:
        rest = np.flatnonzero(~np.isin(copies, copies[fold]))
        n_draws = math.ceil(recipe.sampling.n_draws * len(rest) / len(copies))
        own = recipe._replace(sampling=recipe.sampling._replace(n_draws=n_draws))
        matrix, own_targets = matrix_rows(X, rest), targets.of_rows(rest)
        forest = train(kernels, matrix, own_targets, own, budget, lambda _: None)
        outputs = find_members(kernels, forest, matrix, own_targets, [Run(0, own)], budget)
        outputs = [Members(*map(kernels.backend.put, members)) for members in outputs]
        found = predict_quantiles(kernels, forest, matrix_rows(X, fold), outputs, intervals.BAND)
        quantiles.append(to_host(found))
    return Bands(np.concatenate(folds), np.concatenate(quantiles), len(recipe.seeds))
