"""A whole fit: encode the table once, then draw, grow and assemble the trees batch by batch."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import each_in_threads
from gpuforest._kernels.contract import Codebook, Kernels, Table
from gpuforest._model.forest import Forest
from gpuforest._rules.draws import column_shuffles
from gpuforest._training import bootstrap, levels, planning
from gpuforest._training.assembly import assemble
from gpuforest._training.codebook import code_dtype, make_codebook
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.scaling import rescale
from gpuforest._training.stages import stage


def train(
    kernels: Kernels,
    X: Array,
    targets: Targets,
    recipe: Recipe,
    budget: int,
    report_trees: Callable[[int], object],
) -> Forest:
    """Grow a forest on `X`, a float matrix in the kernels' place, within `budget` bytes."""
    place = kernels.place
    with stage("encode", place):
        targets, units = rescale(targets)
        table, codebook = _encode(kernels, X, targets)
        rows = bootstrap.undrawn_samples(place, targets)
    min_decrease = recipe.limits.min_impurity_decrease / units.target / units.target
    limits = recipe.limits._replace(min_impurity_decrease=min(min_decrease, 1e9))
    plan = planning.plan_batches(kernels, table, recipe, budget)
    cancelled = threading.Event()

    def check_cancelled() -> None:
        if cancelled.is_set():
            raise CancelledError

    def grow_batch(trees: range) -> Forest:
        seeds = recipe.seeds[trees.start : trees.stop]
        with stage("bootstrap", place):
            samples, roots = bootstrap.list_samples(
                bootstrap.draw_counts(kernels, seeds, X.shape[0], recipe.sampling), rows
            )
            batch = kernels.start(table, recipe.search, samples, plan.threads_per_batch)
        grown = levels.grow(batch, roots, seeds, limits, check_cancelled)
        with stage("assemble", place):
            return assemble(grown, batch, codebook, targets.n_classes, units)

    def reported(forests: Iterator[Forest]) -> Iterator[Forest]:
        for forest in forests:
            report_trees(forest.n_trees)
            yield forest

    try:
        with contextlib.closing(each_in_threads(grow_batch, plan.batches, plan.n_workers)) as parts:
            return Forest.join(reported(parts))
    finally:
        cancelled.set()  # After an error or Ctrl-C, the other threads stop at their next level.


def _encode(kernels: Kernels, X: Array, targets: Targets) -> tuple[Table, Codebook]:
    place = kernels.place
    codebook = make_codebook(X, kernels.n_threads)
    n_columns = X.shape[1]
    shuffles = column_shuffles(n_columns)
    table = Table(
        codes=kernels.encode(X, codebook, code_dtype(codebook)),
        weights=place.put(np.empty(0) if targets.weights is None else targets.weights),
        shuffles=place.put(shuffles),
        n_shuffles=shuffles.shape[0] // n_columns,
        n_columns=n_columns,
        n_classes=targets.n_classes,
    )
    return table, codebook
