"""TreeSHAP. A thread takes one row through one tree at a time, and several trees run at once.

The order of a tree's splits does not depend on the row, so a warp never diverges, and its loads
and stores are coalesced. Each thread has its own totals, so no sum depends on timing.

One thread may need seconds for a large tree, and Windows ends a launch after two. So each launch
takes only some steps, and the next goes on from there.
"""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch, launch_each
from gpuforest._kernels.cuda.intrinsics import keep_loops_rolled
from gpuforest._kernels.scalar.shap import Lanes, PlainExplainer, ShapTrees, explain_steps
from gpuforest._kernels.scalar.shap_paths import PathStatistics, measure_paths
from gpuforest._model.forest import Forest, LeafValues, Routes

_BUSY_THREADS = 2**17  # About what the largest GPUs hold at once.
_MOST_TREES_AT_ONCE = 128
_MOST_BYTES_PER_ROW = 2**22
_STEPS_PER_LAUNCH = 2**13  # For each thread, times the tree's points. Each takes a few loads.


class CudaExplainer(PlainExplainer):
    def __init__(self, kernels: Kernels, forest: Forest, trees: range, sources: Array) -> None:
        super().__init__(kernels, forest, trees, sources)
        fitting = _MOST_BYTES_PER_ROW // self.bytes_per_row
        self._n_trees = max(1, min(len(trees), _MOST_TREES_AT_ONCE, fitting))
        self.bytes_per_row *= self._n_trees
        self.best_rows = _BUSY_THREADS // self._n_trees

    def _measure(self, forest: Forest, trees: range, paths: PathStatistics) -> None:
        model = forest.routes, forest.leaf_values, forest.statistics.weight
        for step in range(0, 2 * int(self._sizes.max()), _STEPS_PER_LAUNCH):
            launch(_measure_paths, len(trees), 1, *model, paths, (step, step + _STEPS_PER_LAUNCH))

    def explain(self, values: Array, output: int, n_threads: int) -> Array:
        backend, xp = self._kernels.backend, self._kernels.backend.xp
        n_columns, n_rows = values.shape
        width = self._n_trees * n_rows
        stack = backend.empty(self._height * width, "float64")
        totals = backend.zeros(n_columns * width, "float64")
        lanes = Lanes(xp.reshape(contiguous(values), (-1,)), n_rows, 0, stack, totals, width, 0, 1)
        trees, at = self._trees._replace(output=output), backend.zeros((2, width), "int64")
        n_steps = max(1, _STEPS_PER_LAUNCH // max(1, trees.points.point.shape[1]))
        for first in range(0, len(self._sizes), self._n_trees):
            most_splits = int(self._sizes[first : first + self._n_trees].max())
            for step in range(0, 3 * most_splits, n_steps):
                launch_each(_explain, width, trees, lanes, (first, step, n_steps), at)
        return xp.sum(xp.reshape(totals, (n_columns, self._n_trees, n_rows)), axis=1)


Explainer = CudaExplainer


@kernel
def _measure_paths(
    routes: Routes, leaves: LeafValues, weight: Array, paths: PathStatistics, steps: tuple[int, int]
) -> None:
    measure_paths(routes, leaves, weight, paths.first_tree + cuda.grid(1), paths, steps)


@kernel
def _explain(trees: ShapTrees, given: Lanes, progress: tuple[int, int, int], at: Array) -> None:
    """`at` keeps each thread's split and side from one launch to the next."""
    keep_loops_rolled()
    thread, n_rows, width = cuda.grid(1), given.n_rows, given.width
    first, n_taken, n_steps = progress
    tree, row = first + thread // n_rows, thread % n_rows
    if thread < width and tree < trees.paths.extent.shape[0]:
        lanes = Lanes(given.values, n_rows, row, given.stack, given.totals, width, thread, 1)
        start = (at[0, thread], at[1, thread]) if n_taken else (0, 0)
        split, side = explain_steps(trees, trees.paths.first_tree + tree, lanes, start, n_steps)
        at[0, thread], at[1, thread] = split, side
