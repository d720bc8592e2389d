"""Turning a grown batch into a forest, with real thresholds and leaf values."""

import math

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import take
from gpuforest._kernels.contract import CATEGORICAL, ByTree, EncodedTable, Samples, Splits
from gpuforest._model.forest import Forest, Routes
from gpuforest._rules import draws
from gpuforest._rules.binning import NO_CODE
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._rules.routing import threshold_between
from gpuforest._training.category_sets import CategorySplits, with_category_sets
from gpuforest._training.leaves import GrownTrees
from gpuforest._training.recipe import Job


def assemble(job: Job, grown: ByTree, samples: Samples, seeds: Array, held_out: Array) -> Forest:
    backend = job.kernels.backend
    first_split, children, splits, parents, tree, number, leaf_nodes = grown
    draw = None
    if job.recipe.splitting.random_splits or job.has_missing is not None or job.ordered:
        key = take(backend.put(draws.threshold_key(seeds)), tree)
        draw = draws.uniform(draws.hashed(key, to_int(number)))
    # A threshold that is uniform over the range is also uniform within the gap that it falls in.
    fraction = draw if job.recipe.splitting.random_splits else 0.5
    threshold = _thresholds(splits, job.table, fraction)
    no_sets = backend.zeros(1, "int64"), backend.empty(0, "int32"), backend.empty(0, "bool")
    routes = Routes(first_split, splits.column, threshold, splits.missing_left, children, *no_sets)
    if job.recipe.categorical:
        found = CategorySplits(parents, tree, splits, draw)
        routes = with_category_sets(job, routes, samples, found)

    # Without a target, no split decreases an impurity.
    gain = splits.gain * (job.task.gain_factor if job.task.outputs else 0.0)
    given = seeds, routes, gain, samples, leaf_nodes, held_out
    trees = GrownTrees(job.kernels, job.table, job.task, *given)
    return trees.forest(job.recipe.leaf_estimator.estimate(trees))


def _thresholds(splits: Splits, table: EncodedTable, fraction: Array) -> Array:
    """A point between each node's two sides. No real value crosses a split on "missing or not"."""
    xp, codebook, kinds = backend_of(splits.column).xp, table.codebook, table.kinds
    if table.is_raw:
        left, right = splits.left_code + 0.0, splits.right_code + 0.0  # This turns -0.0 into 0.0.
        has_gap = right < math.inf
    else:
        has_gap = splits.right_code != NO_CODE
        if kinds.shape[0]:
            has_gap = has_gap & (take(kinds, splits.column) != CATEGORICAL)
        before_first = take(codebook.first, splits.column) - 1
        left = take(codebook.greatest, before_first + xp.where(has_gap, splits.left_code, 1))
        right = take(codebook.least, before_first + xp.where(has_gap, splits.right_code, 1))
    between = threshold_between(to_float(left), to_float(right), fraction)
    return xp.where(has_gap, between, math.inf)
