"""The bagged forest: a mixture of several kinds of trees, in proportions chosen out of bag."""

import numpy as np

from gpuforest._analysis.out_of_bag import Bags
from gpuforest._arrays import Array
from gpuforest._auto.problem import FOR_FOREST, FOR_TRIALS, Problem, key_for
from gpuforest._auto.weights import least_squares_weights
from gpuforest._kernels.contract import SplitParameters
from gpuforest._rules import draws
from gpuforest._rules.criteria import CRITERIA
from gpuforest._training.recipe import Recipe, StoppingParameters
from gpuforest._training.samplers import Sampler

# The fraction of the features (0 means the square root), the rows in a leaf, and whether the
# thresholds are random.
_CANDIDATES = (
    (0.0, 1, False),
    (0.7, 1, False),
    (0.4, 5, False),
    (0.0, 20, False),
    (0.7, 1, True),
    (0.7, 10, True),
)
_TRIAL_TREES = 20
_TRIAL_ROWS = 15_000
N_TRIAL_TREES = len(_CANDIDATES) * _TRIAL_TREES


def default_tree_count(n_rows: int) -> int:
    """A small table needs more trees to reach a stable loss, and they cost little."""
    return 500 if n_rows <= 2_000 else 150 if n_rows <= 50_000 else 100


def choose_recipes(problem: Problem, n_trees: int) -> list[Recipe]:
    """Divide the trees among the candidates, in the proportions that predict a sample best."""
    sample = problem.sample(_TRIAL_ROWS)
    seeds = draws.hashed(key_for(problem.seed, FOR_TRIALS), np.arange(N_TRIAL_TREES))
    predictions = []
    for candidate, own in zip(_CANDIDATES, np.split(seeds, len(_CANDIDATES)), strict=True):
        recipe = _recipe(sample, candidate, own)
        bags = Bags(range(len(own)), own, recipe.sampler)
        predictions.append(sample.validate(sample.grow(recipe, sample.targets), [bags]))
    even = np.full(len(_CANDIDATES), 1 / len(_CANDIDATES))
    weights = least_squares_weights(sample, np.stack(predictions) - sample.mean, even)
    totals = np.cumsum(weights if weights.any() else even)
    stops = np.rint(totals / totals[-1] * n_trees).astype(int)
    parts = np.split(_forest_seeds(problem, n_trees), stops[:-1])
    pairs = zip(_CANDIDATES, parts, strict=True)
    return [_recipe(problem, candidate, own) for candidate, own in pairs if len(own)]


def untuned_recipe(problem: Problem, n_trees: int) -> Recipe:
    """For a table that has nothing to choose by."""
    return _recipe(problem, _CANDIDATES[1], _forest_seeds(problem, n_trees))


def _forest_seeds(problem: Problem, n_trees: int) -> Array:
    return draws.hashed(key_for(problem.seed, FOR_FOREST), np.arange(n_trees))


def _recipe(problem: Problem, candidate: tuple[float, int, bool], seeds: Array) -> Recipe:
    fraction, leaf_rows, is_random = candidate
    criterion = CRITERIA["gini" if problem.is_classification else "squared_error"]
    sampler = Sampler(problem.n_rows, problem.n_units, True, problem.groups)
    splitting = SplitParameters(
        criterion.formula, problem.max_features(fraction), 2 * leaf_rows, leaf_rows, is_random
    )
    stopping = StoppingParameters()
    return Recipe(seeds, sampler, criterion, splitting, stopping, categorical=problem.categorical)
