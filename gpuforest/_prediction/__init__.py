"""Using a forest on a numeric table in the kernels' place, or on a CSR array."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import check_room
from gpuforest._arrays.operations import take, where_true
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._prediction.routing import add_leaf_values, find_leaves

_VALUES_PER_THREAD = 2**20
_GPU_VALUES_AT_ONCE = 2**25


def mean_predictions(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """float64 (rows, outputs): the class shares or the target, averaged over the trees."""
    check_room(kernels.backend, X.shape[0], forest.n_outputs, "The predictions")
    totals = kernels.backend.zeros((X.shape[0], forest.n_outputs), "float64")
    add_leaf_values(kernels, forest.at(kernels.backend), X, range(forest.n_trees), None, totals)
    totals /= forest.n_trees
    if forest.units.target != 1.0:
        totals *= forest.units.target
    return totals


def best_classes(
    kernels: Kernels, forest: Forest, X: Array, n_classes: int | tuple[int, ...]
) -> list[Array]:
    """For each output, int64 (rows): the index of the first most probable class."""
    xp = kernels.backend.xp
    at_once = (
        _VALUES_PER_THREAD * kernels.n_threads if kernels.backend.is_host else _GPU_VALUES_AT_ONCE
    )
    if X.shape[0] * forest.n_outputs <= at_once or X.shape[0] == 1:
        outputs = each_output(mean_predictions(kernels, forest, X), n_classes)
        return [each.argmax(axis=1) if xp is np else xp.argmax(each, axis=1) for each in outputs]
    blocks = [
        best_classes(kernels, forest, X[rows.start : rows.stop, :], n_classes)
        for rows in even_ranges(X.shape[0], at_once // forest.n_outputs)
    ]
    return [xp.concat(each) for each in zip(*blocks, strict=True)]


def leaf_nodes(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """int64 (rows, trees): each row's leaf, numbered among all of its tree's nodes by level."""
    backend = kernels.backend
    xp = backend.xp
    check_room(backend, X.shape[0], forest.n_trees, "The leaves", n_copies=3)
    forest = forest.at(backend)
    first_split = forest.routes.first_split
    has_splits = xp.diff(first_split) > 0
    # Leaves appear among the children in their own order, except those that are a whole tree.
    slots = xp.concat([where_true(forest.routes.children < 0), first_split[:1]])
    first_slot = xp.searchsorted(slots[:-1], 2 * first_split[:-1])
    slot = take(slots, first_slot + find_leaves(kernels, forest, X))
    return xp.where(has_splits, slot - 2 * first_split[:-1] + 1, 0)
