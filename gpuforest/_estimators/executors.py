"""Where the training rows lie: all that a fit asks of its feature matrix.

An estimator decides what to grow, and its site does the work. A cluster is a site too, so a
distributed fit is the estimator's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gpuforest._analysis.isolation import Pool, grow_isolation_trees
from gpuforest._analysis.out_of_bag import (
    Bagged,
    Bags,
    bags_of_every_row,
    fills_leaves_as_in_training,
    oob_predictions,
)
from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, to_host
from gpuforest._arrays.threads import interruptibly
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.placement import Result, is_slow_on_host, kind_of_fit, place_fit
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import mean_predictions
from gpuforest._tables.matrices import matrix_rows, put_matrix
from gpuforest._tables.opening import open_table
from gpuforest._tables.rounding import find_rounded
from gpuforest._training.planning import in_less_memory, memory_budget
from gpuforest._training.recipe import Recipe, Targets
from gpuforest._training.train import train

Advance: TypeAlias = Callable[[int], object]
"""Is told how many more trees are done."""
RowJob: TypeAlias = Callable[[Any, Kernels, Forest, Array], Array]
"""An unbound method of the model, with one result for each row of a matrix."""


class Executor(ABC):
    """The rows of one fit. The methods are called in the order in which they stand."""

    n_rows: int

    @abstractmethod
    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        """Take up the model's fit, and set its schema. Only `kept` rows train (None is all).

        `target` is that of the kept rows, as numbers.
        """

    @abstractmethod
    def prepare(self, recipe: Recipe, targets: Targets | None = None) -> None:
        """Choose where to grow about this much."""

    @abstractmethod
    def fills_leaves(self, forest: Forest, bags: Bags) -> bool:
        """Whether these trees were grown on these rows. See `fills_leaves_as_in_training`."""

    @abstractmethod
    def grow(self, targets: Targets, recipe: Recipe, advance: Advance) -> Forest:
        """Trees on the kept rows. It may be called again, with other seeds."""

    @abstractmethod
    def grow_isolation_trees(self, pool: Pool, recipe: Recipe, advance: Advance) -> Forest:
        """Trees whose leaves hold path lengths."""

    @abstractmethod
    def oob_predictions(self, forest: Forest, bags: Bags) -> Array:
        """NumPy (rows, outputs), for every row. One not kept is in no bags but its group's."""

    @abstractmethod
    def describe_fit(self) -> None:
        """Set the model's attributes that tell of the table, the device and the kernels."""

    @abstractmethod
    def run(self, job: RowJob) -> Array:
        """The fitted model's results for every row, in NumPy."""


def open_executor(X: Any) -> Executor:
    return X if isinstance(X, Executor) else LocalExecutor(X)


class LocalExecutor(Executor):
    """A table in this process."""

    def __init__(self, X: Any) -> None:
        self._X, self._table = X, open_table(X)
        self.n_rows = self._table.n_rows

    def learn_features(
        self, model: Any, kept: Array | None, earlier: Any, target: Array | None = None
    ) -> None:
        self._model, self._kept, self._earlier = model, kept, earlier
        self.features = model._learn_features(self._X, self._table, kept, earlier, target)

    def prepare(self, recipe: Recipe, targets: Targets | None = None) -> None:
        kind = kind_of_fit(recipe, targets)
        self._placement = place_fit(self._model, self.features, recipe, kind)
        self._placed: tuple[Backend, Array, Array] | None = None
        if self._table.backend.is_host:
            rounded = find_rounded(self.features.matrix, self._kept)
        else:
            rounded = self.work(lambda kernels: find_rounded(self.matrices(kernels.backend)[1]))
        self._model._learn_rounding([rounded], self._earlier)

    def work(self, step: Callable[[Kernels], Result]) -> Result:
        """One step of the fit, as in `Placement.run`. If it leaves the GPU, so do later ones."""
        return self._placement.run(step)

    def matrices(self, backend: Backend) -> tuple[Array, Array]:
        """Every row, and the kept rows, in `backend`. They are copied there once."""
        if self._placed is None or self._placed[0] != backend:
            self._placed, matrix = None, put_matrix(backend, self.features.matrix)
            kept = matrix if self._kept is None else matrix_rows(matrix, self._kept)
            self._placed = backend, matrix, kept
        return self._placed[1:]

    def budget(self, kernels: Kernels) -> int:
        return memory_budget(kernels, self._model.max_memory)

    def fills_leaves(self, forest: Forest, bags: Bags) -> bool:
        def step(kernels: Kernels) -> bool:
            _, kept = self.matrices(kernels.backend)
            bagged = Bagged(kernels, forest, kept, bags, self.budget(kernels))
            return fills_leaves_as_in_training(bagged)

        return self.work(step)

    def _growing(self, grow: Callable[[Kernels, Advance], Forest], advance: Advance) -> Forest:
        reported: list[int] = []

        def report(n_trees: int) -> None:
            reported.append(n_trees)
            advance(n_trees)

        def step(kernels: Kernels) -> Forest:
            if reported:  # Those trees were lost with their GPU.
                report(-sum(reported))
            return grow(kernels, report).backed_up()

        return self.work(step)

    def grow(self, targets: Targets, recipe: Recipe, advance: Advance) -> Forest:
        def grow(kernels: Kernels, report: Advance) -> Forest:
            _, kept = self.matrices(kernels.backend)
            return train(kernels, kept, targets, recipe, self.budget(kernels), report)

        return self._growing(grow, advance)

    def grow_isolation_trees(self, pool: Pool, recipe: Recipe, advance: Advance) -> Forest:
        def grow(kernels: Kernels, report: Advance) -> Forest:
            X = self.features.matrix
            return grow_isolation_trees(kernels, X, pool, recipe, self.budget(kernels), report)

        return self._growing(grow, advance)

    def oob_predictions(self, forest: Forest, bags: Bags) -> Array:
        def step(kernels: Kernels) -> Array:
            slow = is_slow_on_host(kernels, self.n_rows * forest.n_trees)
            return interruptibly(lambda: self._oob_predictions(kernels, forest, bags), slow)

        self._placement.expect(0, forest, self.n_rows * forest.n_outputs)
        return self.work(step)

    def _oob_predictions(self, kernels: Kernels, forest: Forest, bags: Bags) -> Array:
        matrix, kept = self.matrices(kernels.backend)
        every_row = bags_of_every_row(bags, self._kept)
        X, bags = (matrix, every_row) if every_row else (kept, bags)
        own = to_host(
            in_less_memory(partial(oob_predictions, kernels, forest, X, bags), self.budget(kernels))
        )
        if self._kept is None or every_row:
            return own
        answers = np.empty((self.n_rows, forest.n_outputs))
        rest = np.delete(np.arange(self.n_rows), self._kept)
        answers[self._kept] = own
        answers[rest] = to_host(mean_predictions(kernels, forest, matrix_rows(matrix, rest)))
        return answers

    def describe_fit(self) -> None:
        self._model._describe_fit(self._placement.kernels)

    def run(self, job: RowJob) -> Array:
        return run_on_host(self._model, job, self._X)


@on_snapshot
def run_on_host(model: Any, job: RowJob, X: Any) -> Array:
    return model._run(lambda *given: job(model, *given), X, lambda _, result: to_host(result))
