"""TreeSHAP. A thread takes one row through a team's share of the trees.

The order of a tree's splits does not depend on the row, so a warp never diverges, and its loads
and stores are side by side. Each thread has its own totals, so no sum depends on timing.

One thread may need seconds for a large tree, and Windows ends a launch after two. So each launch
takes only some steps, and the next goes on from there.
"""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import contiguous
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch, launch_each
from gpuforest._kernels.cuda.intrinsics import keep_loops_rolled
from gpuforest._kernels.scalar.shap import Lanes, Trees, explain_steps, stack_height
from gpuforest._kernels.scalar.shap_survey import Survey, blank_survey, points_for, survey_steps
from gpuforest._model.forest import Forest, LeafValues, Routes

_BUSY_THREADS = 2**17  # About what the largest GPUs hold at once.
_MOST_TEAMS = 128
_MOST_BYTES_PER_ROW = 2**22
_STEPS_PER_LAUNCH = 2**13  # For each thread, times the tree's points. Each takes a few loads.


class Explainer:
    """See `portable.shap.Explainer`."""

    def __init__(self, kernels: Kernels, forest: Forest, trees: range, n_columns: int) -> None:
        routes, answers, backend = forest.routes, forest.leaf_values, kernels.backend
        self._sizes = np.diff(to_host(routes.first_split)[trees.start : trees.stop + 1])
        survey = blank_survey(backend, trees, int(self._sizes.sum()))
        for step in range(0, 2 * int(self._sizes.max()), _STEPS_PER_LAUNCH):
            steps = step, step + _STEPS_PER_LAUNCH
            launch(_survey, len(trees), 1, routes, answers, forest.statistics.weight, survey, steps)
        points = points_for(backend, survey)
        self._place, self._trees = backend, Trees(routes, answers, survey, points, 0)
        self._height = stack_height(int(backend.xp.max(survey.extent[:, 0])), points.point.shape[1])
        per_thread = 8 * (self._height + 2 * n_columns + 2)
        self._n_teams = max(1, min(len(trees), _MOST_TEAMS, _MOST_BYTES_PER_ROW // per_thread))
        self.bytes_per_row = per_thread * self._n_teams
        self.best_rows = _BUSY_THREADS // self._n_teams

    def explain(self, values: Array, output: int, n_threads: int) -> Array:
        backend, xp = self._place, self._place.xp
        n_columns, n_rows = values.shape
        width = self._n_teams * n_rows
        stack = backend.empty(self._height * width, "float64")
        totals = backend.zeros(n_columns * width, "float64")
        lanes = Lanes(xp.reshape(contiguous(values), (-1,)), n_rows, 0, stack, totals, width, 0, 1)
        trees, at = self._trees._replace(output=output), backend.zeros((2, width), "int64")
        n_steps = max(1, _STEPS_PER_LAUNCH // max(1, trees.points.point.shape[1]))
        for first in range(0, len(self._sizes), self._n_teams):  # A tree for each team.
            for step in range(
                0, 3 * int(self._sizes[first : first + self._n_teams].max()), n_steps
            ):
                launch_each(_explain, width, trees, lanes, (first, step, n_steps), at)
        return xp.sum(xp.reshape(totals, (n_columns, self._n_teams, n_rows)), axis=1)


@kernel
def _survey(
    routes: Routes, answers: LeafValues, weight: Array, survey: Survey, steps: tuple[int, int]
) -> None:
    survey_steps(routes, answers, weight, survey.first_tree + cuda.grid(1), survey, steps)


@kernel
def _explain(trees: Trees, given: Lanes, turn: tuple[int, int, int], at: Array) -> None:
    """`at` keeps each thread's split and side from one launch to the next."""
    keep_loops_rolled()
    thread, n_rows, width = cuda.grid(1), given.n_rows, given.width
    first, n_taken, n_steps = turn
    tree, row = first + thread // n_rows, thread % n_rows
    if thread < width and tree < trees.survey.extent.shape[0]:
        lanes = Lanes(given.values, n_rows, row, given.stack, given.totals, width, thread, 1)
        start = (at[0, thread], at[1, thread]) if n_taken else (0, 0)
        split, side = explain_steps(trees, trees.survey.first_tree + tree, lanes, start, n_steps)
        at[0, thread], at[1, thread] = split, side
