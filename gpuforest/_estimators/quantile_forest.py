"""A random forest that predicts the spread of the target, and not only its mean."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.random import RandomState

from gpuforest._analysis import intervals
from gpuforest._analysis.calibration import (
    MOST_TREES_OF_A_FOLD,
    Bands,
    held_out_bands,
    out_of_bag_bands,
)
from gpuforest._analysis.copies import find_copies
from gpuforest._analysis.members import (
    Run,
    find_members,
    join_members,
    thinned,
)
from gpuforest._analysis.quantiles import (
    INTERPOLATIONS,
    WantedQuantiles,
    predict_quantiles,
)
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, to_host
from gpuforest._estimators import costs, parameters
from gpuforest._estimators.ensemble import Round
from gpuforest._estimators.executors import LocalExecutor
from gpuforest._estimators.forest import ForestRegressor
from gpuforest._estimators.supervised import TrainingSet
from gpuforest._estimators.tasks import r2_of
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._model.members import Members
from gpuforest._prediction import mean_predictions
from gpuforest._rules.draws import tree_seeds
from gpuforest._tables.messages import warn

Quantiles: TypeAlias = float | Sequence[float] | str

_QUANTILES = "a number in [0, 1], a list of those, or 'mean'"
_KIND = costs.Kind("quantiles")


def _is_mean(quantiles: Any) -> bool:
    return isinstance(quantiles, str) and quantiles == "mean"


def _levels_of(quantiles: Any) -> Array | None:
    """float64 (levels), or None if `quantiles` are no such thing."""
    levels = np.array(to_host(quantiles), object, ndmin=1).tolist()
    return np.array(levels, np.float64) if levels and all(map(_is_level, levels)) else None


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 1


def _is_level(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


class RandomForestQuantileRegressor(ForestRegressor):
    """A random forest that keeps the targets in its leaves, for quantiles and intervals.

    Its trees are those of `RandomForestRegressor`. They, `predict_trees` and the out-of-bag
    attributes give means.

    {sections}
    """

    monotonic_cst = None  # A bound on the leaves' means would not hold for their quantiles.
    _members: tuple[Members, ...]
    _calibrations: tuple[intervals.Calibration, ...]

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        default_quantiles: Quantiles = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    @classmethod
    def _parameters(cls) -> dict[str, parameters.Parameter]:
        default_quantiles = parameters.Parameter(
            lambda v: _is_mean(v) or _levels_of(v) is not None,
            _QUANTILES,
            "What `predict` gives when it is not told.",
        )
        max_samples_leaf = parameters.Parameter(
            lambda v: v is None or _is_count(v) or (_is_level(v) and v > 0),
            "an int >= 1, a float in (0, 1] or None",
            "The most targets that a leaf keeps; a float is a share of the rows. A larger leaf "
            "keeps a sample, which is quicker to predict from. None keeps all.",
        )
        own = {"default_quantiles": default_quantiles, "max_samples_leaf": max_samples_leaf}
        return super()._parameters() | own

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any
    ) -> TrainingSet:
        self._data = super()._read_training_set(X, y, sample_weight, groups, earlier)
        _ = self._data.features  # Refuses a table on a cluster, before any tree is grown.
        return self._data

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Any) -> None:
        super()._fit(X, y, sample_weight, groups, earlier)
        data, n_kept = self._data, 0 if earlier is None else len(earlier)
        del self._data
        self._placed_members = []  # scikit-learn expects a prediction to add no attribute.
        if len(self) == n_kept:
            return
        executor = cast(LocalExecutor, data.executor)
        starts = itertools.accumulate((len(r.recipe.seeds) for r in self._rounds), initial=0)
        runs = [  # Only trees that drew from these same rows can tell which they left out.
            Run(start, record.recipe)
            for start, record in zip(starts, self._rounds, strict=False)
            if start >= n_kept or self._drew_from(executor, start, record)
        ]
        new_runs = [run for run in runs if run.first_tree >= n_kept]

        def list_members(kernels: Kernels) -> list[Members]:
            (_, matrix), budget = executor.matrices(kernels.backend), executor.budget(kernels)
            return find_members(kernels, self._forest, matrix, data.targets, new_runs, budget)

        members = executor.work(list_members)
        if (most := self.max_samples_leaf) is not None:
            n_rows = len(data.targets.values)
            most = most if isinstance(most, Integral) else math.ceil(most * n_rows)
            seeds = np.concatenate([run.recipe.seeds for run in new_runs])
            n_leaves = np.diff(self._forest.at(HOST).routes.first_split[n_kept:]) + 1
            members = [thinned(each, int(most), seeds, n_leaves) for each in members]
        if n_kept:
            members = list(map(join_members, zip(earlier._members, members, strict=True)))
        self._members = tuple(members)
        bands = executor.work(functools.partial(self._unseen_bands, executor, data, runs))
        before = earlier._calibrations if n_kept else ()
        # A calibration on single rows says nothing about new groups.
        still_holds = before and (before[0].n_groups or data.groups is None)
        if not (still_holds and self._is_outvoted(bands, runs)):
            self._calibrations = () if bands is None else _calibrate(bands, data)
        executor.describe_fit()  # Those steps may have left the GPU.

    def _drew_from(self, executor: LocalExecutor, first_tree: int, record: Round) -> bool:
        """Whether the trees of an earlier fit drew from the rows of this one."""
        if record.rows.identity != self._rounds[-1].rows.identity:
            return False
        seeds, sampling = record.recipe.seeds, record.recipe.sampling
        trees = Forest.join(map(self._forest.tree, range(first_tree, first_tree + len(seeds))))
        return executor.fills_leaves(trees, [(seeds, sampling)])

    def _unseen_bands(
        self, executor: LocalExecutor, data: TrainingSet, runs: list[Run], kernels: Kernels
    ) -> Bands | None:
        (_, X), budget, recipe = (
            executor.matrices(kernels.backend),
            executor.budget(kernels),
            runs[-1].recipe,
        )
        needs_check = data.groups is None and not recipe.sampling.takes_all(X.shape[0])
        if needs_check and (copies := find_copies(X, data.targets.values)) is not None:
            seeds = tree_seeds(self._seed, min(len(self), MOST_TREES_OF_A_FOLD))
            recipe = recipe._replace(seeds=seeds)
            return held_out_bands(kernels, X, data.targets, recipe, copies, budget)
        return out_of_bag_bands(kernels, self._forest, self._members, X, runs, budget)

    def _is_outvoted(self, bands: Bands | None, runs: list[Run]) -> bool:
        """Whether the trees on these rows are too few to calibrate, among far more on others."""
        sizes: Counter[tuple[int, int]] = Counter()
        for record in self._rounds:
            sizes[record.rows.identity] += len(record.recipe.seeds)
        are_few = bands is None or bands.n_trees < intervals.ENOUGH_TREES
        n_own = sum(len(run.recipe.seeds) for run in runs)
        return are_few and 2 * sum(n for n in sizes.values() if n > 2 * n_own) > len(self)

    @functools.cached_property
    def _placed_members(self) -> list[tuple[Backend, list[Members]]]:
        return []

    def _members_at(self, backend: Backend) -> list[Members]:
        """They are copied to a place once."""
        for own, outputs in self._placed_members:
            if own == backend:
                return outputs
        outputs = [Members(*map(backend.put, members)) for members in self._members]
        backend.finish()
        self._placed_members.append((backend, outputs))
        return outputs

    def _quantiles(
        self, wanted: WantedQuantiles, kernels: Kernels, forest: Forest, X: Array
    ) -> Array:
        return predict_quantiles(kernels, forest, X, self._members_at(kernels.backend), wanted)

    def _job_for(self, quantiles: Any, interpolation: str) -> Callable[..., Array]:
        if interpolation not in INTERPOLATIONS:
            raise ValueError(f"interpolation must be in {INTERPOLATIONS}. Got {interpolation!r}.")
        if _is_mean(quantiles):
            return mean_predictions
        if (levels := _levels_of(quantiles)) is None:
            raise ValueError(f"quantiles must be {_QUANTILES}. Got {quantiles!r}.")
        return functools.partial(self._quantiles, WantedQuantiles(levels, interpolation))

    def predict(
        self, X: Any, quantiles: Quantiles | None = None, interpolation: str = "linear"
    ) -> Array:
        """Quantiles of the training targets in each row's leaves.

        Each tree has the same weight, which its leaf's rows share by their draws and weights.

        Parameters
        ----------
        X : frame, array, sparse matrix or dicts, of shape (rows, columns)
        quantiles : float in [0, 1], list of those, or 'mean', default=None
            None means `default_quantiles`.
        interpolation : 'linear', 'lower', 'higher', 'midpoint' or 'nearest', default='linear'
            As `method` in `numpy.quantile`.

        Returns
        -------
        array of shape (rows, outputs, quantiles)
            A single output has no axis, nor has a single quantile.
        """
        quantiles = self.default_quantiles if quantiles is None else quantiles
        return self._run(self._job_for(quantiles, interpolation), X, _without_single_axes, _KIND)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Intervals that hold the given share of new targets, as measured on out-of-bag rows.

        The share is over all rows that are like the training rows, not for each row alone.

        Parameters
        ----------
        X : frame, array, sparse matrix or dicts, of shape (rows, columns)
        coverage : float in (0, 1), default=0.9

        Returns
        -------
        array of shape (rows, 2) or (rows, outputs, 2)
            The lower and upper ends. Each output is calibrated on its own.
        """
        self._check_fitted()
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be a number in (0, 1). Got {coverage!r}.")
        coverage = float(coverage)
        if not self._calibrations:
            raise ValueError(
                "predict_interval is calibrated on out-of-bag rows, and this fit left none. Use "
                "bootstrap=True or a smaller max_samples, or else predict(X, quantiles=...)."
            )
        n_found, n_needed = self._calibrations[0].n_independent, intervals.rows_needed(coverage)
        if n_found < n_needed:
            units = "groups" if self._calibrations[0].n_groups else "rows"
            warn(
                f"coverage={coverage} takes {n_needed:,} out-of-bag {units} to calibrate. With "
                f"{n_found:,}, the intervals are sure to cover only {n_found / (n_found + 1):.3%}."
            )

        def job(kernels: Kernels, forest: Forest, X: Array) -> Array:
            bands = self._quantiles(intervals.BAND, kernels, forest, X)
            outputs = [
                intervals.stretched(bands[:, at, :], calibration, coverage)
                for at, calibration in enumerate(self._calibrations)
            ]
            return kernels.backend.xp.stack(outputs, axis=1)

        return self._run(job, X, _without_single_axes, _KIND)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, quantiles: Any = 0.5) -> float:
        """The R² of one quantile, or of 'mean', averaged over the outputs."""
        if np.size(quantiles) != 1:
            raise ValueError(f"score takes one quantile. Got {quantiles!r}.")
        job = self._job_for(quantiles, "linear")
        predicted = self._run(job, X, lambda _, result: _without_single_axes(HOST, result), _KIND)
        return r2_of(X, y, predicted, sample_weight)


def _calibrate(bands: Bands, data: TrainingSet) -> tuple[intervals.Calibration, ...]:
    n_groups = 0 if data.groups is None else len(np.unique(data.groups.of_row[bands.rows]))
    outputs = data.targets.values[bands.rows].reshape(len(bands.rows), -1).T
    return tuple(
        intervals.calibrate(bands.quantiles[:, at], targets, bands.n_trees, n_groups)
        for at, targets in enumerate(outputs)
    )


def _without_single_axes(input_backend: Backend, result: Array) -> Array:
    kept = (0 if size == 1 else slice(None) for size in result.shape[1:])
    return input_backend.put(result[(slice(None), *kept)])
