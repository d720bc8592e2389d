"""How many trees make the out-of-bag loss stable.

Trees are drawn independently, so a row's answer from `T` of them is its limit plus noise of
variance `v / T`. As a share of the limit's loss, the forest's loss is then higher by `c / T` on
average, and varies from seed to seed by `d / sqrt(T)`. How far the out-of-bag answers have moved
since the first few trees gives `v`, and so `c` and `d`.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._analysis.losses import gaps, make_truth, true_values
from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._training.recipe import Sampling, Targets

EARLY_TREES, FEWEST_TREES, MOST_TREES = 50, 100, 2000
_STEP = 50  # So coarse that a device's rounding has no say in the count.
_TOLERANCE = 0.01  # Of the loss of `MOST_TREES` trees.
_DEVIATIONS = 3.5  # Wide, since a test set is seldom as large as the training set.


class Evidence(NamedTuple):
    """Out-of-bag answers, as NumPy (rows, width), with NaN for a row that has none."""

    early: Array
    """Of the first `EARLY_TREES`."""
    latest: Array
    n_trees: int
    unit: float
    """The size of the targets."""


def trees_needed(evidence: Evidence, targets: Targets, sampling: Sampling) -> int:
    """The fewest trees whose loss is within the tolerance, with a margin for chance."""
    used = ~np.isnan(evidence.early[:, 0])
    if not used.any():
        return MOST_TREES
    truth = make_truth(HOST, targets, evidence.unit)
    latest = evidence.latest[used] / evidence.unit
    drift = evidence.early[used] / evidence.unit - latest
    errors = gaps(truth, latest, true_values(truth)[used])
    weights = np.ones(len(drift)) if targets.weights is None else targets.weights[used]
    weights = weights / weights.max()

    def by_row(first: Array, second: Array) -> Array:
        return (first * second * truth.factor).sum(axis=1) * weights

    # Only this share of the trees answers for a row.
    share = _chance_of_no_draw(sampling.n_units(len(used)), sampling)
    per_tree = share / (1 / EARLY_TREES - 1 / evidence.n_trees)
    variance = by_row(drift, drift).sum() * per_tree
    loss = by_row(errors, errors).sum()
    if variance <= _rounding(latest, weights):
        return FEWEST_TREES
    allowed = _TOLERANCE * (loss - variance / (share * evidence.n_trees))
    if allowed <= 0:
        return MOST_TREES
    changes = by_row(errors, drift)
    if sampling.groups is not None:  # The rows of a group share their trees, and so their luck.
        changes = np.bincount(sampling.groups.of_row[used], changes)
    margin = _DEVIATIONS * 2 * math.sqrt((changes**2).sum() * per_tree)
    # Solve variance * x + margin * sqrt(x) = allowed, where x = 1 / T - 1 / MOST_TREES.
    root = 2 * allowed / (margin + math.sqrt(margin**2 + 4 * variance * allowed))
    return max(FEWEST_TREES, _STEP * math.ceil(1 / (root**2 + 1 / MOST_TREES) / _STEP))


def _chance_of_no_draw(n_units: int, sampling: Sampling) -> float:
    if sampling.with_replacement:
        return (1 - 1 / n_units) ** sampling.n_draws
    return 1 - sampling.n_draws / n_units


def _rounding(answers: Array, weights: Array) -> float:
    """The variance that rounding alone could give trees that all agree."""
    return (2.0**-45 * np.abs(answers).max()) ** 2 * weights.sum()
