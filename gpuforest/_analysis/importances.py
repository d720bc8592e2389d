"""Importance as the mean decrease in impurity."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._model.forest import Forest
from gpuforest._model.outline import outline_of

_TOP_LEVELS = 4


def impurity_importances(forest: Forest, sources: Array) -> Array:
    """Each column's fraction of a tree's total gain, averaged over the trees with any gain.

    `sources` has the column that each encoded column counts for.
    """
    _, column, fraction = _splits(forest, sources)
    fractions = np.bincount(column, fraction, sources.max() + 1)
    return fractions / (fractions.sum() or 1.0)


def importances_by_tree(forest: Forest, sources: Array) -> tuple[Array, Array]:
    """Each column's fraction of each tree's gain, as (columns, trees); and its number of splits."""
    (tree, column, fraction), n_columns = _splits(forest, sources), int(sources.max()) + 1
    fractions = np.bincount(column * forest.n_trees + tree, fraction, n_columns * forest.n_trees)
    fractions = fractions.astype(np.float64, copy=False)  # With no splits, NumPy gives integers.
    return fractions.reshape(n_columns, forest.n_trees), np.bincount(column, minlength=n_columns)


def _splits(forest: Forest, sources: Array) -> tuple[Array, Array, Array]:
    """Each split's tree, its column, and its fraction of the tree's gain."""
    with forest.backend.made_current():
        sizes = np.diff(to_host(forest.routes.first_split))
        column = sources[to_host(forest.routes.feature)].astype(np.int64)
        gain = to_host(forest.statistics.gain)
    tree = np.repeat(np.arange(forest.n_trees), sizes)
    tree_gain = np.bincount(tree, gain, forest.n_trees)
    return tree, column, gain / np.where(tree_gain > 0, tree_gain, 1.0)[tree]


def top_levels(forest: Forest) -> Forest:
    """A forest whose gains count for less with depth, since deep splits mostly follow noise."""
    forest = forest.at(HOST)
    outline = outline_of(forest.routes)
    level = outline.depth[outline.is_split] + 1
    return forest.replace(gain=forest.statistics.gain * (level <= _TOP_LEVELS) / level**2)
