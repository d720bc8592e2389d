"""The level loop: the one place where trees grow."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take, take_each, where_true
from gpuforest._kernels.contract import LEAF, Batch, Frontier, NodeConstraints, Slices
from gpuforest._rules import draws
from gpuforest._training import best_first, cost_complexity, monotonic
from gpuforest._training.grown import Grown, Nodes
from gpuforest._training.job import Job
from gpuforest._training.stages import stage


def grow(
    job: Job, batch: Batch, roots: Slices, seeds: Array, check_cancelled: Callable[[], None]
) -> Grown:
    """Grow all the trees of a batch together, a level at a time."""
    backend, limits, n_trees = job.kernels.backend, job.recipe.limits, seeds.shape[0]
    floors = _floors(job, batch, roots)
    frontier = Frontier(
        *roots, backend.arange(n_trees, "int32"), backend.put(draws.root_key(seeds))
    )
    bounds = monotonic.root_bounds(backend, n_trees, any(job.recipe.monotonic))
    levels: list[Grown] = []
    for depth in itertools.count():
        check_cancelled()
        if depth == limits.max_depth:
            levels.append(Grown.all_leaves(frontier, bounds))
            break
        with stage("split", backend):
            splits = batch.split(frontier, NodeConstraints(floors.leaf_weight, bounds))
        with stage("frontier", backend):
            accepted = splits.column != LEAF
            if limits.min_impurity_decrease:
                accepted = accepted & (splits.gain >= take(floors.gain, frontier.tree))
            if limits.max_leaves:
                nodes = Nodes.of(frontier, bounds, accepted)
                newest = Grown(nodes, take_each(splits, where_true(accepted)))
                accepted = best_first.within_reach(levels, newest, limits.max_leaves)
            children, splits = batch.open_children(frontier, splits, where_true(accepted))
        levels.append(Grown(Nodes.of(frontier, bounds, accepted), splits))
        if not children.size.shape[0]:
            break
        bounds = monotonic.children_bounds(job, batch.samples, levels[-1], children)
        frontier = children

    grown = Grown.join(levels)
    if limits.max_leaves:
        grown = grown.cut_back(best_first.splits_made(grown, limits.max_leaves))
    return cost_complexity.prune(grown, floors.split_price) if limits.ccp_alpha else grown


class _Floors(NamedTuple):
    """The limits that are shares of a tree's weight, for each tree and in the kernels' units."""

    leaf_weight: Array
    gain: Array
    split_price: Array


def _floors(job: Job, batch: Batch, roots: Slices) -> _Floors:
    limits, task = job.recipe.limits, job.task
    weight = job.kernels.backend.zeros(roots.size.shape, "float64")
    if limits.min_leaf_weight_fraction or limits.min_impurity_decrease or limits.ccp_alpha:
        weight = job.kernels.summarise(batch.samples, roots, False).weight

    def as_gain(impurity: float) -> Array:
        impurity = impurity / task.units.target / (1.0 if task.poisson else task.units.target)
        return weight * min(impurity / task.gain_factor, 1e9)  # No gain per weight nears the cap.

    return _Floors(
        weight * limits.min_leaf_weight_fraction,
        as_gain(limits.min_impurity_decrease),
        as_gain(limits.ccp_alpha),
    )
