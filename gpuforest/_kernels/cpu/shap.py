"""TreeSHAP. A thread takes a tile of rows through each tree together."""

from gpuforest._arrays import Array
from gpuforest._arrays.operations import aligned_zeros
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cpu.compiler import auto_vectorised_kernel, kernel
from gpuforest._kernels.cpu.vectors import LANES
from gpuforest._kernels.scalar.shap import Lanes, PlainExplainer, ShapTrees, explain_steps
from gpuforest._kernels.scalar.shap_paths import ALL_STEPS, PathStatistics, measure_paths
from gpuforest._model.forest import Forest, LeafValues, Routes

_MOST_LANES = 128
_MOST_BYTES = 2**26


class CpuExplainer(PlainExplainer):
    def __init__(self, kernels: Kernels, forest: Forest, trees: range, sources: Array) -> None:
        super().__init__(kernels, forest, trees, sources)
        self.best_rows = max(LANES, min(_MOST_LANES, _MOST_BYTES // self.bytes_per_row))

    def _measure(self, forest: Forest, trees: range, paths: PathStatistics) -> None:
        def measure_part(part: range) -> None:
            bounds = trees.start + part.start, trees.start + part.stop
            _measure(forest.routes, forest.leaf_values, forest.statistics.weight, bounds, paths)

        n_threads = self._kernels.n_threads
        in_threads(measure_part, even_ranges(len(trees), len(trees), n_threads), n_threads)

    def explain(self, values: Array, output: int, n_threads: int) -> Array:
        n_columns, n_rows = values.shape
        width = -(-n_rows // LANES) * LANES  # A whole vector is faster than a few single rows.
        padded, n_trees = aligned_zeros(n_columns * width, float), len(self._trees.paths.extent)
        padded.reshape(-1, width)[:, :n_rows] = values

        def explain_part(part: range) -> Array:
            stack, totals = (aligned_zeros(n * width, float) for n in (self._height, n_columns))
            lanes = Lanes(padded, width, 0, stack, totals, width, 0, width)
            _explain(self._trees._replace(output=output), (part.start, part.stop), lanes)
            return totals.reshape(-1, width)[:, :n_rows]

        return sum(in_threads(explain_part, even_ranges(n_trees, n_trees, n_threads), n_threads))


Explainer = CpuExplainer


@kernel
def _measure(
    routes: Routes, values: LeafValues, weight: Array, trees: tuple[int, int], out: PathStatistics
) -> None:
    for tree in range(trees[0], trees[1]):
        measure_paths(routes, values, weight, tree, out, (0, ALL_STEPS))


@auto_vectorised_kernel  # Its inner loops, over the rows of a tile, are written for that.
def _explain(trees: ShapTrees, part: tuple[int, int], lanes: Lanes) -> None:
    for tree in range(part[0], part[1]):
        explain_steps(trees, trees.paths.first_tree + tree, lanes, (0, 0), ALL_STEPS)
