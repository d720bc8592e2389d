"""Each tree's own order of a column's categories, drawn from the posterior of their effects.

Ordering categories by their mean targets overfits those with few rows, and a random order learns
little from those with many. So a tree fits a one-way random effects model to its own sample:

    within   the pooled variance of the target inside the categories
    between  the total variance, minus `within`
    trust    between * n / (between * n + within), for a category of effective size n
    effect   trust * (category mean - overall mean) + noise * sqrt(between * (1 - trust))

It orders the categories by `effect`. With no real effect that is a random order, and with plenty of
rows it is the order by mean. No out-of-bag row has any part in it.

Every sum is of integers, so the orders are the same on every backend.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import owners, take, where_true
from gpuforest._kernels.contract import CategorySums, Samples, Slices
from gpuforest._rules import draws
from gpuforest._rules.categories import N_TERMS, TERM_SCALE
from gpuforest._rules.gains import SQUARED_ERROR
from gpuforest._rules.packing import row_of
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.ordered_columns import MOST_ORDERS
from gpuforest._training.recipe import Job, OrderedColumn, Relabeller

_NOISE = 0.5
"""In posterior standard deviations. The bootstrap already makes the trees' orders differ."""
_LEAST_COVERAGE, _FULL_COVERAGE = 0.4, 0.6
_LEAST_VARIANCE = 1e-6
_STEPS_PER_DEVIATION, _LAST_STEP = 2.0**20, 2.0**31 - 1
_CODE_BITS = 31

_BYTES_PER_SAMPLE = 112
_BYTES_PER_CATEGORY, _HELD_BYTES_PER_CATEGORY = 200, 16  # While one order is drawn, and after.


def tree_bytes(job: Job, n_samples: int) -> int:
    """The most that one tree's orders take."""
    if not job.ordered:
        return 0
    sizes = [each.n_categories + 1 for each in job.ordered]
    held = _HELD_BYTES_PER_CATEGORY * sum(sizes) + 8 * job.table.n_columns
    return held + _BYTES_PER_CATEGORY * max(sizes) + _BYTES_PER_SAMPLE * n_samples


def with_orders(
    job: Job, samples: Samples, roots: Slices, seeds: Array, group_of_row: Array | None
) -> Job:
    """The job for one batch, with the orders of its trees."""
    table, backend = job.table, job.kernels.backend
    if not job.ordered:
        return job
    xp, keys = backend.xp, draws.category_key(seeds)
    order_start, n_entries = np.full((len(seeds), table.n_columns), -1), 0
    ranks, codes, by_group = [], [], None
    if group_of_row is not None:  # One group's rows have the same label here, and others do not.
        group = to_int(take(backend.put(group_of_row), row_of(samples.entry)))
        by_group = _LabelledSamples.of(job, samples, roots, draws.uniform(draws.scramble(group)))
    for projection in range(job.ordered[-1].projection + 1):
        if job.recipe.relabeller:
            labels = _root_labels(job, job.recipe.relabeller, samples, roots, seeds)
        else:
            labels = _project(job, samples, roots, draws.hashed(keys, np.array([projection])))
        by_target = _LabelledSamples.of(job, samples, roots, labels)
        for own in (each for each in job.ordered if each.projection == projection):
            sums = by_target.sums(own)
            coverage = _coverage(sums, by_group and by_group.sums(own))
            trees = where_true(coverage > _LEAST_COVERAGE + 1e-9)  # Rounding must not decide.
            if not (n_trees := trees.shape[0]):
                continue
            key = backend.put(draws.hashed(keys, np.array([MOST_ORDERS + own.column])))
            sums = xp.take(sums, trees, axis=1)
            effects = _draw_effects(sums, take(coverage, trees), take(key, trees))
            rank, code = _sort(effects, sums[0, ...] > 0)
            order_start[to_host(trees), own.column] = n_entries + rank.shape[1] * np.arange(n_trees)
            n_entries += n_trees * rank.shape[1]
            ranks.append(xp.reshape(rank, (-1,)))
            codes.append(xp.reshape(code, (-1,)))
    if not ranks:
        return job
    table = table._replace(order_start=backend.put(order_start), category_rank=xp.concat(ranks))
    return job._replace(table=table, ranked_codes=xp.concat(codes))


def _root_labels(job: Job, own: Relabeller, samples: Samples, roots: Slices, seeds: Array) -> Array:
    """The labels on which the roots will be split."""
    keys = job.kernels.backend.put(draws.root_key(seeds))
    labels = own.labels(NodeRows(job.kernels, job.task, samples, roots, keys))
    return labels[0] if own.has_losses else labels


def _project(job: Job, samples: Samples, roots: Slices, keys: Array) -> Array:
    """One number for each sample: its target, or a random mix of its classes and outputs."""
    task, backend = job.task, job.kernels.backend
    row = row_of(samples.entry)
    if len(task.outputs) == 1 and task.n_classes <= 2:
        return take(task.outputs[0].values, row)
    tree, total = owners(roots.size), backend.zeros(row.shape, "float64")
    for number, output in enumerate(task.outputs):
        key = take(backend.put(draws.hashed(keys, np.array([number]))), tree)
        values = take(output.values, row)
        if output.n_classes:
            total += draws.normal(draws.hashed(key, to_int(values)))
        else:
            total += draws.normal(key) * values
    return total


class _LabelledSamples(NamedTuple):
    """The samples of a batch with one number each, to be summed by category."""

    job: Job
    samples: Samples
    roots: Slices
    scales: Array

    @classmethod
    def of(cls, job: Job, samples: Samples, roots: Slices, labels: Array) -> "_LabelledSamples":
        xp, samples = job.kernels.backend.xp, samples._replace(target=labels + 0.0)
        weight, mean, variance = job.kernels.summarise(samples, roots, SQUARED_ERROR)
        deviation = xp.sqrt(xp.where(variance > 0.0, variance, 1.0))
        return cls(job, samples, roots, xp.stack([mean, 1.0 / deviation, 1.0 / weight], axis=1))

    def sums(self, ordered: OrderedColumn) -> Array:
        """int64 (terms, trees, categories). See `category_terms`. Missing values are left out."""
        kernels, shape = self.job.kernels, (self.scales.shape[0], ordered.n_categories + 1)
        out = kernels.backend.zeros((N_TERMS, *shape), "int64")
        request = CategorySums(ordered.column, self.scales, out)
        kernels.add_category_terms(self.job.table.codes, self.samples, self.roots, request)
        return out[:, :, 1:]


def _total(values: Array) -> Array:
    """float64 (trees, 1): the sum over the categories, in integers."""
    return to_float(backend_of(values).xp.sum(to_int(values), axis=1, keepdims=True))


def _coverage(sums: Array, of_groups: Array | None) -> Array:
    """float64 (trees): the fraction of the weight in categories of more than one row, or group.

    This estimates the probability that a new row's category is known (Good, 1953). Where it is low,
    as in a column of IDs, an order would only let a tree memorise its sample.
    """
    xp, weight = backend_of(sums).xp, sums[0, ...]
    if of_groups is None:
        is_shared = xp.square(to_float(weight)) > to_float(sums[3, ...]) * (1.01 * TERM_SCALE)
    else:
        size, moment, square, _ = xp.unstack(to_float(of_groups))
        is_shared = square * size - moment * moment > size * size * _LEAST_VARIANCE
    return (_total(xp.where(is_shared, weight, 0)) / xp.maximum(_total(weight), 1.0))[:, 0]


def _draw_effects(sums: Array, coverage: Array, keys: Array) -> Array:
    """float64 (trees, categories), in standard deviations of the effects."""
    backend = backend_of(sums)
    xp = backend.xp
    total_weight, total_moment, total_square = (_total(sums[term, ...]) for term in range(3))
    weight, moment = xp.maximum(to_float(sums[0, ...]), 1.0), to_float(sums[1, ...])
    mean, overall = moment / weight, total_moment / total_weight
    row_weight = to_float(sums[3, ...]) * TERM_SCALE / weight  # Of a typical row in the category.
    row_weight = xp.minimum(xp.maximum(row_weight, 1.0), weight) * to_float(sums[0, ...] > 0)

    explained = _total(xp.minimum(moment * mean, TERM_SCALE))
    freedom = xp.maximum(total_weight - _total(row_weight), 1.0)
    within = xp.maximum(total_square - explained, 0.0) / freedom
    between = xp.maximum(total_square / total_weight - overall * overall - within, _LEAST_VARIANCE)

    trust = between * weight / (between * weight + within * row_weight)
    usable = (coverage[:, None] - _LEAST_COVERAGE) / (_FULL_COVERAGE - _LEAST_COVERAGE)
    trust = trust * xp.minimum(usable, 1.0)
    noise = draws.normal(draws.hashed(keys[:, None], backend.arange(sums.shape[2])))
    spread = xp.sqrt(1.0 + _LEAST_VARIANCE - trust)  # Some noise remains, to break ties.
    return trust * (mean - overall) / xp.sqrt(between) + _NOISE * noise * spread


def _sort(effects: Array, is_held: Array) -> tuple[Array, Array]:
    """int32 (trees, codes): each code's rank, and each rank's code. See `Job.ranked_codes`."""
    backend = backend_of(effects)
    xp, numbers = backend.xp, backend.arange(effects.shape[1]) + 1

    def sorted_by(key: Array) -> Array:
        packed = xp.sort(key << _CODE_BITS | numbers, axis=1, stable=False)
        return packed & (2**_CODE_BITS - 1)

    steps = xp.maximum(xp.minimum(effects * _STEPS_PER_DEVIATION, _LAST_STEP - 1), -_LAST_STEP)
    code = sorted_by(to_int(xp.where(is_held, steps, _LAST_STEP)))
    n_held = xp.sum(to_int(is_held), axis=1, keepdims=True)
    parts = (xp.zeros_like(n_held), sorted_by(code)), (n_held, code)
    rank, code = (xp.astype(xp.concat(part, axis=1), xp.int32) for part in parts)
    return rank, code
