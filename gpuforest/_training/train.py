"""A whole fit: encode the table once, then draw, grow and assemble the trees batch by batch."""

import contextlib
import copy
from collections.abc import Callable, Generator

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import check_cancelled, each_in_threads, interruptibly
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._training import bootstrap, levels, planning
from gpuforest._training.assembly import assemble
from gpuforest._training.category_sets import columns_with_missing
from gpuforest._training.job import Job
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.stages import stage
from gpuforest._training.table import make_table
from gpuforest._training.task import make_task


def train(
    kernels: Kernels,
    X: Array,
    targets: Targets,
    recipe: Recipe,
    budget: int,
    report_trees: Callable[[int], object],
    counts_of: Callable[[range], Array] | None = None,
) -> Forest:
    """Grow a forest within `budget` bytes. It is on the host if a GPU has no room for it.

    `X` is a float matrix in the kernels' place, a canonical CSR array on the host, or `Encoded`.
    `counts_of` stands in for the bootstrap: it gives int32 (trees, rows) for a range of the trees.
    """
    backend = kernels.backend
    is_slow = backend.is_host and planning.has_long_steps(X.shape, targets)
    planned = recipe.for_planning()
    job = interruptibly(lambda: _prepare(kernels, X, targets, planned, budget), is_slow)
    plan = planning.plan_batches(job, budget)
    parts: list[Forest] = []

    def draw(trees: range) -> Array:
        seeds = recipe.seeds[trees.start : trees.stop]
        return bootstrap.draw_counts(kernels, seeds, X.shape[0], recipe.sampling)

    def keep(part: Forest) -> None:
        if not parts:
            planning.refuse_vast_forest(part, len(recipe.seeds), budget)
        parts.append(part)
        report_trees(part.n_trees)

    while (cause := _grow(_batches(job, plan, counts_of or draw, is_slow), keep)) is not None:
        # No tree depends on its batch, so the rest can grow in smaller ones.
        n_grown = sum(part.n_trees for part in parts)
        has_moved = _move_to_host(parts)
        if plan.is_least and not has_moved:
            raise MemoryError(
                f"Growing one tree needs about {planning.least_bytes(job)} bytes, and "
                f"{backend.name} ran out of memory after {n_grown} trees. Free some, or lower "
                f"max_samples or max_depth. {cause}"
            )
        plan = plan.halved(range(n_grown, len(recipe.seeds)))
    del job  # Joining the parts needs the room.
    if not backend.is_host:
        n_bytes = sum(map(planning.forest_bytes, parts))
        if parts[0].backend != backend or n_bytes > backend.free_bytes():
            _move_to_host(parts)
    forest = Forest.join((parts.pop(0) for _ in range(len(parts))), kernels.n_threads)
    backend.finish()
    return forest


def _prepare(kernels: Kernels, X: Array, targets: Targets, recipe: Recipe, budget: int) -> Job:
    with stage("encode", kernels.backend):
        task = make_task(kernels.backend, targets, recipe)
        planning.refuse_before_encoding(kernels, X, task, recipe, budget)
        encoder = copy.copy(kernels)
        encoder.n_threads = planning.encoding_threads(kernels, X, budget)
        table = make_table(encoder, X, task, recipe, budget)
        return Job(kernels, table, task, recipe, columns_with_missing(table, recipe.categorical))


def _batches(
    job: Job, plan: planning.Plan, counts_of: Callable[[range], Array], is_slow: bool
) -> Generator[Forest, None, None]:
    kernels, table, task, recipe, _ = job
    backend = kernels.backend

    def grow_batch(trees: range) -> Forest:
        seeds = recipe.seeds[trees.start : trees.stop]
        with stage("bootstrap", backend):
            counts = counts_of(trees)
            samples, roots = bootstrap.list_samples(kernels, counts, task, recipe.balance_each_tree)
            batch = kernels.start(table, recipe.search, samples, plan.threads_per_batch)
            del counts, samples
        grown = levels.grow(job, batch, roots, seeds, check_cancelled)
        with stage("assemble", backend):
            return assemble(job, grown, batch.samples, seeds)

    return each_in_threads(grow_batch, plan.batches, plan.n_workers, is_slow)


def _grow(batches: Generator[Forest, None, None], keep: Callable[[Forest], None]) -> str | None:
    """Say why memory ran out, if it did. The error itself would keep its batch's arrays alive."""
    try:
        with contextlib.closing(batches):
            for part in batches:
                keep(part)
    except MemoryError as error:  # CuPy's is one too.
        return str(error)
    return None


def _move_to_host(parts: list[Forest]) -> bool:
    """Whether that frees any memory on a GPU."""
    on_gpu = [at for at, part in enumerate(parts) if not part.backend.is_host]
    for at in on_gpu:
        parts[at] = parts[at].at(HOST)
    return bool(on_gpu)
