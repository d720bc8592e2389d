"""The average treatment effect, from a causal forest's out-of-bag residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array

_LEAST_PROPENSITY = 0.05
_ADVICE = "Pass target='overlap', or a subset in which either treatment was possible."


class Residuals(NamedTuple):
    """float64 (rows), for every training row."""

    outcome: Array
    """The outcome, less what X alone predicts."""
    treatment: Array
    """The treatment, less its propensity."""
    variance: Array
    """The treatment's variance given X."""
    weights: Array | None
    two_values: list[float] | None
    """The values of a binary treatment."""


@dataclass(frozen=True)
class AverageEffect:
    """An average treatment effect.

    Attributes
    ----------
    estimate : float
    std_error : float
        The 95% confidence interval is `estimate` plus or minus 1.96 times this.
    """

    estimate: float
    std_error: float


def average_effect(
    residuals: Residuals, effects: Array, groups: Array, overlap: bool
) -> tuple[AverageEffect, str]:
    """The estimate, and any reason to doubt it.

    `effects` are out of bag. `groups` numbers each row's group, or is -1 to skip the row.
    """
    used = groups >= 0
    outcome, treatment, variance, effects = (each[used] for each in (*residuals[:3], effects))
    groups = np.unique(groups[used], return_inverse=True)[1]
    if groups.max(initial=0) < 1:
        raise ValueError("An average effect needs at least two rows, from at least two groups.")
    weights = np.ones(len(groups)) if residuals.weights is None else residuals.weights[used]
    weights = weights / weights.max()
    # The regression of one residual on the other, which weights each row by its variance.
    centred = treatment - np.average(treatment, weights=weights)
    if not centred.any():
        raise ValueError("X determines the treatment of these rows, so they show no effect.")
    precision = weights @ (centred * centred)
    estimate = weights @ (centred * outcome) / precision
    errors = outcome - np.average(outcome, weights=weights) - estimate * centred
    influence = weights * centred * errors / precision
    doubt = "" if overlap else _check_overlap(variance, residuals.two_values)
    if not overlap:
        effects = np.where(np.isnan(effects), estimate, effects)  # Any guess leaves it consistent.
        scores = effects + treatment / variance * (outcome - effects * treatment)
        estimate = np.average(scores, weights=weights)
        influence = weights * (scores - estimate) / weights.sum()
    by_group = np.bincount(groups, influence)
    std_error = np.hypot.reduce(by_group) * np.sqrt(len(by_group) / (len(by_group) - 1))
    return AverageEffect(float(estimate), float(std_error)), doubt


def _check_overlap(variance: Array, two_values: list[float] | None) -> str:
    usual = variance.mean() if two_values is None else (two_values[1] - two_values[0]) ** 2
    if n_certain := np.count_nonzero(variance <= 1e-12 * usual):
        raise ValueError(
            f"X determines the treatment of {n_certain:,} rows, whose estimated propensities are 0 "
            f"or 1. Their effect cannot be estimated. {_ADVICE}"
        )
    least = usual * _LEAST_PROPENSITY * (1 - _LEAST_PROPENSITY)
    if n_extreme := np.count_nonzero(variance < min(least, variance.mean() / 2)):
        return (
            f"X nearly determines the treatment of {n_extreme:,} rows, whose propensities are near "
            f"0 or 1. The average effect and its standard error are unreliable. {_ADVICE}"
        )
    return ""
