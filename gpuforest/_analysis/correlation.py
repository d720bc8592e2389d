"""How strong single trees are, and how alike, on the rows that they left out (Breiman, 2001)."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._analysis.out_of_bag import BaggedRows, oob_totals
from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._model.forest import Forest, each_output
from gpuforest._training.targets import Targets
from gpuforest._training.train import Report

_ROUNDING = 1e-12


class Scores(NamedTuple):
    """For each row, the mean of a score over the trees that left it out, and of its square."""

    mean: Array
    mean_square: Array
    n_trees: Array
    """At least 2."""


def agreement(bagged: BaggedRows, targets: Targets, report_trees: Report) -> list[float]:
    """The fields of a `TreeCorrelation`, averaged over the outputs for which each is defined."""
    values = targets.outputs.T
    if targets.n_classes:
        forest = bagged.forest.as_votes(targets.n_classes)
    else:
        # Squares are taken about the middle of the targets, so that a large offset does no harm.
        values = values / bagged.forest.units.target
        middle = np.median(values, axis=0)
        forest, values = _with_squares(bagged.forest, middle), values - middle
    sums = oob_totals(bagged._replace(forest=forest), report_trees)
    totals, n_trees = map(to_host, sums)
    if not (used := n_trees > 1).any():
        raise ValueError("No row was left out by two trees, so there are none to compare.")
    n_trees, values = n_trees[used].astype(np.float64), values[used]
    means = totals[used] / n_trees[:, None]
    if targets.n_classes:
        outputs = zip(each_output(means, targets.n_classes), values.T, strict=True)
        each = [_of_votes(votes, true.astype(np.intp), n_trees) for votes, true in outputs]
    else:
        columns = zip(*np.split(means.T, 2), values.T, strict=True)
        each = [_of_means(Scores(mean, square, n_trees), true) for mean, square, true in columns]
    return np.ma.masked_invalid(each).mean(axis=0).filled(math.nan).tolist()


def _with_squares(forest: Forest, middle: Array) -> Forest:
    """The same trees, whose leaves hold their distance from `middle` and its square."""
    centred = forest.leaf_values.values - forest.backend.put(middle)
    values = forest.backend.xp.concat([centred, centred * centred], axis=1)
    return Forest(forest.arrays | {"values": values}, forest.units)


def _of_votes(votes: Array, true: Array, n_trees: Array) -> list[float]:
    """A tree's margin is 1 if it votes for the truth, -1 for the forest's best rival, else 0."""
    is_true = true[:, None] == np.arange(votes.shape[1])
    right, rival = votes[is_true], np.where(is_true, 0.0, votes).max(axis=1)
    correlation = _correlation(Scores(right - rival, right + rival, n_trees))
    return [correlation, np.mean(right - rival), correlation]


def _of_means(predictions: Scores, true: Array) -> list[float]:
    error = predictions.mean - true
    spread = predictions.mean_square - predictions.mean**2
    errors = Scores(error, error**2 + spread, predictions.n_trees)
    strength = 1.0 - errors.mean_square.mean() / true.var() if np.ptp(true) else math.nan
    return [_correlation(predictions), strength, _correlation(errors)]


def _correlation(scores: Scores) -> float:
    """Of two different trees' scores. No tree is paired with itself, so their number is no bias."""
    products = (scores.n_trees * scores.mean**2 - scores.mean_square) / (scores.n_trees - 1)
    square, centre = scores.mean_square.mean(), scores.mean.mean() ** 2
    if square - centre <= _ROUNDING * square:
        return math.nan
    return float(np.clip((products.mean() - centre) / (square - centre), -1.0, 1.0))
