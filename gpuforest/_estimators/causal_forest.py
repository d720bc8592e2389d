"""A forest that estimates how the effect of a treatment differs from row to row."""

import math
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from gpuforest._analysis.effects import AverageEffect, Residuals, average_effect
from gpuforest._analysis.importances import top_levels
from gpuforest._analysis.out_of_bag import Bags
from gpuforest._arrays import Array
from gpuforest._estimators.decision_tree import DecisionTreeRegressor
from gpuforest._estimators.ensemble import FitRecord, TrainingRows
from gpuforest._estimators.honest_forest import BaseHonestForest
from gpuforest._estimators.recipes import make_recipe
from gpuforest._estimators.report import Section
from gpuforest._estimators.supervised import TrainingSet
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction import mean_predictions
from gpuforest._recipes import honest
from gpuforest._tables.messages import warn
from gpuforest._tables.treatments import read_propensity, read_subset, read_treatment
from gpuforest._training.recipe import Recipe, Relabeller
from gpuforest._training.targets import Targets

_FEWEST_CENTRING_TREES = 50
_CENTRING_LEAF_ROWS = 5


class CausalForest(BaseHonestForest):
    """Estimates each row's treatment effect, with a standard error, and the average effect.

    The estimates are causal only if the treatment is as good as random among rows with equal `X`.

    {sections}
    """

    _attributes = """
    oob_prediction_ : ndarray of shape (rows,)
        Each training row's effect, from the trees that did not draw it.
    propensity_ : ndarray of shape (rows,)
        Each training row's expected treatment, as it was given or estimated out of bag.
    """
    _loss_measure = "Increase in R-loss"
    _tree_class = DecisionTreeRegressor
    _relabeller = Relabeller(honest.effect_scores)
    _leaf_estimator = honest.EffectMoments()
    _residuals: Residuals
    _effect_unit: float
    """The effect that 1 stands for in the trees, which see rescaled outcomes and treatments."""

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float = 15,
        max_features: str | float | None = "sqrt+20",
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        verbose: int = 0,
        max_samples: float = 0.5,
        categorical_features: str | Collection[Any] | None = "from_dtype",
        calendar_features: bool = True,
        device: str = "auto",
        kernels: str = "auto",
        max_memory: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Grow the trees. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : frame, array, sparse matrix or dicts, of shape (rows, columns)
            What was known before the treatment.
        y : array of shape (rows,)
            The outcome.
        treatment : array of shape (rows,)
            0 and 1, or booleans, or an amount. The effect is that of one unit more.
        propensity : float or array of shape (rows,), default=None
            The probability of treatment, or the expected amount, where the design fixed it. With
            None, a forest estimates it out of bag.
        sample_weight : array of shape (rows,), default=None
        groups : array of shape (rows,) or (rows, keys), default=None
            Labels that are equal for rows that were treated or sampled together, such as a
            school's pupils. Trees draw whole groups, and the standard errors allow for them.
        """
        given = {"treatment": treatment, "propensity": propensity}
        return self._fit_whole(X, y, sample_weight, groups, **given)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        earlier: Any,
        treatment: Any = None,
        propensity: Any = None,
    ) -> None:
        seeds = self._new_seeds(None)
        data = self._read_training_set(X, y, sample_weight, groups, None)
        kept = slice(None) if data.kept is None else data.kept
        treatment, two_values = read_treatment(treatment, len(data.values), kept)
        propensity = read_propensity(propensity, treatment, two_values, kept)
        recipe = make_recipe(self, seeds, self._sampler(data), data.targets)
        data.executor.prepare(recipe, data.targets)

        outcome = data.values - self._expected(data, recipe, data.values, 1, _CENTRING_LEAF_ROWS)
        # Noise in the propensities biases effects towards zero. Leaves that grow with the square
        # root of the rows keep that bias a small fraction of the standard error.
        leaf_rows = max(_CENTRING_LEAF_ROWS, math.isqrt(recipe.sampler.n_rows) // 5)
        if propensity is None:
            propensity = self._expected(data, recipe, treatment, 2, leaf_rows)
        surprise = treatment - propensity
        if two_values is None:
            variance = self._expected(data, recipe, surprise * surprise, 3, leaf_rows)
        else:
            variance = (propensity - two_values[0]) * (two_values[1] - propensity)

        units = [_unit_of(each[kept]) for each in (outcome, surprise)]
        scaled = np.column_stack([outcome[kept] / units[0], surprise[kept] / units[1]])
        record = FitRecord(recipe, TrainingRows.of(data.values, data.kept, data.groups))
        self._grow(data.executor, data.targets._replace(values=scaled), record)
        self._effect_unit, self.propensity_ = units[0] / units[1], propensity
        self._residuals = Residuals(outcome, surprise, variance, data.sample_weight, two_values)
        self.oob_prediction_ = honest.effects_of(self._oob_predictions(data)) * self._effect_unit
        data.executor.describe_fit()

    def _expected(
        self, data: TrainingSet, recipe: Recipe, values: Array, number: int, leaf_rows: int
    ) -> Array:
        """Each row's expected value given X, out of bag, from an honest regression forest."""
        n_trees = max(_FEWEST_CENTRING_TREES, len(recipe.seeds) // 4)
        own = recipe._replace(
            seeds=honest.paired_seeds(self._seed ^ number << 48, n_trees),
            splitting=recipe.splitting._replace(
                min_leaf_rows=leaf_rows, min_split_rows=2 * leaf_rows
            ),
            stopping=recipe.stopping._replace(max_depth=None),
            relabeller=None,
            leaf_estimator=honest.HonestMeans(),
        )
        targets = data.targets._replace(values=values if data.kept is None else values[data.kept])
        forest = data.executor.grow(targets, own)
        bags = Bags(range(n_trees), own.seeds, own.sampler)
        found = data.executor.oob_predictions(forest, [bags])
        return np.nan_to_num(found[:, 0], nan=np.average(targets.values, weights=targets.weights))

    def _predictions(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        return honest.effects_of(mean_predictions(kernels, forest, X))[:, None] * self._effect_unit

    def _errors(self, kernels: Kernels, forest: Forest, X: Array) -> Array:
        errors = honest.standard_errors(kernels, forest, X, honest.effect_influences)
        return errors * self._effect_unit

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Each row's effect, and with `return_std` also its standard error.

        For the training rows, use `oob_prediction_`. The effect is NaN where the treatment does not
        vary among a row's neighbours.
        """
        return self._predict(X, return_std)

    def average_effect(self, subset: Any = None, *, target: str = "all") -> AverageEffect:
        """The doubly robust average effect over the training rows, with its standard error.

        Parameters
        ----------
        subset : boolean array of shape (rows,), default=None
            The training rows to average over, by position. Do not choose them by their outcomes.
        target : 'all' or 'overlap', default='all'
            'overlap' weights each row by how uncertain its treatment was. It stays reliable when
            some propensities are near 0 or 1.

        Returns
        -------
        AverageEffect
            It has `estimate` and `std_error`.
        """
        self._check_fitted()
        if target not in ("all", "overlap"):
            raise ValueError(f"target must be 'all' or 'overlap'. Got {target!r}.")
        found, doubt = self._average_effect(subset, target == "overlap")
        if doubt:
            warn(doubt)
        return found

    def _average_effect(self, subset: Any, overlap: bool) -> tuple[AverageEffect, str]:
        recipe, rows = self._fits[0]
        kept, groups = rows.kept, np.full(rows.n_rows, -1)
        groups[kept] = kept if recipe.sampler.groups is None else recipe.sampler.groups.of_row
        groups[~read_subset(subset, rows.n_rows)] = -1
        return average_effect(self._residuals, self.oob_prediction_, groups, overlap)

    def _own_sections(self) -> list[Section]:
        values, effects = self._residuals.two_values, self.oob_prediction_
        rows = [
            ("Treatment", "{:g} or {:g}".format(*values) if values else "continuous"),
            ("Propensities", f"{self.propensity_.min():.3g} to {self.propensity_.max():.3g}"),
        ]
        if len(effects := effects[~np.isnan(effects)]):
            low, high = np.percentile(effects, [10, 90])
            rows.append(("Effects of 80% of rows", f"{low:.4g} to {high:.4g}"))
        try:
            found, note = self._average_effect(None, overlap=False)
            average = f"{found.estimate:.4g}, with a standard error of {found.std_error:.3g}"
            rows.append(("Average effect", average))
        except ValueError as error:
            note = str(error)
        return [Section("Treatment effect", rows, note=note)]

    def _oob_loss(self, predictions: Array, targets: Targets, rows: Array) -> float:
        """The R-loss (Nie and Wager, 2021): the part of the outcome that the effects leave."""
        outcome, treatment = (each[self._fits[0].rows.kept[rows]] for each in self._residuals[:2])
        effects = np.nan_to_num(honest.effects_of(predictions)) * self._effect_unit
        return float(np.average((outcome - effects * treatment) ** 2, weights=targets.weights))

    def _forest_for_importances(self) -> Forest:
        return top_levels(self._forest)


def _unit_of(values: Array) -> float:
    """A power of two that brings the largest size into [1, 2), where a forest's own unit is 1."""
    return math.ldexp(1.0, math.frexp(np.abs(values).max())[1] - 1)
