"""The recipe for isolation trees (Liu, Ting and Zhou, 2008)."""

from dataclasses import dataclass

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.operations import running_total
from gpuforest._kernels.contract import SplitParameters
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.outline import Outline, outline_of
from gpuforest._rules import draws
from gpuforest._rules.binning import MAX_CODE
from gpuforest._rules.criteria import CRITERIA
from gpuforest._rules.gains import SQUARED_ERROR, log2
from gpuforest._training.leaves import GrownTrees, LeafEstimator, Leaves
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.recipe import Recipe, Relabeller, StoppingParameters
from gpuforest._training.sampled_tables import SampledTables
from gpuforest._training.samplers import HostSampler, distinct_draws

_LN_2 = 0.6931471805599453
_TOP_SPLITS = 3
_NO_WEIGHT = 2.0**-60
"""The weight of a leaf that no training row reaches. shap refuses a weight of zero."""


@dataclass(frozen=True)
class IsolationSampler(HostSampler):
    """Draws small samples, in which a row's chance is in proportion to its weight."""

    chances: Array | None = None
    """Each row's relative chance, or None if all are equal."""

    def rows(self, seed: Array) -> Array:
        key, n_draws = draws.sample_key(seed), self.n_draws
        if self.chances is None and self.with_replacement:
            return super().rows(seed)
        if self.chances is None:
            return distinct_draws(key, self.n_rows, n_draws)
        if self.with_replacement:
            ends = np.cumsum(self.chances)
            points = draws.uniform(draws.hashed(key, np.arange(n_draws))) * ends[-1]
            return np.sort(np.searchsorted(ends[:-1], points, side="right"))
        # Each row gets an exponential waiting time whose rate is its chance, and the earliest win.
        with np.errstate(over="ignore", divide="ignore"):
            times = -log2(1.0 - draws.uniform(draws.hashed(key, np.arange(self.n_rows))))
            return np.sort(np.argpartition(times / self.chances, n_draws - 1)[:n_draws])


class PathLengths(LeafEstimator):
    """Each leaf stores its depth, plus the depth that isolating its rows would add on average."""

    def estimate(self, trees: GrownTrees) -> Leaves:
        routes, n_rows = Routes(*map(to_host, trees.routes)), to_host(trees.leaves.size)
        outline = outline_of(routes)
        depth = (
            _effective_depth(routes, outline, n_rows) if routes.categories.size else outline.depth
        )
        lengths = depth[~outline.is_split] + expected_path_length(n_rows)
        return trees.leaves_of(trees.kernels.backend.put(lengths))


def isolation_recipe(seeds: Array, sampler: IsolationSampler, tables: SampledTables) -> Recipe:
    """Each node makes one random split, down to the depth of a balanced tree.

    No two rows share a label, so a node splits for as long as some column varies in it.
    """
    is_large = tables.columns_per_tree == tables.n_columns and 8 * sampler.n_draws > MAX_CODE
    return Recipe(
        seeds,
        sampler,
        CRITERIA["squared_error"],
        SplitParameters(SQUARED_ERROR, 1, 2, 1, random_splits=True),
        StoppingParameters(max_depth=max(1, (sampler.n_draws - 1).bit_length())),
        Relabeller(NodeRows.numbers, depends_on_node=False),
        PathLengths(),
        categorical=tuple(tables.n_categories),
        isolates=True,
        sampled_tables=None if is_large else tables,
    )


def expected_path_length(n_rows: Array) -> Array:
    """The mean depth at which a search fails in a binary search tree of `n_rows` keys."""
    n_rows = np.asarray(n_rows, np.float64)
    harmonic = log2(np.maximum(n_rows - 1.0, 1.0)) * _LN_2 + np.euler_gamma
    return np.where(n_rows > 2, 2.0 * harmonic - 2.0 * (n_rows - 1.0) / n_rows, n_rows - 1.0)


def _effective_depth(routes: Routes, outline: Outline, leaf_sizes: Array) -> Array:
    """Each node's depth, with a split of many categories counted for what it achieves.

    Such a split halves the rows, where a random threshold falls anywhere. Counted as one step, it
    would shorten every row's path, and a column of IDs would make most rows outliers.
    """
    n_rows = outline.subtree_sums(leaf_sizes.astype(np.float64))
    usual, children = expected_path_length(n_rows), np.flatnonzero(outline.depth)
    left_to_go = (n_rows * usual)[children].reshape(-1, 2).sum(axis=1) / n_rows[outline.is_split]
    has_many = routes.is_categorical
    has_many[has_many] = routes.set_sizes > 1
    worth = np.where(has_many, np.maximum(usual[outline.is_split] - left_to_go, 1.0), 1.0)
    steps = np.zeros(len(n_rows))
    steps[children] = worth.repeat(2)
    return outline.along_paths(steps)


def with_leaves_for_new(forest: Forest, n_categories: Array) -> Forest:
    """Let a tree that starts by splitting a column's categories first set a new one apart.

    `n_categories` is zero for the columns in which a new one is no surprise. The tree gets a new
    root, whose right child is a leaf of path length 1. The other leaves keep their lengths.
    """
    arrays, routes = forest.at(HOST).arrays, forest.at(HOST).routes
    n_splits = np.diff(routes.first_split)
    tree, top = np.nonzero(np.arange(_TOP_SPLITS) < n_splits[:, None])
    column = routes.feature[routes.first_split[tree] + top]
    counts = n_categories[column] > 0
    tree, first = np.unique(tree[counts], return_index=True)
    column, split = column[counts][first], routes.first_split[tree]

    grows = np.isin(np.arange(forest.n_trees), tree)
    children = routes.children + grows.repeat(2 * n_splits) * np.where(routes.children < 0, -1, 1)
    children = np.insert(children.reshape(-1, 2), split, [1, ~0], axis=0)
    first_split = running_total(n_splits + grows)
    root = {"column": column, "threshold": n_categories[column] - 0.5, "missing_left": 1, "gain": 0}
    leaf = {"values": 1.0, "n_rows": 0, "weight": _NO_WEIGHT, "impurity": 0.0}
    grown = {
        "first_split": first_split,
        "first_value": first_split + np.arange(forest.n_trees + 1),
        "children": children.astype(np.int32).ravel(),
    }
    for added, at in ((root, split), (leaf, split + tree)):
        grown |= {name: np.insert(arrays[name], at, new, axis=0) for name, new in added.items()}
    return Forest(arrays | grown, forest.units)
