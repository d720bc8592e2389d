"""A whole fit: encode the table once, then draw, grow and assemble the trees batch by batch."""

import contextlib
import copy
from collections.abc import Callable, Generator
from typing import TypeAlias

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import each_in_threads, interruptibly
from gpuforest._kernels.contract import Kernels, Slices
from gpuforest._model.forest import Forest, Joiner
from gpuforest._rules.primitives import maximum
from gpuforest._tables.matrices import put_matrix
from gpuforest._training import levels, planning
from gpuforest._training.assembly import assemble
from gpuforest._training.category_orders import with_orders
from gpuforest._training.category_sets import columns_with_missing
from gpuforest._training.grown import Grown
from gpuforest._training.ordered_columns import with_ordered_columns
from gpuforest._training.recipe import Job, Recipe
from gpuforest._training.samplers import Sampler
from gpuforest._training.table import as_raw, is_quicker_raw, make_table
from gpuforest._training.targets import Targets
from gpuforest._training.task import Task

_THREADS_PER_COPIER = 8  # One thread copies finished trees about as fast as this many grow them.

Report: TypeAlias = Callable[[int], object]
"""A function that is told how many more units of work, usually trees, are done."""


def no_report(_: int) -> None:
    """Ignore progress."""


def train(
    kernels: Kernels, X: Array, targets: Targets, recipe: Recipe, budget: int, report: Report
) -> Forest:
    """Grow a forest within `budget` bytes. It is on the host if a GPU has no room for it.

    `X` is a float matrix on the kernels' backend, a canonical CSR array on the host, or `Encoded`.
    With `recipe.sampled_tables` it may be on any backend, and there are no targets.
    """
    if recipe.sampled_tables is None:
        return _train(kernels, X, targets, recipe, budget, report)
    parts = []
    for trees, table, sampler in recipe.sampled_tables.each(X, recipe.sampler, recipe.seeds):
        own, none = recipe.for_trees(trees)._replace(sampler=sampler), Targets.none(sampler.n_rows)
        forest = _train(kernels, put_matrix(kernels.backend, table), none, own, budget, report)
        parts.append(forest.at(HOST))
    return Forest.join(parts)


def _train(
    kernels: Kernels, X: Array, targets: Targets, recipe: Recipe, budget: int, report: Report
) -> Forest:
    backend = kernels.backend
    is_slow = backend.is_host and planning.has_long_steps(X.shape, targets)
    job = interruptibly(lambda: _prepare(kernels, X, targets, recipe, budget), is_slow)
    plan = planning.plan_batches(job, budget)
    joiner = Joiner(len(recipe.seeds))
    parts: list[Forest] = []  # A GPU's parts wait here, as they may have to move to the host.

    def keep(part: Forest) -> None:
        if not (parts or joiner.n_trees):
            planning.refuse_vast_forest(part, len(recipe.seeds), budget)
        if backend.is_host:
            joiner.add(part, plan.n_workers // _THREADS_PER_COPIER + 1)
        else:
            parts.append(part)
        report(part.n_trees)

    while (cause := _grow(_batches(job, plan, recipe.sampler, is_slow), keep)) is not None:
        # No tree depends on its batch, so the rest can grow in smaller ones.
        n_grown = joiner.n_trees + sum(part.n_trees for part in parts)
        has_moved = _move_to_host(parts)
        if plan.is_least and not has_moved:
            raise MemoryError(
                f"Growing one tree needs about {planning.least_bytes(job)} bytes, and "
                f"{backend.name} ran out of memory after {n_grown} trees. Free some, or lower "
                f"max_samples or max_depth. {cause}"
            )
        plan = plan.halved(range(n_grown, len(recipe.seeds)))
    if backend.is_host:
        return joiner.forest()
    del job  # Joining the parts needs its memory.
    if parts[0].backend != backend or sum(map(planning.forest_bytes, parts)) > backend.free_bytes():
        _move_to_host(parts)
    forest = Forest.join(parts.pop(0) for _ in range(len(parts)))
    backend.finish()
    return forest


def _prepare(kernels: Kernels, X: Array, targets: Targets, recipe: Recipe, budget: int) -> Job:
    is_relabelled, numbers = recipe.relabeller is not None, recipe.sampler.row_numbers
    task = Task(kernels.backend, targets, recipe.criterion, is_relabelled, numbers)
    recipe = recipe.for_planning()
    if is_quicker_raw(kernels, X, recipe):
        X = as_raw(X)
    planning.refuse_before_encoding(kernels, X, task, recipe, budget)
    encoder = copy.copy(kernels)
    encoder.n_threads = planning.encoding_threads(kernels, X, budget)
    table = make_table(encoder, X, task, recipe, budget)
    job = with_ordered_columns(Job(kernels, table, task, recipe))
    return job._replace(has_missing=columns_with_missing(job.table, recipe.categorical))


def _batches(
    job: Job, plan: planning.Plan, sampler: Sampler, is_slow: bool
) -> Generator[Forest, None, None]:
    kernels, task, recipe = job.kernels, job.task, job.recipe

    def grow_batch(trees: range) -> Forest:
        seeds = recipe.seeds[trees.start : trees.stop]
        counts, held_out = sampler.counts(kernels, seeds), None
        if sampler.holds_out:
            counts, held_out = maximum(counts, 0), counts < 0
        samples, bounds = kernels.list_drawn(counts, task.rows)
        roots = Slices(bounds[:-1], bounds[1:] - bounds[:-1])
        if recipe.balance_each_tree:
            samples = task.balanced(samples, roots)
        own = with_orders(job, samples, roots, seeds, sampler.group_of_row)
        batch = kernels.start(own.table, recipe.splitting, samples, plan.threads_per_batch)
        del counts, samples
        grown = levels.grow(job, batch, roots, seeds)
        samples = batch.samples
        del batch  # Assembling needs its memory.
        if isinstance(grown, Grown):
            grown = grown.by_tree(len(seeds))
        return assemble(own, grown, samples, seeds, held_out)

    return each_in_threads(grow_batch, plan.batches, plan.n_workers, is_slow)


def _grow(batches: Generator[Forest, None, None], keep: Callable[[Forest], None]) -> str | None:
    """Return the message if memory ran out. The error itself would keep its arrays alive."""
    try:
        with contextlib.closing(batches):
            for part in batches:
                keep(part)
                del part
    except MemoryError as error:  # CuPy's is one too.
        return str(error)
    return None


def _move_to_host(parts: list[Forest]) -> bool:
    """Return whether any memory on a GPU was freed."""
    on_gpu = [at for at, part in enumerate(parts) if not part.backend.is_host]
    for at in on_gpu:
        parts[at] = parts[at].at(HOST)
    return bool(on_gpu)
