"""TreeSHAP. A thread takes a tile of rows through each tree together."""

import numba
import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.caching import cache_on_disk
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cpu.compiler import kernel
from gpuforest._kernels.cpu.vectors import LANES, VECTOR_BYTES
from gpuforest._kernels.scalar.shap import Lanes, ShapTrees, explain_tree, stack_height
from gpuforest._kernels.scalar.shap_paths import (
    PathStatistics,
    empty_statistics,
    measure_paths,
    points_for,
)
from gpuforest._model.forest import Forest, LeafValues, Routes

_MOST_LANES = 128
_MOST_BYTES = 2**26


class Explainer:
    """See `portable.shap.Explainer`."""

    def __init__(self, kernels: Kernels, forest: Forest, trees: range, n_columns: int) -> None:
        routes, answers, backend = forest.routes, forest.leaf_values, kernels.backend
        n_splits = routes.first_split[trees.stop] - routes.first_split[trees.start]
        survey = empty_statistics(backend, trees, n_splits)

        def survey_part(part: range) -> None:
            bounds = trees.start + part.start, trees.start + part.stop
            _survey(routes, answers, forest.statistics.weight, bounds, survey)

        parts = even_ranges(len(trees), len(trees), kernels.n_threads)
        in_threads(survey_part, parts, kernels.n_threads)
        self._trees = ShapTrees(routes, answers, survey, points_for(backend, survey), 0)
        self._height = stack_height(int(survey.extent[:, 0].max()), self._trees.points.size.max())
        self.bytes_per_row = 8 * (int(self._height) + 2 * n_columns)
        self.best_rows = max(LANES, min(_MOST_LANES, _MOST_BYTES // self.bytes_per_row))

    def explain(self, values: Array, output: int, n_threads: int) -> Array:
        n_columns, n_rows = values.shape
        width = -(-n_rows // LANES) * LANES  # A whole vector is faster than a few single rows.
        padded, n_trees = _aligned(n_columns, width), len(self._trees.paths.extent)
        padded[:, :n_rows] = values

        def explain_part(part: range) -> Array:
            stack, totals = _aligned(self._height, width), _aligned(n_columns, width)
            lanes = Lanes(padded.ravel(), width, 0, stack.ravel(), totals.ravel(), width, 0, width)
            _explain(self._trees._replace(output=output), (part.start, part.stop), lanes)
            return totals[:, :n_rows]

        return sum(in_threads(explain_part, even_ranges(n_trees, n_trees, n_threads), n_threads))


def _aligned(height: int, width: int) -> Array:
    """Zeros in which no vector straddles two cache lines."""
    memory = np.zeros(height * width + LANES)
    skipped = -memory.ctypes.data % VECTOR_BYTES // memory.itemsize
    return memory[skipped : skipped + height * width].reshape(height, width)


@kernel
def _survey(
    routes: Routes,
    answers: LeafValues,
    weight: Array,
    trees: tuple[int, int],
    survey: PathStatistics,
) -> None:
    for tree in range(trees[0], trees[1]):
        measure_paths(routes, answers, weight, tree, survey)


# Not a `kernel`, whose loops stay as written: LLVM must make vector code of the loops over lanes.
@cache_on_disk
@numba.njit(nogil=True, error_model="numpy", _nrt=False)
def _explain(trees: ShapTrees, part: tuple[int, int], lanes: Lanes) -> None:
    for tree in range(part[0], part[1]):
        explain_tree(trees, trees.paths.first_tree + tree, lanes)
