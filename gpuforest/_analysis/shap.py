"""SHAP values of a forest's mean prediction, in batches that fit a memory budget."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.operations import as_float64
from gpuforest._arrays.threads import even_slices, in_threads
from gpuforest._kernels.choice import analysis_kernels, scalar_kernels
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest, each_output
from gpuforest._tables.matrices import is_sparse

_BYTES_PER_SPLIT = 48
_MOST_SPLITS = 2**22
_VISITS_PER_REPORT = 2**28  # Rows times splits: about a second of a thread's time.
_GPU_VISITS_PER_REPORT = 2**33


def explain(
    kernels: Kernels,
    forest: Forest,
    X: Array,
    sources: Array,
    n_classes: int | tuple[int, ...],
    budget: int,
    report_trees: Callable[[int], object],
) -> tuple[Array, Array]:
    """float64 (rows, columns, outputs), on the kernels' backend; and the expected values.

    Those are on the host: each output's mean prediction over the trees' own samples.
    `sources` has the column that each of `X` counts for. Those columns come first in `X`.
    """
    result_backend, kernels = kernels.backend, scalar_kernels(kernels)
    backend, n_rows, n_columns = kernels.backend, X.shape[0], int(sources.max()) + 1
    expected = _expected_values(forest.at(HOST))
    # An output's class probabilities sum to one, so its commonest class follows from the others.
    by_output = each_output(np.arange(forest.n_outputs)[None], n_classes) if n_classes else []
    implied = {int(own[expected[own].argmax()]): own.tolist() for (own,) in by_output}
    outputs = [output for output in range(forest.n_outputs) if output not in implied]
    values = backend.zeros((n_rows, n_columns, forest.n_outputs), "float64")

    def add(explainer: Any, n_threads: int, task: tuple[slice, int]) -> None:
        rows, output = task
        part = backend.put(X[rows].toarray() if is_sparse(X) else X[rows, :])
        found = explainer.explain(as_float64(part.T), output, n_threads)
        values[rows, :, output] += found[:n_columns, :].T
        for at in range(n_columns, len(sources)):
            values[rows, int(sources[at]), output] += found[at, :]

    for trees in _ranges_of_trees(kernels, forest, X.shape, budget):
        module = analysis_kernels(kernels, "shap")
        explainer = module.Explainer(kernels, forest.at(backend), trees, sources)
        fitting = max(1, budget // 2 // explainer.bytes_per_row)
        n_threads = min(kernels.n_threads, fitting)
        longest = min(explainer.best_rows, fitting // n_threads)
        parts = even_slices(n_rows, longest, n_threads if n_rows > longest else 1)
        tasks = [(rows, output) for rows in parts for output in outputs]
        spare = max(1, n_threads // max(1, len(tasks)))  # These divide the trees of one task.
        in_threads(functools.partial(add, explainer, spare), tasks, n_threads)
        report_trees(len(trees))

    for output, own in implied.items():
        values[:, :, output] -= backend.xp.sum(values[:, :, own[0] : own[-1] + 1], axis=2)
    values *= forest.units.target / forest.n_trees
    return result_backend.put(values), expected * forest.units.target


def _ranges_of_trees(
    kernels: Kernels, forest: Forest, shape: tuple[int, int], budget: int
) -> Iterator[range]:
    """Each range is short enough to show progress, yet costs more than adding up its results."""
    on_gpu = not kernels.backend.is_host
    visits = _GPU_VISITS_PER_REPORT if on_gpu else _VISITS_PER_REPORT * kernels.n_threads
    wanted = max(visits // shape[0], 4 * shape[1])
    n_splits = min(wanted, _MOST_SPLITS, budget // 2 // _BYTES_PER_SPLIT)
    first_split, start = to_host(forest.routes.first_split), 0
    while start < forest.n_trees:
        last = np.searchsorted(first_split, first_split[start] + n_splits, side="right") - 1
        stop = max(start + 1, int(last))
        yield range(start, stop)
        start = stop


def _expected_values(forest: Forest) -> Array:
    total = np.zeros(forest.n_outputs)
    for tree in map(forest.tree, range(forest.n_trees)):
        weight = tree.statistics.weight / tree.statistics.weight.sum()
        label, _ = tree.decode_leaves(*tree.all_leaves())
        is_pure = label >= 0  # The other leaves have the rows of values, in order.
        total += np.bincount(label[is_pure], weight[is_pure], forest.n_outputs)
        total += np.einsum("l,lo->o", weight[~is_pure], tree.leaf_values.values)
    return total / forest.n_trees
