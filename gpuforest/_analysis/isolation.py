"""Isolation trees (Liu, Ting and Zhou, 2008): their samples, and their leaves as path lengths.

The samples are small, so they are drawn on the host and only their rows are encoded.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, backend_of
from gpuforest._arrays.operations import running_total
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, Units
from gpuforest._model.outline import Outline, outline_of
from gpuforest._rules import draws
from gpuforest._rules.binning import MAX_CODE
from gpuforest._rules.gains import log2
from gpuforest._tables.matrices import is_sparse, matrix_rows
from gpuforest._training.recipe import Recipe, Sampling, Targets
from gpuforest._training.train import train

_CELLS_AT_ONCE = 2**24
_LN_2 = 0.6931471805599453
_TOP_SPLITS = 3
_NO_WEIGHT = 2.0**-60
"""Of a leaf that no training row reaches. It changes no sum, and shap refuses a weight of zero."""


class Pool(NamedTuple):
    """What the trees draw from."""

    n_rows: int
    """Those that have some weight. The draws number these alone."""
    kept: Array | None
    """Where those are in the table, or None if they are all of it."""
    weights: Array | None
    """Their relative chances, or None if those are equal."""
    n_columns: int
    columns_per_tree: int
    n_levels: dict[int, int]
    """For each categorical column."""

    def rows(self, seed: Array, sampling: Sampling) -> Array:
        """One tree's rows in the table, sorted, each as often as it is drawn."""
        key, n_draws = draws.sample_key(seed), sampling.n_draws
        if self.weights is not None:
            rows = _weighted_draws(key, self.weights, sampling)
        elif sampling.with_replacement:
            rows = draws.drawn_row(key, np.arange(n_draws), self.n_rows)
        else:
            rows = _distinct_draws(key, self.n_rows, n_draws)
        return np.sort(rows if self.kept is None else self.kept[rows])

    def columns(self, seed: Array) -> Array:
        """The columns that one tree may split on, sorted."""
        key = draws.scramble(draws.sample_key(seed))
        return np.sort(_distinct_draws(key, self.n_columns, self.columns_per_tree))


def _distinct_draws(key: Array, n_items: int, n_draws: int) -> Array:
    if n_items <= 8 * n_draws:
        return np.argpartition(draws.hashed(key, np.arange(n_items)), n_draws - 1)[:n_draws]
    # Repeats are rare, so they are drawn again, at a cost that does not grow with the table.
    items, n_made = np.empty(0, np.int64), 0
    while n_short := n_draws - len(items):
        items = np.union1d(items, draws.drawn_row(key, n_made + np.arange(n_short), n_items))
        n_made += n_short
    return items


def _weighted_draws(key: Array, weights: Array, sampling: Sampling) -> Array:
    if sampling.with_replacement:
        ends = np.cumsum(weights)
        points = draws.uniform(draws.hashed(key, np.arange(sampling.n_draws))) * ends[-1]
        return np.searchsorted(ends[:-1], points, side="right")
    # The first to ring, of exponential clocks whose rates are the weights.
    with np.errstate(over="ignore", divide="ignore"):
        times = -log2(1.0 - draws.uniform(draws.hashed(key, np.arange(len(weights))))) / weights
    return np.argpartition(times, sampling.n_draws - 1)[: sampling.n_draws]


def expected_path_length(n_rows: Array) -> Array:
    """The mean depth at which a search fails in a binary search tree of `n_rows` keys."""
    n_rows = np.asarray(n_rows, np.float64)
    harmonic = log2(np.maximum(n_rows - 1.0, 1.0)) * _LN_2 + np.euler_gamma
    return np.where(n_rows > 2, 2.0 * harmonic - 2.0 * (n_rows - 1.0) / n_rows, n_rows - 1.0)


def grow_isolation_trees(
    kernels: Kernels,
    X: Array,
    pool: Pool,
    recipe: Recipe,
    budget: int,
    report_trees: Callable[[int], object],
) -> Forest:
    """Trees on the host whose leaves hold path lengths. `X` may be in any place."""

    def grow(group: range) -> Forest:
        own = recipe._replace(seeds=recipe.seeds[group.start : group.stop])
        part, table_rows, positions = _sampled_table(X, pool, own)
        if pool.n_levels and not takes_whole_table(pool, own):
            part = _with_every_level(part, pool.n_levels)
            table_rows = np.pad(table_rows, (0, part.shape[0] - len(table_rows)))

        def counts_of(trees: range) -> Array:
            counts = [np.bincount(positions(tree), minlength=len(table_rows)) for tree in trees]
            return kernels.backend.put(np.array(counts, np.int32))

        # A node splits only while its targets differ, so each row gets a target of its own.
        targets = Targets(table_rows.astype(np.float64), None, 0)
        part = part if is_sparse(part) else kernels.backend.put(part)
        return with_path_lengths(
            train(kernels, part, targets, own, budget, report_trees, counts_of)
        )

    return Forest.join(map(grow, even_ranges(len(recipe.seeds), _trees_per_table(X, pool, recipe))))


def takes_whole_table(pool: Pool, recipe: Recipe) -> bool:
    return pool.columns_per_tree == pool.n_columns and 8 * recipe.sampling.n_draws > MAX_CODE


def _trees_per_table(X: Array, pool: Pool, recipe: Recipe) -> int:
    """Few enough that no values share a code. Then no tree depends on the others in its group."""
    is_small = pool.columns_per_tree == pool.n_columns and pool.n_rows <= MAX_CODE
    if is_small or takes_whole_table(pool, recipe):
        return len(recipe.seeds)
    n_rows = MAX_CODE if is_sparse(X) else min(MAX_CODE, _CELLS_AT_ONCE // pool.n_columns)
    return n_rows // recipe.sampling.n_draws


def _sampled_table(
    X: Array, pool: Pool, recipe: Recipe
) -> tuple[Array, Array, Callable[[int], Array]]:
    """A table for some trees, its rows' numbers in `X`, and where each tree's draws are in it."""
    seeds = recipe.seeds[:, None]
    if takes_whole_table(pool, recipe):
        part = X if pool.kept is None else matrix_rows(X, pool.kept)
        rows = np.arange(pool.n_rows) if pool.kept is None else pool.kept
        return part, rows, lambda tree: pool._replace(kept=None).rows(seeds[tree], recipe.sampling)
    drawn = np.array([pool.rows(seed, recipe.sampling) for seed in seeds])
    if pool.columns_per_tree == pool.n_columns:
        rows, positions = np.unique(drawn, return_inverse=True)
        return matrix_rows(X, rows), rows, positions.reshape(drawn.shape).__getitem__

    # Each tree gets a copy of its rows, in which the columns that it may not use are constant.
    owned = drawn + X.shape[0] * np.arange(len(seeds))[:, None]
    copies, positions = np.unique(owned, return_inverse=True)
    owner, rows = np.divmod(copies, X.shape[0])
    allowed = np.zeros((len(seeds), pool.n_columns), bool)
    np.put_along_axis(allowed, np.array([pool.columns(seed) for seed in seeds]), True, axis=1)
    part = matrix_rows(X, rows)
    if is_sparse(part):
        part.data[~allowed[owner.repeat(np.diff(part.indptr)), part.indices]] = 0
        part.eliminate_zeros()
    else:
        part[backend_of(part).put(~allowed[owner])] = 0
    return part, rows, positions.reshape(drawn.shape).__getitem__


def _with_every_level(part: Array, n_levels: dict[int, int]) -> Array:
    """Add rows that no tree draws, so that a level's code does not depend on what is drawn."""
    backend, height = backend_of(part), max(n_levels.values())
    xp, extra = backend.xp, matrix_rows(part, np.zeros(height, np.int64))
    for column, count in n_levels.items():
        extra[:, column] = xp.astype(backend.arange(height) % max(count, 1), part.dtype)
    return xp.concat([part, extra])


def with_path_lengths(forest: Forest) -> Forest:
    forest = forest.at(HOST)
    outline, statistics = outline_of(forest), forest.statistics
    depth = _steps_to_nodes(forest, outline) if forest.routes.categories.size else outline.depth
    lengths = depth[~outline.is_split] + expected_path_length(statistics.n_rows)
    # Gains and impurities describe the made-up target, and would only mislead.
    blank = {name: np.zeros_like(forest.arrays[name]) for name in ("gain", "impurity")}
    return Forest(forest.arrays | blank | {"values": lengths.reshape(-1, 1)}, Units(1.0, 1.0))


def _steps_to_nodes(forest: Forest, outline: Outline) -> Array:
    """Each node's depth, with a split of many categories counted for what it achieves.

    Such a split halves the rows, where a random threshold cuts anywhere. Counted as one step, it
    would shorten every row's path, and a column of IDs would make most rows outliers.
    """
    levels = [np.flatnonzero(outline.depth == d) for d in range(1, outline.depth.max() + 1)]
    n_rows = np.zeros(len(outline.depth))
    n_rows[~outline.is_split] = forest.statistics.n_rows
    for level in reversed(levels):
        np.add.at(n_rows, outline.parent[level], n_rows[level])
    usual, children = expected_path_length(n_rows), np.flatnonzero(outline.depth)
    left_to_go = (n_rows * usual)[children].reshape(-1, 2).sum(axis=1) / n_rows[outline.is_split]
    has_many = forest.routes.column < 0
    has_many[has_many] = np.diff(forest.routes.first_category) > 1
    worth = np.where(has_many, np.maximum(usual[outline.is_split] - left_to_go, 1.0), 1.0)
    steps = np.zeros(len(n_rows))
    steps[children] = worth.repeat(2)
    for level in levels:
        steps[level] += steps[outline.parent[level]]
    return steps


def with_leaves_for_new(forest: Forest, n_categories: Array) -> Forest:
    """Let a tree that starts by splitting a column's categories first set a new one apart.

    `n_categories` is zero for the columns in which a new one is no surprise. The tree gets a new
    root, whose right child is a leaf of path length 1. The other leaves keep their lengths.
    """
    arrays, routes = forest.at(HOST).arrays, forest.at(HOST).routes
    n_splits = np.diff(routes.first_split)
    tree, top = np.nonzero(np.arange(_TOP_SPLITS) < n_splits[:, None])
    column = routes.column[routes.first_split[tree] + top]
    column = np.where(column < 0, ~column, column)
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
