"""Fit every component, and then weigh them by their out-of-bag scores."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest._analysis.out_of_bag import Bags
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._auto import bagging, boosting
from gpuforest._auto.additive import AdditiveModel, fit_additive
from gpuforest._auto.blend import Blend, link, scaled_leaves
from gpuforest._auto.problem import Problem
from gpuforest._auto.weights import least_squares_weights, log_loss_weights
from gpuforest._model.forest import Forest
from gpuforest._model.sparse_values import MOST_DENSE_CLASSES
from gpuforest._tables.matrices import host_rows
from gpuforest._training.recipe import Recipe

_LEAST_ROWS = 10
_SMOOTHING = 0.02
"""This much is spread over a forest's classes, so that none has a logarithm of minus infinity."""
_DEFAULT_WEIGHTS = np.array([0.35, 0.35, 0.3, 0.0])
"""Of the forest, boosting with the best and with random thresholds, and the additive model."""


class Tuned(NamedTuple):
    recipes: list[Recipe]
    forest: Forest
    """The trees of `recipes`, on the host."""
    blend: Blend
    components: list[dict[str, Any]]
    """A description for the user."""


def most_trees(problem: Problem, n_trees: int) -> int:
    """The total that a fit with `n_trees` bagged trees reports as its progress."""
    return bagging.N_TRIAL_TREES + n_trees + 2 * boosting.MOST_ROUNDS * problem.folds.n_fits


def fit_auto(problem: Problem, n_trees: int) -> Tuned:
    can_tune = (
        problem.n_rows >= _LEAST_ROWS
        and np.ptp(problem.targets.outputs / problem.unit, axis=1).any()
    )
    if can_tune:
        recipes = bagging.choose_recipes(problem, n_trees)
    else:
        recipes = [bagging.untuned_recipe(problem, n_trees)]
    parts = (problem.grow(recipe, problem.targets).at(HOST) for recipe in recipes)
    forest = Forest.join(parts)
    smoothing = _SMOOTHING / problem.width if problem.is_classification else 0.0
    no_terms = AdditiveModel.empty(problem.folds.n_fits, problem.width)
    blend = Blend(1.0, np.zeros(problem.width), no_terms, None, smoothing)
    others: list[dict[str, Any]] = []
    if can_tune:
        seeds = np.concatenate([recipe.seeds for recipe in recipes])
        predictions = problem.validate(forest, [Bags(range(n_trees), seeds, recipes[0].sampler)])
        scores = link(predictions, smoothing) - problem.baseline
        if problem.is_classification and problem.width > MOST_DENSE_CLASSES:
            # Every leaf and term of the other components would store a number for every class.
            _, blend = _weigh(problem, blend, [scores], np.ones(1))
        else:
            blend, others = _correct(problem, blend, scores)
    forest.drop_copies()
    components = [_describe(recipe, blend.forest_weight / n_trees) for recipe in recipes]
    return Tuned(recipes, forest, blend, components + others)


def _correct(
    problem: Problem, blend: Blend, forest_scores: Array
) -> tuple[Blend, list[dict[str, Any]]]:
    """Add the boosted trees and the additive model to the blend, and describe them."""
    additive, additive_scores = _fit_additive_scores(problem)
    # In regression, the second run of boosting learns what the additive model has left.
    builds_on_additive = not problem.is_classification
    starts = [problem.baseline, problem.baseline]
    if builds_on_additive:
        X = to_host(problem.X)
        each_fit = [additive.of_fit(fit).scores(HOST, X) for fit in range(blend.n_fits)]
        starts[1] = problem.baseline + np.stack(each_fit)
    settings = [boosting.BoostingSettings.of(problem, is_random) for is_random in (False, True)]
    runs = [boosting.boost(problem, *pair) for pair in zip(settings, starts, strict=True)]

    boosted_scores = [run.validation_scores - problem.baseline for run in runs]
    scores = [forest_scores, *boosted_scores, additive_scores]
    (_, *run_weights, additive_weight), blend = _weigh(problem, blend, scores, _DEFAULT_WEIGHTS)
    additive_weight += run_weights[1] * builds_on_additive

    components, rounds = [], []
    for own, run, weight in zip(settings, runs, run_weights, strict=True):
        if weight and run.rounds:
            rounds += [(forest, weight) for forest in run.rounds]
            size = {"n_trees": len(run.rounds) * blend.n_fits, "n_rounds": len(run.rounds)}
            components.append({"name": "boosted trees", "weight": weight, **size, **own._asdict()})
    if rounds:
        parts = (scaled_leaves(forest, weight * len(rounds)) for forest, weight in rounds)
        blend = replace(blend, boosted=Forest.join(parts))
    if additive_weight and (n_terms := len(additive.centres)):
        coefficients = additive.coefficients * additive_weight * problem.unit
        blend = replace(blend, additive=additive._replace(coefficients=coefficients))
        components.append({"name": "additive model", "weight": additive_weight, "n_terms": n_terms})
    return blend, components


def _fit_additive_scores(problem: Problem) -> tuple[AdditiveModel, Array]:
    """The additive model on the scale of the scores, and its scores for the validation rows."""
    model, (fold, n_fits, rows) = fit_additive(problem), problem.folds
    X, scores = host_rows(problem.X, rows), np.empty((len(rows), problem.width))
    for fit in range(n_fits):
        if len(own := np.flatnonzero(fold[rows] == fit)):
            scores[own] = model.of_fit(fit).scores(HOST, X[own])
    if not problem.is_classification:
        return model, scores
    # As in linear discriminant analysis, dividing by the residual variance gives log-odds.
    errors = np.square(problem.truth(rows) - problem.mean - scores).sum(axis=1)
    factor = (problem.width - 1) / (np.average(errors, weights=problem.weights[rows]) + 0.05)
    return model._replace(coefficients=model.coefficients * factor), scores * factor


def _weigh(
    problem: Problem, blend: Blend, scores: list[Array], default: Array
) -> tuple[list[float], Blend]:
    """The weights of the scores, and the blend with the forest's weight and the intercept set."""
    if problem.is_classification:
        *weights, baseline_weight = log_loss_weights(problem, np.stack(scores), default).tolist()
    else:
        weights = least_squares_weights(problem, np.stack(scores), default).tolist()
        baseline_weight = 1.0
    intercept = (baseline_weight - weights[0]) * problem.baseline * problem.unit
    return weights, replace(blend, forest_weight=weights[0], intercept=intercept)


def _describe(recipe: Recipe, weight_per_tree: float) -> dict[str, Any]:
    return {
        "name": "extra trees" if recipe.splitting.random_splits else "random forest",
        "weight": weight_per_tree * len(recipe.seeds),
        "n_trees": len(recipe.seeds),
        "max_features": recipe.splitting.max_features,
        "min_samples_leaf": recipe.splitting.min_leaf_rows,
    }
