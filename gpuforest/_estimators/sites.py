"""Where the training rows lie: all that a fit asks of its feature matrix.

An estimator decides what to grow, and its site does the work. A cluster is a site too, so a
distributed fit is the estimator's own.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gpuforest._analysis.isolation import Pool, grow_isolation_trees
from gpuforest._analysis.out_of_bag import oob_answers
from gpuforest._arrays import Array
from gpuforest._arrays.place import to_host
from gpuforest._arrays.threads import interruptibly
from gpuforest._estimators.placement import is_slow_on_host, kernels_to_fit
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import mean_answers
from gpuforest._tables.matrices import matrix_rows, put_matrix
from gpuforest._tables.opening import open_table
from gpuforest._training.planning import in_less_memory, memory_budget
from gpuforest._training.recipe import Recipe, Sampling, Targets
from gpuforest._training.train import train

Advance: TypeAlias = Callable[[int], object]
"""Is told how many more trees are done."""
Bags: TypeAlias = Sequence[tuple[Array, Sampling]]
"""The seeds and the sampling of each run of trees."""
RowJob: TypeAlias = Callable[[Any, Kernels, Forest, Array], Array]
"""An unbound method of the model, with one result for each row of a matrix."""


class Site(ABC):
    """The rows of one fit. The methods are called in the order in which they stand."""

    n_rows: int

    @abstractmethod
    def learn_features(self, model: Any, kept: Array | None, earlier: Any) -> None:
        """Take up the model's fit, and set its schema. Only `kept` rows train (None is all)."""

    @abstractmethod
    def working_on(self, recipe: Recipe) -> contextlib.AbstractContextManager[None]:
        """Choose where to grow about this much. The next three methods are called inside."""

    @abstractmethod
    def grow(self, targets: Targets, recipe: Recipe, advance: Advance) -> Forest:
        """Trees on the kept rows. It may be called again, with other seeds."""

    @abstractmethod
    def grow_isolation_trees(self, pool: Pool, recipe: Recipe, advance: Advance) -> Forest:
        """Trees whose leaves hold path lengths."""

    @abstractmethod
    def oob_answers(self, forest: Forest, bags: Bags) -> Array:
        """NumPy (rows, outputs), for every row. Those that are not kept are out of every bag."""

    @abstractmethod
    def describe_fit(self) -> None:
        """Set the model's attributes that tell of the table, the device and the kernels."""

    @abstractmethod
    def run(self, job: RowJob) -> Array:
        """The fitted model's results for every row, in NumPy."""


def open_site(X: Any) -> Site:
    return X if isinstance(X, Site) else LocalSite(X)


class LocalSite(Site):
    """A table in this process."""

    def __init__(self, X: Any) -> None:
        self._X, self._table = X, open_table(X)
        self.n_rows = self._table.n_rows

    def learn_features(self, model: Any, kept: Array | None, earlier: Any) -> None:
        self._model, self._kept = model, kept
        self.features = model._learn_features(self._X, self._table, kept, earlier)

    @contextlib.contextmanager
    def working_on(self, recipe: Recipe) -> Iterator[None]:
        self.kernels = kernels_to_fit(self._model, self.features, recipe)
        self._placed: tuple[Array, Array] | None = None
        with self.kernels.place.made_current():
            yield

    def matrices(self) -> tuple[Array, Array]:
        """Every row, and the kept rows, in the kernels' place. They are copied there once."""
        if self._placed is None:
            matrix = put_matrix(self.kernels.place, self.features.matrix)
            self._placed = matrix, matrix if self._kept is None else matrix_rows(matrix, self._kept)
        return self._placed

    def _budget(self) -> int:
        return memory_budget(self.kernels, self._model.max_memory)

    def grow(self, targets: Targets, recipe: Recipe, advance: Advance) -> Forest:
        _, kept = self.matrices()
        return train(self.kernels, kept, targets, recipe, self._budget(), advance)

    def grow_isolation_trees(self, pool: Pool, recipe: Recipe, advance: Advance) -> Forest:
        X = self.features.matrix
        return grow_isolation_trees(self.kernels, X, pool, recipe, self._budget(), advance)

    def oob_answers(self, forest: Forest, bags: Bags) -> Array:
        slow = is_slow_on_host(self.kernels, self.n_rows * forest.n_trees)
        return interruptibly(lambda: self._oob_answers(forest, bags), slow)

    def _oob_answers(self, forest: Forest, bags: Bags) -> Array:
        matrix, kept = self.matrices()
        own = to_host(
            in_less_memory(partial(oob_answers, self.kernels, forest, kept, bags), self._budget())
        )
        if self._kept is None:
            return own
        answers = np.empty((self.n_rows, forest.n_outputs))
        rest = np.delete(np.arange(self.n_rows), self._kept)
        answers[self._kept] = own
        answers[rest] = to_host(mean_answers(self.kernels, forest, matrix_rows(matrix, rest)))
        return answers

    def describe_fit(self) -> None:
        self._model._describe_fit(self.kernels)

    def run(self, job: RowJob) -> Array:
        return run_on_host(self._model, job, self._X)


def run_on_host(model: Any, job: RowJob, X: Any) -> Array:
    return model._run(lambda *given: job(model, *given), X, lambda _, result: to_host(result))
