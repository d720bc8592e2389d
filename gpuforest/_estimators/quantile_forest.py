"""A random forest that predicts the spread of the target, and not only its mean."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.random import RandomState

from gpuforest._analysis import intervals
from gpuforest._analysis.intervals import Bands, unseen_bands
from gpuforest._analysis.out_of_bag import Bags
from gpuforest._analysis.quantiles import (
    INTERPOLATIONS,
    WantedQuantiles,
    predict_quantiles,
)
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, Backend, to_host
from gpuforest._arrays.operations import concat_each
from gpuforest._estimators import costs, parameters
from gpuforest._estimators.forest import ForestRegressor
from gpuforest._estimators.report import Section
from gpuforest._estimators.supervised import TrainingSet
from gpuforest._estimators.tasks import r2_of
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import mean_predictions
from gpuforest._recipes.members import LeafMembers
from gpuforest._rules.draws import tree_seeds
from gpuforest._tables.messages import warn
from gpuforest._training.samplers import Sampler

Quantiles: TypeAlias = float | Sequence[float] | str

_QUANTILES = "a number in [0, 1], a list of those"
_KIND = costs.Kind("quantiles")


def _read_quantiles(quantiles: Any) -> Array | None:
    """The quantiles as a flat float64 array, or None if they are not valid."""
    wanted = np.array(to_host(quantiles), object, ndmin=1).tolist()
    are_valid = wanted and all(parameters.is_number(each, most=1) for each in wanted)
    return np.array(wanted, np.float64) if are_valid else None


class RandomForestQuantileRegressor(ForestRegressor):
    """A random forest that keeps the targets in its leaves, for quantiles and intervals.

    Its trees are those of `RandomForestRegressor`. They, `predict_trees` and the out-of-bag
    attributes give means.

    {sections}
    """

    monotonic_cst = None  # A bound on the leaves' means would not hold for their quantiles.
    _parameters = ForestRegressor._parameters | {
        "default_quantiles": parameters.Parameter(
            [parameters.Values(_QUANTILES, lambda v: _read_quantiles(v) is not None), "mean"],
            "What `predict` gives when it is not told.",
        ),
        "max_samples_leaf": parameters.Parameter(
            [parameters.COUNT, parameters.FRACTION, None],
            "The most targets that a leaf keeps; a float is a fraction of the rows. A larger leaf "
            "keeps a sample, which is quicker to predict from. None keeps all.",
        ),
    }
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
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def _recipe_parts(self, sampler: Sampler) -> tuple[None, LeafMembers]:
        most = self.max_samples_leaf
        is_fraction = most is not None and not isinstance(most, Integral)
        most = math.ceil(most * sampler.n_rows) if is_fraction else most and int(most)
        return None, LeafMembers(most)

    def _after_growing(self, data: TrainingSet, n_earlier_trees: int) -> None:
        """Calibrate the intervals."""
        if len(self) == n_earlier_trees:
            return
        identity = self._fits[-1].rows.identity
        bags = [  # Only trees that drew from these same rows can tell which they left out.
            own
            for own, record in zip(self._bags(), self._fits, strict=True)
            if own.trees.start >= n_earlier_trees
            or (
                record.rows.identity == identity
                and data.executor.was_trained_on(self._forest, [own])
            )
        ]
        bands = concat_each(self._unseen_bands(data, bags))
        before = self._calibrations if n_earlier_trees else ()
        # A calibration on single rows says nothing about new groups.
        still_holds = before and (before[0].n_groups or data.groups is None)
        if not (still_holds and self._are_too_few(bands, bags)):
            self._calibrations = _calibrate(bands, data) if len(bands.rows) else ()

    def _own_sections(self) -> list[Section]:
        note = "Not calibrated, as no row was out of bag."
        if self._calibrations:
            note = f"Calibrated on {len(self._calibrations[0].stretches):,} out-of-bag rows."
        return [*super()._own_sections(), Section("Prediction intervals", [], note=note)]

    def _unseen_bands(self, data: TrainingSet, bags: list[Bags]) -> list[Bands]:
        executor, targets, recipe = data.executor, data.targets, self._fits[-1].recipe
        sampler, copies = recipe.sampler, None
        if data.groups is None and not sampler.takes_all:
            copies = executor.find_copies(self._forest, targets.values)
        if copies is None:
            rows = intervals.rows_to_calibrate(sampler.n_rows)
            return executor.map(functools.partial(unseen_bands, rows), self._forest, bags)
        seeds = tree_seeds(self._seed, min(len(self), intervals.MOST_TREES_OF_A_FOLD))
        bands = []
        for fold in intervals.folds_without_copies(copies):
            rest = np.flatnonzero(~np.isin(copies, copies[fold]))
            n_draws = math.ceil(sampler.n_draws * len(rest) / len(copies))
            on_rest = Sampler(len(rest), n_draws, sampler.with_replacement)
            own = recipe._replace(seeds=seeds, sampler=on_rest, leaf_estimator=LeafMembers())
            forest = executor.subset(rest).grow(targets.of_rows(rest), own)
            bands += executor.map(functools.partial(unseen_bands, fold), forest)
        return bands

    def _are_too_few(self, bands: Bands, bags: list[Bags]) -> bool:
        """Whether the trees on these rows are too few to calibrate, among far more on others."""
        sizes: Counter[tuple[int, int]] = Counter()
        for record in self._fits:
            sizes[record.rows.identity] += len(record.recipe.seeds)
        are_few = not len(bands.rows) or bands.n_trees.mean() < intervals.ENOUGH_TREES
        n_own = sum(len(own.seeds) for own in bags)
        return are_few and 2 * sum(n for n in sizes.values() if n > 2 * n_own) > len(self)

    def _job_for(self, quantiles: Any, interpolation: str) -> Callable[..., Array]:
        if interpolation not in INTERPOLATIONS:
            raise ValueError(f"interpolation must be in {INTERPOLATIONS}. Got {interpolation!r}.")
        if isinstance(quantiles, str) and quantiles == "mean":
            return mean_predictions
        if (wanted := _read_quantiles(quantiles)) is None:
            raise ValueError(f"quantiles must be {_QUANTILES} or 'mean'. Got {quantiles!r}.")
        return functools.partial(predict_quantiles, wanted=WantedQuantiles(wanted, interpolation))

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
        """Intervals that hold the given fraction of new targets, as measured on out-of-bag rows.

        That fraction is over all rows that are like the training rows, not for each row alone.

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
            bands = predict_quantiles(kernels, forest, X, intervals.BAND)
            outputs = [
                intervals.stretched(bands[:, at, :], own, coverage)
                for at, own in enumerate(self._calibrations)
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
    outputs = data.targets.of_rows(bands.rows).outputs
    return tuple(
        intervals.calibrate(bands.quantiles[:, at], targets, float(bands.n_trees.mean()), n_groups)
        for at, targets in enumerate(outputs)
    )


def _without_single_axes(input_backend: Backend, result: Array) -> Array:
    kept = (0 if size == 1 else slice(None) for size in result.shape[1:])
    return input_backend.put(result[(slice(None), *kept)])
