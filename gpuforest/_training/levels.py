"""The level loop: the one place where trees grow."""

import itertools
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.operations import take, take_each, where_true
from gpuforest._arrays.threads import check_cancelled
from gpuforest._kernels.contract import (
    LEAF,
    Batch,
    ByTree,
    Frontier,
    NodeConstraints,
    Slices,
    WholeTreeBatch,
)
from gpuforest._rules import draws
from gpuforest._rules.gains import SQUARED_ERROR
from gpuforest._training import monotonic, pruning
from gpuforest._training.grown import Grown, Nodes
from gpuforest._training.recipe import Job
from gpuforest._training.relabelling import Relabelling


def grow(job: Job, batch: Batch, roots: Slices, seeds: Array) -> Grown | ByTree:
    """Grow all the trees of a batch together, one level at a time.

    If nothing has to be done between the levels, a batch that can do so goes through them alone.
    """
    backend, stopping = job.kernels.backend, job.recipe.stopping
    minimums, relabelling = _minimums(job, batch, roots), Relabelling(job, batch)
    keys = backend.put(draws.root_key(seeds))
    frontier = Frontier(*roots, backend.arange(len(seeds), "int32"), keys)
    bounds = monotonic.root_bounds(backend, len(seeds), any(job.recipe.monotonic))
    is_plain = not job.recipe.acts_between_levels
    if is_plain and isinstance(batch, WholeTreeBatch) and batch.n_threads <= len(seeds):
        relabelling.before_split(frontier, 0)
        constraints = NodeConstraints(minimums.leaf_weight, bounds)
        return batch.split_to_the_leaves(frontier, constraints, stopping.max_depth)

    levels: list[Grown] = []
    for depth in itertools.count():
        check_cancelled()
        if depth == stopping.max_depth:
            levels.append(Grown.all_leaves(frontier, bounds))
            break
        relabelling.before_split(frontier, depth)
        constraints = NodeConstraints(minimums.leaf_weight, monotonic.for_search(job, bounds))
        splits = relabelling.after_split(frontier, batch.split(frontier, constraints))
        accepted = splits.column != LEAF
        if stopping.min_impurity_decrease:
            accepted = accepted & (splits.gain >= take(minimums.gain, frontier.tree))
        if stopping.max_leaf_nodes:
            nodes = Nodes.of(frontier, bounds, accepted)
            newest = Grown(nodes, take_each(splits, where_true(accepted)))
            accepted = pruning.within_reach(levels, newest, stopping.max_leaf_nodes)
        children, splits = batch.open_children(frontier, splits, where_true(accepted))
        levels.append(Grown(Nodes.of(frontier, bounds, accepted), splits))
        if not children.size.shape[0]:
            break
        bounds = monotonic.children_bounds(job, batch.samples, levels[-1], children)
        frontier = children

    grown = Grown.join(levels)
    if stopping.max_leaf_nodes:
        grown = grown.cut_back(pruning.best_first_splits(grown, stopping.max_leaf_nodes))
    return pruning.by_cost_complexity(grown, minimums.ccp_gain) if stopping.ccp_alpha else grown


class _Minimums(NamedTuple):
    """Stopping parameters that scale with a tree's weight, per tree, in the kernels' units."""

    leaf_weight: Array
    gain: Array
    ccp_gain: Array


def _minimums(job: Job, batch: Batch, roots: Slices) -> _Minimums:
    stopping, task = job.recipe.stopping, job.task
    weight = job.kernels.backend.zeros(roots.size.shape, "float64")
    if stopping.min_weight_fraction_leaf or stopping.min_impurity_decrease or stopping.ccp_alpha:
        weight = job.kernels.summarise(batch.samples, roots, SQUARED_ERROR).weight

    unit = task.units.target

    def as_gain(impurity: float) -> Array:
        impurity = impurity / unit / (unit if task.criterion.is_squared else 1.0)
        return weight * min(impurity / task.gain_factor, 1e9)  # Real gains are far below 1e9.

    return _Minimums(
        weight * stopping.min_weight_fraction_leaf,
        as_gain(stopping.min_impurity_decrease),
        as_gain(stopping.ccp_alpha),
    )
