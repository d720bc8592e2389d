"""Class weights, as a factor on each row's weight."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpuforest._arrays import Array
from gpuforest._tables.values import as_value

ClassWeight: TypeAlias = Mapping[Any, float] | Sequence[Mapping[Any, float]] | str | None

_GREATEST_EXPONENT = 1000


def weigh_classes(
    setting: Any, classes: list[Array], indices: list[Array], weights: Array | None
) -> Array:
    """`weights` times the weight of each row's class in each output, which is `classes[index]`."""
    if setting is None or setting == "balanced_subsample":  # Each tree does that for itself.
        return weights
    if isinstance(setting, str):
        factors = [_balanced(len(c), i, weights) for c, i in zip(classes, indices, strict=True)]
    else:
        dicts = [setting] if isinstance(setting, Mapping) else setting
        if len(dicts) != len(classes):
            raise ValueError(
                f"class_weight needs one dict for each of the {len(classes)} outputs of y, but "
                f"has {len(dicts)}."
            )
        factors = list(map(_listed, dicts, classes))
    # The exponents are kept apart, since a product over hundreds of outputs leaves float64.
    mantissa, exponent = np.frexp(1.0 if weights is None else weights)
    for factor, index in zip(factors, indices, strict=True):
        own_mantissa, own_exponent = np.frexp(factor)
        mantissa, carried = np.frexp(mantissa * own_mantissa[index])
        exponent = exponent + carried + own_exponent[index]
    if not mantissa.any():
        raise ValueError("class_weight times sample_weight must not be zero for every row.")
    counted = exponent[mantissa > 0]
    if abs(counted).max() > _GREATEST_EXPONENT:  # The scale of the weights changes nothing.
        exponent = np.maximum(exponent - counted.max(), -_GREATEST_EXPONENT)
    return np.ldexp(mantissa, exponent)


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
