"""Each criterion as one record: everything that code outside the kernels needs to know of it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._rules import gains


class Criterion(NamedTuple):
    name: str
    formula: int
    """The gain that the kernels compute, as a number from `gains`."""
    class_impurity: Callable[[Array], Array] | None = None
    """A node's impurity, from its class probabilities. It is None for a regression criterion."""
    is_squared: bool = True
    """Whether impurity grows with the square of the targets' unit, rather than in proportion."""
    gain_factor: float = 1.0
    """The factor from the kernels' gain to the decrease in this criterion's impurity."""
    check_targets: Callable[[Array], None] = lambda _: None
    """Raises a ValueError for targets that the criterion cannot learn."""
    sklearn_stand_in: str | None = None
    """The criterion that an export names in place of one that scikit-learn lacks."""

    def in_units(self, impurity: Array, unit: float) -> Array:
        """The impurity of targets that are `unit` times as large."""
        return impurity * unit * unit if self.is_squared else impurity * unit


def _gini(probabilities: Array) -> Array:
    return (probabilities * (1.0 - probabilities)).sum(axis=-1)


def _entropy(probabilities: Array) -> Array:
    logarithms = np.log2(np.where(probabilities > 0.0, probabilities, 1.0))
    return 0.0 - (probabilities * logarithms).sum(axis=-1)


def _check_one_output(y: Array) -> None:
    if y.ndim > 1:
        raise ValueError("criterion='misclassification' takes one output. Use 'gini'.")


def _check_counts(y: Array) -> None:
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression. "
            f"The least is {y.min()}."
        )
    if not y.any(axis=0).all():
        raise ValueError(
            "Sum of y is not strictly positive which is necessary for Poisson regression. "
            "Each output needs some y > 0."
        )


_ALL = (
    Criterion("gini", gains.GINI, _gini),
    Criterion("entropy", gains.ENTROPY, _entropy),
    Criterion("log_loss", gains.ENTROPY, _entropy),
    Criterion(
        "misclassification",
        gains.MISCLASSIFICATION,
        lambda probabilities: 1.0 - probabilities.max(axis=-1),
        check_targets=_check_one_output,
        sklearn_stand_in="gini",
    ),
    Criterion("squared_error", gains.SQUARED_ERROR),
    Criterion("absolute_error", gains.SQUARED_ERROR, is_squared=False),
    Criterion("poisson", gains.POISSON, None, False, math.log(2.0), _check_counts),
)
CRITERIA = {criterion.name: criterion for criterion in _ALL}
