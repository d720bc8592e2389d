"""How many trees make the out-of-bag loss stable.

Trees are drawn independently, so a row's prediction from `T` of them is its limit plus noise of
variance `v / T`. As a fraction of the limit's loss, the forest's loss is then higher by `c / T` on
average, and varies from seed to seed by `d / sqrt(T)`. How far the out-of-bag predictions have
moved since the first few trees gives `v`, and so `c` and `d`.
"""

import math

import numpy as np

from gpuforest._analysis.losses import make_truth, residuals, true_values
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets

EARLY_TREES, FEWEST_TREES, MOST_TREES = 50, 100, 2000
_STEP = 50  # So coarse that a device's rounding cannot change the count.
_TOLERANCE = 0.01  # Of the loss of `MOST_TREES` trees.
_DEVIATIONS = 3.5  # Wide, since a test set is seldom as large as the training set.


def trees_needed(
    early: Array, latest: Array, n_trees: int, targets: Targets, sampler: Sampler
) -> int:
    """The fewest trees whose loss is within the tolerance, with a margin for chance.

    `early` and `latest` are the out-of-bag predictions of `EARLY_TREES` and of `n_trees` trees.
    """
    used, unit = ~np.isnan(early[:, 0]), targets.rescaled()[1].target
    if not used.any():
        return MOST_TREES
    truth = make_truth(HOST, targets, unit)
    latest = latest[used] / unit
    drift = early[used] / unit - latest
    errors = residuals(truth, latest, true_values(truth)[used])
    weights = np.ones(len(drift)) if targets.weights is None else targets.weights[used]
    weights = weights / weights.max()

    def by_row(first: Array, second: Array) -> Array:
        return (first * second * truth.factor).sum(axis=1) * weights

    # Only this fraction of the trees leaves a row out.
    left_out = _chance_of_no_draw(sampler)
    per_tree = left_out / (1 / EARLY_TREES - 1 / n_trees)
    variance = by_row(drift, drift).sum() * per_tree
    loss = by_row(errors, errors).sum()
    if variance <= _rounding(latest, weights):
        return FEWEST_TREES
    allowed = _TOLERANCE * (loss - variance / (left_out * n_trees))
    if allowed <= 0:
        return MOST_TREES
    changes = by_row(errors, drift)
    # The rows of a group share their trees, so their errors move together.
    if sampler.groups is not None:
        changes = np.bincount(sampler.groups.of_row[used], changes)
    margin = _DEVIATIONS * 2 * math.sqrt((changes**2).sum() * per_tree)
    # Solve variance * x + margin * sqrt(x) = allowed, where x = 1 / T - 1 / MOST_TREES.
    root = 2 * allowed / (margin + math.sqrt(margin**2 + 4 * variance * allowed))
    return max(FEWEST_TREES, _STEP * math.ceil(1 / (root**2 + 1 / MOST_TREES) / _STEP))


def _chance_of_no_draw(sampler: Sampler) -> float:
    if sampler.with_replacement:
        return (1 - 1 / sampler.n_units) ** sampler.n_draws
    return 1 - sampler.n_draws / sampler.n_units


def _rounding(predictions: Array, weights: Array) -> float:
    """The variance that rounding alone could give trees that all agree."""
    return (2.0**-45 * np.abs(predictions).max()) ** 2 * weights.sum()
