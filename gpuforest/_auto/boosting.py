"""Gradient boosting in which each round is a small forest, with one tree for each fit of `Folds`.

Each fit boosts its own residuals and never sees its own fold. So the validation rows are truly out
of bag, both for early stopping and for the blend.

Trees are split on one number per row. With several classes or outputs, that is a random projection
of the gradient, as in SketchBoost. Leaves still take a Newton step for every class.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST, to_host
from gpuforest._arrays.operations import take
from gpuforest._auto.problem import FOR_BOOSTING, Problem, key_for
from gpuforest._kernels.contract import Kernels, SplitParameters
from gpuforest._model.forest import Forest, Units
from gpuforest._prediction.routing import find_leaves
from gpuforest._rules import draws
from gpuforest._rules.criteria import CRITERIA
from gpuforest._training.leaves import GrownTrees, LeafEstimator, Leaves
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.recipe import Recipe, Relabeller, StoppingParameters
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets

MOST_ROUNDS = 300
_PATIENCE, _TOLERANCE = 12, 0.001
"""Boosting stops when this many rounds lower the validation loss by less than this fraction."""
_MOST_ROWS_PER_TREE = 100_000
_L2_PENALTY = 1.0
_LARGEST_LOGIT_STEP = 1.0
"""With `MOST_ROUNDS`, this also keeps every probability above zero."""


class BoostingSettings(NamedTuple):
    learning_rate: float
    max_depth: int
    max_features: int
    min_samples_leaf: int
    random_splits: bool
    subsample: float
    """The fraction of a fit's rows that choose the splits. All its rows set the leaf values."""

    @classmethod
    def of(cls, problem: Problem, random_splits: bool) -> "BoostingSettings":
        """More rows, and more classes to tell apart, call for deeper trees and larger steps."""
        n_rows, class_bits = problem.n_rows, math.log2(max(problem.width, 2) / 2)
        rate = min(max(0.13 * (n_rows / 10_000) ** 0.25, 0.06), 0.3) * (1 + class_bits / 2)
        rate *= 1.4 if random_splits else 1.0
        depth = min(max(round(math.log2(n_rows) / 2 - 0.3), 3), 10)
        depth += min(round(class_bits), 2 if random_splits else 1)
        leaf_rows = min(4 if class_bits else 10, max(1, n_rows // 50))
        max_features = problem.max_features(0.6 if random_splits else 0.4)
        subsample = min(0.6 if class_bits and n_rows > 1_000 else 1.0, _MOST_ROWS_PER_TREE / n_rows)
        return cls(round(rate, 3), depth, max_features, leaf_rows, random_splits, subsample)


class Boosted(NamedTuple):
    rounds: list[Forest]
    """On the host. A fit's score is the sum of the leaf values of its tree in each round."""
    validation_scores: Array


@dataclass(frozen=True)
class _FoldSampler(Sampler):
    """The tree with the `k`-th of `round_seeds` takes the rows of fit `k`."""

    is_in_fit: Array = None
    """bool (fits, rows)"""
    round_seeds: Array = None
    """Sorted."""
    subsample: float = 1.0

    def counts(self, kernels: Kernels, seeds: Array) -> Array:
        is_drawn = self.is_in_fit[np.searchsorted(self.round_seeds, seeds)]
        if self.subsample < 1:
            keys = draws.uniform(
                draws.hashed(draws.sample_key(seeds)[:, None], np.arange(self.n_rows))
            )
            keys[np.arange(len(seeds)), is_drawn.argmax(axis=1)] = 0.0  # No tree may be empty.
            is_drawn &= keys < self.subsample
        return kernels.backend.put(is_drawn.astype(np.int32))


class _EmptyLeaves(LeafEstimator):
    """The leaf values are computed afterwards, on the host."""

    def estimate(self, trees: GrownTrees) -> Leaves:
        return trees.leaves_of(trees.kernels.backend.zeros(trees.leaves.size.shape, "float64"))


def boost(problem: Problem, settings: BoostingSettings, start: Array) -> Boosted:
    """`start` holds the scores before the first round, and broadcasts to (fits, rows, width)."""
    fold, n_fits, validation = problem.folds
    truth, width = problem.truth(slice(None)), problem.width
    start = special.softmax(start, axis=-1) if problem.is_classification else start
    predictions = np.broadcast_to(start, (n_fits, *truth.shape)).copy()
    is_in_fit = fold != np.arange(n_fits)[:, None]
    weights, first_entry = (is_in_fit * problem.weights).ravel(), np.arange(is_in_fit.size + 1)
    key = key_for(problem.seed, FOR_BOOSTING + settings.random_splits)

    rounds: list[Forest] = []
    losses: list[float] = []
    while True:
        left_out = predictions[fold[validation], validation]
        losses.append(_validation_loss(problem, left_out, truth))
        if np.argmin(losses) == len(rounds):
            n_best, best = len(rounds), left_out
        earlier_loss = min(losses[:-_PATIENCE], default=math.inf)
        if len(rounds) == MOST_ROUNDS or losses[n_best] >= earlier_loss * (1 - _TOLERANCE):
            break
        residuals = truth - predictions
        seeds = np.sort(draws.hashed(key, len(rounds) * n_fits + np.arange(n_fits)))
        sampler = _FoldSampler(
            problem.n_rows,
            problem.n_units,
            False,
            problem.groups,
            is_in_fit=is_in_fit,
            round_seeds=seeds,
            subsample=settings.subsample,
        )
        labels = np.einsum("frw,fw->fr", residuals, _projections(problem, seeds))
        forest = _grow_round(problem, settings, sampler, labels)

        leaf = find_leaves(problem.kernels, forest.at(problem.kernels.backend), problem.X)
        forest = forest.at(HOST)
        first_leaf = forest.routes.first_leaf
        leaf = (to_host(leaf) + first_leaf[:-1]).T.ravel()
        leaf_rows = sparse.csc_array((weights, leaf, first_entry), (first_leaf[-1], len(leaf)))
        steps = _newton_steps(problem, leaf_rows, residuals, predictions, settings.learning_rate)
        _take_steps(problem, predictions.reshape(-1, width), steps, leaf)
        rounds.append(Forest(forest.arrays | {"values": steps}, Units(problem.unit, 1.0)))
    problem.report((MOST_ROUNDS - len(rounds)) * n_fits)
    return Boosted(rounds[:n_best], np.log(best) if problem.is_classification else best)


def _take_steps(problem: Problem, predictions: Array, steps: Array, leaf: Array) -> None:
    """Add its leaf's step to each row's score. With classes, only leaves need an exponential."""
    if problem.is_classification:
        predictions *= np.exp(steps).take(leaf, axis=0)
        predictions *= 1 / np.einsum("rw->r", predictions)[:, None]
    else:
        predictions += steps.take(leaf, axis=0)


def _validation_loss(problem: Problem, predicted: Array, truth: Array) -> float:
    """The weighted sum of the log loss or the squared error."""
    rows = problem.folds.validation
    wanted = truth.take(rows, axis=0)
    if problem.is_classification:
        losses = -np.log(np.einsum("rw,rw->r", predicted, wanted))
    else:
        losses = np.square(predicted - wanted).sum(axis=1)
    return float(np.sum(problem.weights[rows] * losses))


def _projections(problem: Problem, seeds: Array) -> Array:
    """(fits, width): random signs. Residuals of classes sum to zero, so those get half of each."""
    hashes = draws.hashed(draws.scramble(seeds)[:, None], np.arange(problem.width))
    if problem.is_classification:
        return np.where(np.argsort(hashes, axis=1) < problem.width // 2, 1.0, -1.0)
    return np.where(hashes < 0, 1.0, -1.0)


def _grow_round(
    problem: Problem, settings: BoostingSettings, sampler: _FoldSampler, labels: Array
) -> Forest:
    """A tree for each fit, split on that fit's row of `labels`."""
    backend, criterion = problem.kernels.backend, CRITERIA["squared_error"]
    fit_of_root = {key: fit for fit, key in enumerate(draws.root_key(sampler.round_seeds).tolist())}

    def labels_of(rows: NodeRows) -> Array:  # Only roots are relabelled.
        own = backend.put(labels[[fit_of_root[key] for key in to_host(rows.keys).tolist()]].ravel())
        return take(own, rows.node * problem.n_rows + rows.row)

    _, depth, max_features, leaf_rows, random_splits, _ = settings
    recipe = Recipe(
        sampler.round_seeds,
        sampler,
        criterion,
        SplitParameters(criterion.formula, max_features, 2 * leaf_rows, leaf_rows, random_splits),
        StoppingParameters(max_depth=depth),
        Relabeller(labels_of, depends_on_node=False),
        _EmptyLeaves(),
        problem.categorical,
    )
    no_targets = Targets.none(problem.n_rows)._replace(weights=problem.targets.weights)
    return problem.grow(recipe, no_targets)


def _newton_steps(
    problem: Problem, leaf_rows: Array, residuals: Array, predictions: Array, rate: float
) -> Array:
    """(leaves, width). `leaf_rows` has the weight of each row of each fit in each leaf."""
    width = problem.width
    totals = leaf_rows @ residuals.reshape(-1, width)
    if not problem.is_classification:
        return rate * totals / (leaf_rows.sum(axis=1)[:, None] + _L2_PENALTY)
    variances = 1.0 - predictions
    variances *= predictions
    hessians = leaf_rows @ variances.reshape(-1, width)
    # Every class steps at once, which would count the change in their differences twice.
    steps = rate * (width - 1) / width * totals / (hessians + _L2_PENALTY)
    return np.clip(steps, -_LARGEST_LOGIT_STEP, _LARGEST_LOGIT_STEP)
