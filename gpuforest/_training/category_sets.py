"""The sets that categorical splits store, and the side that takes every other category.

The search places only the categories that a node holds. After a split by rank, the tree's other
categories go by their ranks too, unless the set would be far larger than the node. All the rest,
whether rare or new, take the side that is chosen here. Missing values only break a tie in that.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import running_total, scatter, take, take_each, where_true
from gpuforest._kernels.contract import CATEGORICAL, EncodedTable, Samples, Slices, Splits
from gpuforest._kernels.slices import order_starts, spread_out
from gpuforest._model.forest import Routes
from gpuforest._rules.binning import MISSING
from gpuforest._rules.categories import MAX_ORDERED_CATEGORIES, SUBSET_CODE
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._training.ordered_columns import user_columns
from gpuforest._training.recipe import Job

_THIN_ROWS_PER_CATEGORY = 2
"""With fewer rows than this for each category of a node, one more category is no surprise."""
_MOST_LISTED_PER_ROW = 4
"""This keeps a model's size in proportion to its rows, however many categories there are."""


class CategorySplits(NamedTuple):
    """Some splits, with their nodes."""

    nodes: Slices
    tree: Array
    splits: Splits
    draw: Array
    """Uniform in [0, 1). None if no split needs it."""

    def only(self, index: Array) -> "CategorySplits":
        nodes, splits = take_each(self.nodes, index), take_each(self.splits, index)
        draw = None if self.draw is None else take(self.draw, index)
        return CategorySplits(nodes, take(self.tree, index), splits, draw)


def columns_with_missing(table: EncodedTable, categorical: tuple[int, ...]) -> Array | None:
    """Compute `Job.has_missing`."""
    if not categorical:
        return None
    has_missing = backend_of(table.codes).xp.min(table.codes, axis=0) == MISSING
    return has_missing if to_host(has_missing)[list(categorical)].any() else None


def with_category_sets(job: Job, routes: Routes, samples: Samples, found: CategorySplits) -> Routes:
    """`found` has all the splits of `routes`. One on "missing or not" needs no set."""
    xp = job.kernels.backend.xp
    own = where_true(take(job.table.kinds, routes.column) == CATEGORICAL)
    n_missing, column = xp.zeros_like(own), user_columns(job, routes.column)
    if job.has_missing is not None:
        sides = take_each(_side_of(found.nodes, found.splits, routes.missing_left), own)
        n_missing = _count_missing(job, samples, sides, take(routes.column, own))
        has_set = where_true(n_missing < sides.size)
        own, n_missing = take(own, has_set), take(n_missing, has_set)
    if not own.shape[0]:
        return routes._replace(column=column)
    found = found.only(own)
    start = order_starts(job.table, found.tree, found.splits.column)
    start = xp.where(found.splits.left_code == SUBSET_CODE, -1, start)  # Keep the splits by rank.
    others_left = _sends_others_left(job, samples, found, n_missing, start >= 0)
    listed, by_rank = _side_of(found.nodes, found.splits, ~others_left), None
    if job.ranked_codes is not None:
        by_rank = _ranks_on_side(found, start, job.ranked_codes, ~others_left)
        listed = listed._replace(size=xp.where(by_rank.size > 0, 0, listed.size))
    first, categories = _category_sets(job, samples, listed, found.splits.column, by_rank)

    has_set = scatter("add", own, xp.ones_like(own), column.shape[0], 0) > 0
    missing_left = xp.asarray(routes.missing_left, copy=True)
    follows_others = (start >= 0) & (n_missing == 0)
    missing_left[has_set] = xp.where(follows_others, others_left, found.splits.missing_left)
    return routes._replace(
        column=xp.where(has_set, ~column, column),
        threshold=xp.where(has_set, to_float(running_total(has_set)[:-1]), routes.threshold),
        missing_left=missing_left,
        first_category=first,
        categories=categories,
        categories_left=~others_left,
    )


def _ranks_on_side(found: CategorySplits, start: Array, ranked: Array, is_left: Array) -> Slices:
    """The slice of `ranked` on one side of each split by rank. It is empty if it is too long."""
    xp, splits = backend_of(start).xp, found.splits
    last_left = (to_int(splits.left_code) + splits.right_code) // 2
    size = xp.where(is_left, last_left, take(ranked, xp.maximum(start, 0)) - last_left)
    is_listed = (start >= 0) & (size <= _MOST_LISTED_PER_ROW * to_int(found.nodes.size))
    return Slices(start + 1 + xp.where(is_left, 0, last_left), xp.where(is_listed, size, 0))


def _side_of(nodes: Slices, splits: Splits, is_left: Array) -> Slices:
    xp = backend_of(nodes.size).xp
    return Slices(
        xp.where(is_left, nodes.start, nodes.start + splits.left_size),
        xp.where(is_left, splits.left_size, nodes.size - splits.left_size),
    )


def _count_missing(job: Job, samples: Samples, nodes: Slices, columns: Array) -> Array:
    """int64: each node's rows that have no value in its column."""
    xp = job.kernels.backend.xp
    own = where_true(take(job.has_missing, columns))
    if not own.shape[0]:
        return job.kernels.backend.zeros(nodes.size.shape, "int64")
    runs = (take(own, run) for run in _in_runs(samples, take(nodes.size, own)))
    parts = ((take_each(nodes, run), take(columns, run)) for run in runs)
    counts = xp.concat([job.kernels.count_missing(job.table, samples, *part) for part in parts])
    return scatter("add", own, counts, nodes.size.shape[0], 0)


def _sends_others_left(
    job: Job, samples: Samples, found: CategorySplits, n_missing: Array, by_rank: Array
) -> Array:
    """Whether the categories that a set does not list go left.

    They take the side with more rows. Among many categories they are common, so the side is drawn
    in proportion to its rows, and a forest averages over both. For a node with no missing value,
    a search by mean or at random has already chosen such a side, as `missing_left`.

    In an isolation tree they take the side with fewer rows, where paths are shorter.
    """
    xp, (nodes, _, splits, draw) = job.kernels.backend.xp, found
    usual = splits.missing_left
    n_rows = nodes.size - n_missing
    n_left = splits.left_size - n_missing * to_int(splits.missing_left)
    if draw is not None:
        are_many = take(xp.diff(job.table.codebook.first), splits.column) > MAX_ORDERED_CATEGORIES
        excess = to_float(n_left) - to_float(n_rows) * xp.where(are_many | by_rank, draw, 0.5)
        usual = xp.where(((n_missing > 0) | by_rank) & (excess != 0.0), excess > 0.0, usual)
    if not job.recipe.isolates:
        return usual
    n_categories = xp.diff(_category_sets(job, samples, nodes, splits.column)[0])
    is_thin = n_rows < _THIN_ROWS_PER_CATEGORY * n_categories
    return xp.where(is_thin, usual, 2 * n_left < n_rows)


def _category_sets(
    job: Job, samples: Samples, nodes: Slices, columns: Array, added: Slices | None = None
) -> tuple[Array, Array]:
    """`first_category` and `categories` for the categories that some nodes hold.

    `added` has a slice of `job.ranked_codes` to add to each set.
    """
    backend, codebook = job.kernels.backend, job.table.codebook
    xp = backend.xp
    sizes, categories = [], []
    for run in _in_runs(samples, nodes.size if added is None else nodes.size + added.size):
        own = take(columns, run)
        keys = job.kernels.category_keys(job.table, samples, take_each(nodes, run), own)
        if added is not None:
            node, index = spread_out(take_each(added, run))
            keys = xp.concat([keys, node << 32 | to_int(take(job.ranked_codes, index))])
        keys = xp.sort(keys, stable=False)
        is_first = xp.concat([backend.full(1, True, "bool"), keys[1:] != keys[:-1]])
        keys = keys[is_first & (keys & 0xFFFFFFFF != MISSING)]
        node, code = keys >> 32, keys & 0xFFFFFFFF
        entry = take(codebook.first, take(own, node)) + code - 1
        categories.append(xp.astype(take(codebook.least, entry), xp.int32))
        sizes.append(xp.diff(xp.searchsorted(node, backend.arange(own.shape[0] + 1))))
    return running_total(xp.concat(sizes)), xp.concat(categories)


def _in_runs(samples: Samples, sizes: Array) -> Iterator[Array]:
    """Take the nodes a few at a time, to bound memory: each row is in one node at every depth."""
    backend = backend_of(sizes)
    ends, per_run = running_total(sizes), samples.entry.shape[0] // 2 + 1
    marks = backend.arange(int(ends[-1]) // per_run + 2) * per_run
    bounds = sorted(set(to_host(backend.xp.searchsorted(ends[:-1], marks)).tolist()))
    for first, stop in itertools.pairwise(bounds):
        yield backend.arange(stop - first) + first
