"""Turning a grown batch into a forest: tree by tree, with real thresholds and leaf values."""

import math

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import take, take_each, where_true
from gpuforest._kernels.contract import CATEGORICAL, Codebook, Samples, Slices, Splits
from gpuforest._model.forest import Forest, Routes
from gpuforest._rules import draws
from gpuforest._rules.binning import NO_CODE
from gpuforest._rules.primitives import to_int
from gpuforest._rules.routing import threshold_between
from gpuforest._training.category_sets import CategorySplits, with_category_sets
from gpuforest._training.grown import Grown
from gpuforest._training.leaves import GrownTrees
from gpuforest._training.recipe import Job


def assemble(job: Job, grown: Grown, samples: Samples, seeds: Array, held_out: Array) -> Forest:
    backend = job.kernels.backend
    xp = backend.xp
    nodes, splits = grown
    n_trees = seeds.shape[0]
    order = xp.argsort(nodes.tree, stable=True)
    if n_trees > 1:
        splits = take_each(splits, xp.argsort(nodes.tree[n_trees::2], stable=True))
    tree, is_split = take(nodes.tree, order), take(nodes.is_split, order)
    split_at, leaf_at = where_true(is_split), where_true(~is_split)
    numbers = backend.arange(n_trees + 1, "int32")
    first_node = xp.astype(xp.searchsorted(tree, numbers), xp.int32)
    first_split = xp.astype((first_node - numbers) // 2, xp.int64)

    number = backend.arange(tree.shape[0], "int32") - take(first_node, tree)
    splits_so_far = xp.cumulative_sum(xp.astype(is_split, xp.int32), dtype=xp.int32)
    splits_so_far = splits_so_far - take(xp.astype(first_split, xp.int32), tree)
    # A split is referred to as `splits_so_far - 1`, and a leaf as `~(number - splits_so_far)`.
    children = (splits_so_far - 1 - number * xp.astype(~is_split, xp.int32))[number > 0]

    draw = None
    if job.recipe.splitting.random_splits or job.has_missing is not None or job.ordered:
        key = take(backend.put(draws.threshold_key(seeds)), take(tree, split_at))
        draw = draws.uniform(draws.hashed(key, to_int(take(number, split_at))))
    # A threshold that is uniform over the range is also uniform within the gap that it falls in.
    fraction = draw if job.recipe.splitting.random_splits else 0.5
    threshold = _thresholds(splits, job.table.codebook, fraction, job.table.kinds)
    no_sets = backend.zeros(1, "int64"), backend.empty(0, "int32"), backend.empty(0, "bool")
    routes = Routes(first_split, splits.column, threshold, splits.missing_left, children, *no_sets)
    if job.recipe.categorical:
        slices = take_each(Slices(nodes.start, nodes.size), take(order, split_at))
        found = CategorySplits(slices, take(tree, split_at), splits, draw)
        routes = with_category_sets(job, routes, samples, found)

    leaf_nodes = take_each(nodes, take(order, leaf_at))
    # Without a target, no split decreases an impurity.
    gain = splits.gain * (job.task.gain_factor if job.task.outputs else 0.0)
    given = seeds, routes, gain, samples, leaf_nodes, held_out
    trees = GrownTrees(job.kernels, job.table, job.task, *given)
    return trees.forest(job.recipe.leaf_estimator.estimate(trees))


def _thresholds(splits: Splits, codebook: Codebook, fraction: Array, kinds: Array) -> Array:
    """A point between each node's two sides. No real value crosses a split on "missing or not"."""
    xp = backend_of(splits.column).xp
    has_gap = splits.right_code != NO_CODE
    if kinds.shape[0]:
        has_gap = has_gap & (take(kinds, splits.column) != CATEGORICAL)
    before_first = take(codebook.first, splits.column) - 1
    left = take(codebook.greatest, before_first + xp.where(has_gap, splits.left_code, 1))
    right = take(codebook.least, before_first + xp.where(has_gap, splits.right_code, 1))
    return xp.where(has_gap, threshold_between(left, right, fraction), math.inf)
