"""Sending rows down trees. A thread takes one row through the trees in order.

The lanes of a warp are then in the same tree, and totals are summed in the CPU's order.
"""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels import scalar
from gpuforest._kernels.cuda.compiler import THREADS, cuda, device_function, kernel, launch_each
from gpuforest._model.forest import Answers, Forest, Routes
from gpuforest._rules.primitives import element

_SHARED_OUTPUTS = 8  # Up to this many totals per row are kept in shared memory.


def find_leaves(forest: Forest, X: Array) -> Array:
    leaves = forest.place.empty((X.shape[0], forest.n_trees), "int32")
    launch_each(_find_leaves, X.shape[0], forest.routes, contiguous(X), leaves)
    return leaves


def add_answers(
    forest: Forest, X: Array, trees: range, counts: Array | None, totals: Array
) -> None:
    if counts is None:
        counts = forest.place.empty((0, 0), "int32")
    arguments = forest.routes, forest.answers, contiguous(X), (trees.start, trees.stop), counts
    shared_bytes = 8 * THREADS * forest.n_outputs if forest.n_outputs <= _SHARED_OUTPUTS else 0
    launch_each(_add_answers, X.shape[0], *arguments, totals, shared_bytes=shared_bytes)


@device_function
def _leaf_of(routes: Routes, tree: int, values: Array) -> int:
    first_split, reference = element(routes.first_split, tree), scalar.root_of(routes, tree)
    while reference >= 0:
        reference = scalar.next_reference(routes, first_split + reference, values, 0, 1)
    return ~reference


@kernel
def _find_leaves(routes: Routes, X: Array, leaves: Array) -> None:
    row = cuda.grid(1)
    if row < X.shape[0]:
        for tree in range(leaves.shape[1]):
            leaves[row, tree] = _leaf_of(routes, tree, X[row])


@kernel
def _add_answers(
    routes: Routes, answers: Answers, X: Array, trees: tuple[int, int], counts: Array, totals: Array
) -> None:
    row, width = cuda.grid(1), totals.shape[1]
    if row >= X.shape[0]:
        return
    total = totals[row]
    if width <= _SHARED_OUTPUTS:
        first = cuda.threadIdx.x * width
        total = cuda.shared.array(0, np.float64)[first : first + width]
        for output in range(width):
            total[output] = totals[row, output]
    for tree in range(trees[0], trees[1]):
        if counts.shape[0] == 0 or counts[tree - trees[0], row] == 0:
            own = scalar.answers_of(routes, answers, tree)
            scalar.add_answer(answers, own, _leaf_of(routes, tree, X[row]), total)
    if width <= _SHARED_OUTPUTS:
        for output in range(width):
            totals[row, output] = total[output]
