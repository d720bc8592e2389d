"""A random forest for right-censored times."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import RandomState

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, check_room, to_host
from gpuforest._arrays.threads import even_slices, in_threads
from gpuforest._estimators import parameters
from gpuforest._estimators.decision_tree import DecisionTreeRegressor
from gpuforest._estimators.forest import BaseForest
from gpuforest._estimators.recipes import make_sampler
from gpuforest._estimators.report import Section
from gpuforest._estimators.supervised import TrainingSet
from gpuforest._estimators.tasks import shaped_like_y
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import find_leaves
from gpuforest._recipes import survival
from gpuforest._tables.row_order import check_row_order
from gpuforest._tables.survival import read_survival_target, read_times
from gpuforest._tables.targets import read_weights
from gpuforest._training.recipe import Relabeller
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets

_VALUES_AT_ONCE = 2**20


class RandomSurvivalForest(BaseForest):
    """A random forest for the time until an event, where some times are censored.

    `y` is a structured array or a frame of two columns: whether the event was seen, and the time
    of the event or of censoring. The calls are those of scikit-survival.

    {sections}
    """

    _attributes = """
    unique_times_ : ndarray of shape (times,)
        The distinct training times, sorted.
    is_event_time_ : ndarray of bool, of shape (times,)
    oob_prediction_ : ndarray of shape (rows,)
        With `oob_score`: each row's risk out of bag, or NaN if every tree drew it.
    """
    _parameters = parameters.SURVIVAL_PARAMETERS
    _loss_measure = "Decrease in Harrell's C"
    _tree_class = DecisionTreeRegressor
    _is_multi_output = False
    criterion, min_impurity_decrease, ccp_alpha, monotonic_cst = "squared_error", 0.0, 0.0, None

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 15,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt+20",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: str | float | None = "auto",
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def _read_target(self, y: Any, n_rows: int) -> Array:
        return read_survival_target(y, n_rows)

    def _learn_target(self, y: Array, sample_weight: Array | None, earlier: Any) -> Targets:
        counted = y if sample_weight is None else y[sample_weight > 0]
        if not counted["event"].any():
            raise ValueError(
                "y has no events: every row is censored, so there is nothing to learn."
            )
        self.unique_times_ = np.unique(counted["time"])
        self.is_event_time_ = np.isin(self.unique_times_, counted["time"][counted["event"]])
        if earlier is not None and not np.array_equal(earlier._event_times, self._event_times):
            raise ValueError("warm_start needs the same event times as the earlier fit had.")
        return Targets(self._codes(y).astype(np.float64), sample_weight, 0)

    @property
    def _event_times(self) -> Array:
        return self.unique_times_[self.is_event_time_]

    def _codes(self, y: Array) -> Array:
        return survival.time_codes(y["event"], y["time"], self._event_times)

    def _sampler(self, data: TrainingSet) -> Sampler:
        """A curve needs many rows, so a tree's sample grows more slowly than the table does."""
        n_rows, size = len(data.targets.values), self.max_samples
        size = min(1.0, max(0.2, 3.0 / n_rows ** (1 / 3))) if size == "auto" else size
        return make_sampler(size, bool(self.bootstrap), n_rows, data.groups)

    def _recipe_parts(self, sampler: Sampler) -> tuple[Relabeller, survival.RiskLeaves]:
        n_times = len(self._event_times)
        return Relabeller(survival.HazardResiduals(n_times)), survival.RiskLeaves(None, n_times)

    def _keep_oob(self, predictions: Array, values: Array, scored: Array) -> None:
        self.oob_prediction_, self.oob_metric_ = predictions[:, 0], "Harrell's C"
        self.oob_score_ = survival.concordance(values[scored], self.oob_prediction_[scored])

    def _oob_loss(self, predictions: Array, targets: Targets, rows: Array) -> float:
        return 1.0 - survival.concordance(targets.values, predictions[:, 0], targets.weights)

    def _own_sections(self) -> list[Section]:
        rows = [
            ("Times", f"{self.unique_times_[0]:.4g} to {self.unique_times_[-1]:.4g}"),
            ("Distinct event times", f"{len(self._event_times):,}"),
        ]
        return [Section("Follow-up", rows), *super()._own_sections()]

    def predict(self, X: Any) -> Array:
        """Each row's risk. A higher risk means an earlier event.

        It is the cumulative hazard of the row's leaf, summed over the event times in training, and
        averaged over the trees.
        """
        return self._run(self._predictions, X, shaped_like_y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's C: the fraction of comparable pairs of rows that `predict` orders correctly."""
        risks = self._run(self._predictions, X, lambda _, means: shaped_like_y(HOST, means))
        check_row_order(X, y=y, sample_weight=sample_weight)
        y, weights = read_survival_target(y, len(risks)), read_weights(sample_weight, len(risks))
        codes = survival.time_codes(y["event"], y["time"], np.unique(y["time"][y["event"]]))
        if math.isnan(score := survival.concordance(codes, risks, weights)):
            raise ValueError(
                "y has no event that another row outlasts, so no pair can be compared."
            )
        return score

    def predict_survival_function(self, X: Any, times: Any = None) -> Array:
        """The probability that each row is still free of the event after each time.

        It is the Kaplan-Meier estimate over the training rows that share the row's leaves.

        Parameters
        ----------
        X : frame, array, sparse matrix or dicts, of shape (rows, columns)
        times : array of shape (times,), default=None
            In any order. None means `unique_times_`. After the last of those, a curve stays level.

        Returns
        -------
        array of shape (rows, times)
        """
        return self._curves(X, times, is_survival=True)

    def predict_cumulative_hazard_function(self, X: Any, times: Any = None) -> Array:
        """The Nelson-Aalen cumulative hazard, with the arguments of `predict_survival_function`."""
        return self._curves(X, times, is_survival=False)

    @cached_property
    def _leaf_weights(self) -> Array:
        return survival.leaf_weights(self._forest.members[0])

    def _curves(self, X: Any, times: Any, is_survival: bool) -> Array:
        self._check_fitted()
        times = self.unique_times_ if times is None else read_times(times)
        steps = np.searchsorted(self._event_times, times, side="right")
        steps, column = np.unique(steps, return_inverse=True)
        weights, codes = self._leaf_weights, self._forest.members[0].values

        def job(kernels: Kernels, forest: Forest, X: Array) -> Array:
            check_room(HOST, X.shape[0], len(times), "The curves at all these times")
            result, forest = np.empty((X.shape[0], len(times))), forest.at(kernels.backend)
            n_neighbours = weights.nnz * forest.n_trees // weights.shape[0]

            def fill(rows: slice) -> None:
                leaves = forest.routes.first_leaf[:-1] + find_leaves(kernels, forest, X[rows, :])
                found = survival.curves(weights, codes, to_host(leaves), steps, is_survival)
                result[rows] = found[:, column]

            at_once = _VALUES_AT_ONCE // max(min(n_neighbours, len(codes)), len(times), len(self))
            in_threads(fill, even_slices(X.shape[0], at_once), kernels.n_threads)
            return result

        return self._run(job, X)
