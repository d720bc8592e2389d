"""The sets that categorical splits store, and the side that takes every other category.

The search places only the categories that a node holds. The others, whether rare or new, take
the side that is chosen here. Rows with a missing value only break a tie in that choice.
"""

import itertools
from collections.abc import Iterator

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import running_total, scatter, take, take_each, where_true
from gpuforest._kernels.contract import EncodedTable, Samples, Slices, Splits
from gpuforest._rules.binning import MISSING
from gpuforest._rules.categories import MAX_ORDERED_CATEGORIES
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._training.recipe import Job

_THIN_ROWS_PER_CATEGORY = 2
"""With fewer rows than this for each category of a node, one more category is no surprise."""


def columns_with_missing(table: EncodedTable, categorical: tuple[int, ...]) -> Array | None:
    """Compute `Job.has_missing`."""
    if not categorical:
        return None
    has_missing = backend_of(table.codes).xp.min(table.codes, axis=0) == MISSING
    return has_missing if to_host(has_missing)[list(categorical)].any() else None


def side_of(nodes: Slices, splits: Splits, is_left: Array) -> Slices:
    xp = backend_of(nodes.size).xp
    return Slices(
        xp.where(is_left, nodes.start, nodes.start + splits.left_size),
        xp.where(is_left, splits.left_size, nodes.size - splits.left_size),
    )


def count_missing(job: Job, samples: Samples, nodes: Slices, columns: Array) -> Array:
    """int64: each node's rows that have no value in its column."""
    xp = job.kernels.backend.xp
    own = where_true(take(job.has_missing, columns))
    if not own.shape[0]:
        return job.kernels.backend.zeros(nodes.size.shape, "int64")
    runs = _in_runs(samples, take_each(nodes, own), take(columns, own))
    counts = xp.concat([job.kernels.count_missing(job.table, samples, *run) for run in runs])
    return scatter("add", own, counts, nodes.size.shape[0], 0)


def sends_others_left(
    job: Job, samples: Samples, nodes: Slices, splits: Splits, n_missing: Array, draw: Array
) -> Array:
    """Whether the categories that a node does not hold go left. `draw` is uniform in [0, 1).

    They take the side with more rows. Among many categories they are common, so the side is drawn
    in proportion to its rows, and a forest averages over both. For a node with no missing value,
    the search has already chosen such a side, as `missing_left`.

    In an isolation tree they take the side with fewer rows, where paths are shorter.
    """
    xp, usual = job.kernels.backend.xp, splits.missing_left
    n_rows = nodes.size - n_missing
    n_left = splits.left_size - n_missing * to_int(splits.missing_left)
    if job.has_missing is not None:
        are_many = take(xp.diff(job.table.codebook.first), splits.column) > MAX_ORDERED_CATEGORIES
        excess = to_float(n_left) - to_float(n_rows) * xp.where(are_many, draw, 0.5)
        usual = xp.where((n_missing > 0) & (excess != 0.0), excess > 0.0, usual)
    if not job.recipe.isolates:
        return usual
    n_categories = xp.diff(category_sets(job, samples, nodes, splits.column)[0])
    is_thin = n_rows < _THIN_ROWS_PER_CATEGORY * n_categories
    return xp.where(is_thin, usual, 2 * n_left < n_rows)


def category_sets(job: Job, samples: Samples, nodes: Slices, columns: Array) -> tuple[Array, Array]:
    """`first_category` and `categories` for the categories that some nodes hold."""
    backend, codebook = job.kernels.backend, job.table.codebook
    xp = backend.xp
    sizes, categories = [], []
    for run, own in _in_runs(samples, nodes, columns):
        keys = xp.sort(job.kernels.category_keys(job.table, samples, run, own), stable=False)
        is_first = xp.concat([backend.full(1, True, "bool"), keys[1:] != keys[:-1]])
        keys = keys[is_first & (keys & 0xFFFFFFFF != MISSING)]
        node, code = keys >> 32, keys & 0xFFFFFFFF
        entry = take(codebook.first, take(own, node)) + code - 1
        categories.append(xp.astype(take(codebook.least, entry), xp.int32))
        sizes.append(xp.diff(xp.searchsorted(node, backend.arange(own.shape[0] + 1))))
    return running_total(xp.concat(sizes)), xp.concat(categories)


def _in_runs(samples: Samples, nodes: Slices, columns: Array) -> Iterator[tuple[Slices, Array]]:
    """Take the nodes a few at a time, to bound memory: each row is in one node at every depth."""
    backend = backend_of(nodes.size)
    ends, per_run = running_total(nodes.size), samples.entry.shape[0] // 2 + 1
    marks = backend.arange(int(ends[-1]) // per_run + 2) * per_run
    bounds = sorted(set(to_host(backend.xp.searchsorted(ends[:-1], marks)).tolist()))
    for first, stop in itertools.pairwise(bounds):
        run = backend.arange(stop - first) + first
        yield take_each(nodes, run), take(columns, run)
