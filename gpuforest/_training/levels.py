"""The level loop: the one place where trees grow."""

import itertools
from collections.abc import Callable

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take, take_each, where_true
from gpuforest._arrays.place import place_of
from gpuforest._kernels.contract import LEAF, Batch, Frontier, Slices, Splits
from gpuforest._rules import draws
from gpuforest._training import best_first
from gpuforest._training.grown import Grown, Nodes
from gpuforest._training.recipe import Limits
from gpuforest._training.stages import stage


def grow(
    batch: Batch, roots: Slices, seeds: Array, limits: Limits, check_cancelled: Callable[[], None]
) -> Grown:
    """Grow all the trees of a batch together, a level at a time."""
    place = place_of(roots.size)
    n_trees = seeds.shape[0]
    tree_weight = place.zeros(n_trees, "float64")
    if limits.min_leaf_weight_fraction or limits.min_impurity_decrease:
        tree_weight = batch.summarise(roots).weight
    min_leaf_weight = tree_weight * limits.min_leaf_weight_fraction
    min_gain = tree_weight * limits.min_impurity_decrease

    frontier = Frontier(*roots, place.arange(n_trees, "int32"), place.put(draws.root_key(seeds)))
    levels: list[Grown] = []
    for depth in itertools.count():
        check_cancelled()
        if depth == limits.max_depth:
            levels.append(Grown.all_leaves(frontier))
            break
        with stage("split", place):
            splits = batch.split(frontier, min_leaf_weight)
        with stage("frontier", place):
            accepted = splits.column != LEAF
            if limits.min_impurity_decrease:
                accepted = accepted & (splits.gain >= take(min_gain, frontier.tree))
            if limits.max_leaves:
                accepted = _within_leaf_limit(levels, frontier, splits, accepted, limits.max_leaves)
            children, splits = batch.open_children(frontier, splits, where_true(accepted))
        levels.append(Grown(Nodes.of(frontier, accepted), splits))
        frontier = children
        if not frontier.size.shape[0]:
            break

    grown = Grown.join(levels)
    return best_first.prune(grown, limits.max_leaves) if limits.max_leaves else grown


def _within_leaf_limit(
    levels: list[Grown], frontier: Frontier, splits: Splits, accepted: Array, max_leaves: int
) -> Array:
    """Turn down the splits that best-first growth would not reach even among those known so far.

    Deeper levels can only add rivals, so nothing below such a split is ever needed.
    """
    newest = Grown(Nodes.of(frontier, accepted), take_each(splits, where_true(accepted)))
    is_split = best_first.splits_made(Grown.join([*levels, newest]), max_leaves)
    return is_split[is_split.shape[0] - accepted.shape[0] :]
