"""The rows of each tree. Counts are redrawn from the seeds when needed, never stored."""

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import contiguous, owners, scatter, take
from gpuforest._kernels.contract import Kernels, Samples, Slices
from gpuforest._rules import draws
from gpuforest._rules.packing import count_of, row_of
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._training.recipe import Sampling
from gpuforest._training.task import Task

_OUTPUTS_BETWEEN_RESCALINGS = 12
_LEAST_FACTOR = 2.0**-300


def draw_counts(kernels: Kernels, seeds: Array, n_rows: int, sampling: Sampling) -> Array:
    """int32 (trees, rows): how often the tree of each seed draws each row, or the row's group."""
    backend = kernels.backend
    xp = backend.xp
    if (groups := sampling.groups) is not None:
        counts = draw_counts(kernels, seeds, groups.n_groups, sampling._replace(groups=None))
        never_drawn = backend.zeros((seeds.shape[0], 1), "int32")
        counts = xp.concat([counts, never_drawn], axis=1)
        return contiguous(xp.take(counts, backend.put(groups.of_row), axis=1))
    keys = backend.put(draws.sample_key(seeds))
    if sampling.with_replacement:
        return kernels.draw_counts(keys, n_rows, sampling.n_draws)
    if sampling.n_draws == n_rows:
        return backend.full((seeds.shape[0], n_rows), 1, "int32")
    ranks = draws.hashed(keys[:, None], backend.arange(n_rows))  # Distinct within a tree.
    first_left_out = xp.sort(ranks, axis=1, stable=False)[:, sampling.n_draws, None]
    return xp.astype(ranks < first_left_out, xp.int32)


def list_samples(
    kernels: Kernels, counts: Array, task: Task, balance: bool
) -> tuple[Samples, Slices]:
    """The rows with a count above zero, tree after tree, and each tree's slice of them."""
    samples, bounds = kernels.list_drawn(counts, task.rows)
    roots = Slices(bounds[:-1], bounds[1:] - bounds[:-1])
    if balance:
        row, count = row_of(samples.entry), count_of(samples.entry)
        factor = _balancing_factors(task, owners(roots.size), row, count, counts.shape[0])
        weight = samples.weight if samples.weight.shape[0] else to_float(count)
        samples = samples._replace(weight=factor * weight)
    return samples, roots


def _balancing_factors(task: Task, tree: Array, row: Array, count: Array, n_trees: int) -> Array:
    """For each sample, what gives the classes that its tree drew equal shares of the draws."""
    xp = backend_of(row).xp
    factor: Array = 1.0
    for at, output in enumerate(task.outputs):
        if at and at % _OUTPUTS_BETWEEN_RESCALINGS == 0:  # Or the product would leave float64.
            factor = factor / take(scatter("maximum", tree, factor, n_trees, 0.0), tree)
            factor = xp.where(factor < _LEAST_FACTOR, _LEAST_FACTOR, factor)
        cell = tree * output.n_classes + to_int(take(output.values, row))
        drawn = scatter("add", cell, count, n_trees * output.n_classes, 0)
        by_tree = xp.reshape(drawn, (n_trees, output.n_classes))
        share = to_float(xp.sum(by_tree, axis=1)) / to_float(xp.count_nonzero(by_tree, axis=1))
        factor = factor * (take(share, tree) / to_float(take(drawn, cell)))
    return factor
