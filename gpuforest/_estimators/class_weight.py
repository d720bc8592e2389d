"""Class weights, as a factor on each row's weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._tables.values import as_value


def weigh_classes(setting: Any, classes: Array, index: Array, weights: Array | None) -> Array:
    """`weights` times the weight of each row's class, which is `classes[index]`."""
    if setting is None or setting == "balanced_subsample":  # Each tree does that for itself.
        return weights
    if isinstance(setting, Mapping):
        factors = _listed(setting, classes)
    else:
        factors = _balanced(len(classes), index, weights)
    with np.errstate(over="ignore"):
        product = factors[index] if weights is None else factors[index] * weights
    if not 0 < product.max() < np.inf:
        raise ValueError("class_weight times sample_weight must be finite, and not all zero.")
    return product


def _balanced(n_classes: int, index: Array, weights: Array | None) -> Array:
    """Factors that give every class the same total weight, and keep the sum of all."""
    totals = np.bincount(index, None if weights is None else weights / weights.max(), n_classes)
    present = totals > 0
    return np.divide(totals[present].mean(), totals, out=np.zeros(n_classes), where=present)


def _listed(setting: Mapping[Any, float], classes: Array) -> Array:
    given = {as_value(label): weight for label, weight in setting.items()}
    labels = [as_value(label) for label in classes]
    known = set(labels)
    # A fold may lack a class. But a spare key beside a class with no weight is a misspelling.
    if known - given.keys() and given.keys() - known:
        unknown = [label for label in setting if as_value(label) not in known]
        raise ValueError(f"class_weight has the keys {unknown}, which are not classes of y.")
    return np.array([given.get(label, 1.0) for label in labels], np.float64)
