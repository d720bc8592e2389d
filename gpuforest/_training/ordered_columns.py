"""Which categorical columns the trees put in an order. See `category_orders` for how they do.

Several classes or outputs have no single best order. A column is then copied a few times in the
encoded table, and each copy is ordered by another random projection of the targets.
"""

from collections.abc import Sequence

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import bytes_of, take
from gpuforest._kernels.contract import CATEGORICAL, Codebook, blank_codes
from gpuforest._rules import draws
from gpuforest._training.recipe import Job, OrderedColumn

_CATEGORIES_PER_ORDER = 8
"""A column with no more than this needs no order: even small nodes can sort it by mean."""
MOST_ORDERS = 6


def planned(job: Job, n_categories: Sequence[int]) -> Job:
    """The job with its ordered columns. The copies are counted, but are not yet in its table."""
    recipe, n_columns = job.recipe, job.table.n_columns
    n_dimensions = sum(n if (n := output.n_classes) > 2 else 1 for output in job.task.outputs)
    most = 0 if recipe.isolates else 1 if recipe.relabeller else min(n_dimensions, MOST_ORDERS)
    many = [at for at in recipe.categorical if n_categories[at] > _CATEGORIES_PER_ORDER]
    ordered, width = [], n_columns
    for projection in range(most):
        for source in many:
            if n_categories[source] > projection * _CATEGORIES_PER_ORDER:
                column, width = (width, width + 1) if projection else (source, width)
                ordered.append(OrderedColumn(column, n_categories[source], projection, source))
    # Every column keeps its chance of being a candidate.
    max_features = (2 * recipe.splitting.max_features * width + n_columns) // (2 * n_columns)
    recipe = recipe._replace(
        splitting=recipe.splitting._replace(max_features=max_features),
        categorical=(*recipe.categorical, *range(n_columns, width)),
    )
    table = job.table._replace(n_columns=width)
    return job._replace(table=table, recipe=recipe, ordered=tuple(ordered))


def with_ordered_columns(job: Job) -> Job:
    """Choose the columns that trees order, and append the copies of them to the table."""
    if not job.recipe.categorical:
        return job
    backend, old = job.kernels.backend, job.table
    first = to_host(old.codebook.first)
    job = planned(job, np.diff(first).tolist())
    sources = _copied(job)
    if not sources:
        return job
    xp, n_columns = backend.xp, job.table.n_columns
    codes = blank_codes(backend, old.n_rows, n_columns, f"uint{xp.iinfo(old.codes.dtype).bits}")
    codes[:, : old.n_columns] = old.codes[:, : old.n_columns]
    for column, source in enumerate(sources, old.n_columns):
        codes[:, column] = old.codes[:, source]
    parts = [slice(None), *(slice(int(first[at]), int(first[at + 1])) for at in sources)]
    least, greatest = (xp.concat([values[part] for part in parts]) for values in old.codebook[1:])
    first = np.append(first, first[-1] + np.cumsum(np.diff(first)[sources]))
    shuffles = draws.column_shuffles(n_columns)
    table = job.table._replace(
        codes=codes,
        codebook=Codebook(backend.put(first), least, greatest),
        kinds=xp.concat([old.kinds, backend.full(len(sources), CATEGORICAL, "int8")]),
        shuffles=backend.put(shuffles),
        n_shuffles=len(shuffles) // n_columns,
        row_width=codes.shape[1],
    )
    return job._replace(table=table)


def copying_bytes(job: Job) -> int:
    """At most what the table without its copies takes, while `with_ordered_columns` holds both."""
    return bytes_of((job.table.codes, job.table.codebook)) if _copied(job) else 0


def user_columns(job: Job, column: Array) -> Array:
    """Replace each copy of a column by its source."""
    sources = _copied(job)
    if not sources:
        return column
    table = np.array([*range(job.table.n_columns - len(sources)), *sources], np.int32)
    return take(job.kernels.backend.put(table), column)


def _copied(job: Job) -> list[int]:
    """The source of each copy. The copies are the last columns of the table."""
    return [each.source for each in job.ordered if each.projection]
