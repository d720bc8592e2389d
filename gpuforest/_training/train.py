"""A whole fit: encode the table once, then draw, grow and assemble the trees batch by batch."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError

from gpuforest._arrays import Array
from gpuforest._arrays.threads import each_in_threads
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._training import bootstrap, levels, planning
from gpuforest._training.assembly import assemble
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
    """Grow a forest within `budget` bytes.

    `X` is a float matrix in the kernels' place, a canonical CSR array on the host, or `Encoded`.
    `counts_of` stands in for the bootstrap: it gives int32 (trees, rows) for a range of the trees.
    """
    place = kernels.place
    with stage("encode", place):
        task = make_task(place, targets, recipe)
        job = Job(kernels, make_table(kernels, X, task, recipe, budget), task, recipe)
    plan = planning.plan_batches(kernels, job.table, recipe, budget)
    cancelled = threading.Event()

    def check_cancelled() -> None:
        if cancelled.is_set():
            raise CancelledError

    def grow_batch(trees: range) -> Forest:
        seeds = recipe.seeds[trees.start : trees.stop]
        with stage("bootstrap", place):
            if counts_of is None:
                counts = bootstrap.draw_counts(kernels, seeds, X.shape[0], recipe.sampling)
            else:
                counts = counts_of(trees)
            samples, roots = bootstrap.list_samples(counts, task, recipe.balance_each_tree)
            batch = kernels.start(job.table, recipe.search, samples, plan.threads_per_batch)
            del counts, samples
        grown = levels.grow(job, batch, roots, seeds, check_cancelled)
        with stage("assemble", place):
            return assemble(job, grown, batch.samples, seeds)

    def reported(forests: Iterator[Forest]) -> Iterator[Forest]:
        for forest in forests:
            report_trees(forest.n_trees)
            yield forest

    try:
        with contextlib.closing(each_in_threads(grow_batch, plan.batches, plan.n_workers)) as parts:
            forest = Forest.join(reported(parts))
        place.finish()
        return forest
    finally:
        cancelled.set()  # After an error or Ctrl-C, the other threads stop at their next level.
