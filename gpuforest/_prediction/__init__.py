"""Using a forest on a numeric table in the kernels' place, or on a CSR array."""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take, where_true
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import add_answers, find_leaves


def mean_answers(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """float64 (rows, outputs): the class shares or the target, averaged over the trees."""
    totals = kernels.place.zeros((X.shape[0], forest.n_outputs), "float64")
    add_answers(kernels, forest.at(kernels.place), X, range(forest.n_trees), None, totals)
    totals /= forest.n_trees
    if forest.units.target != 1.0:
        totals *= forest.units.target
    return totals


def leaf_nodes(kernels: Kernels, forest: Forest, X: Array) -> Array:
    """int64 (rows, trees): each row's leaf, numbered among all of its tree's nodes by level."""
    place = kernels.place
    xp = place.xp
    forest = forest.at(place)
    first_split = forest.routes.first_split
    has_splits = xp.diff(first_split) > 0
    # Leaves appear among the children in their own order, except those that are a whole tree.
    slots = xp.concat([where_true(forest.routes.children < 0), first_split[:1]])
    first_slot = xp.searchsorted(slots[:-1], 2 * first_split[:-1])
    slot = take(slots, first_slot + find_leaves(kernels, forest, X))
    return xp.where(has_splits, slot - 2 * first_split[:-1] + 1, 0)
