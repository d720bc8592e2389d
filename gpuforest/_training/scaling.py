"""Bringing targets and weights near 1, so that nothing overflows and their units do not matter."""

import math

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.forest import Units
from gpuforest._training.recipe import Targets

_WEIGHT_SPAN = 2.0**600


def rescale(targets: Targets) -> tuple[Targets, Units]:
    weights, weight_unit = _relative_weights(targets.weights)
    if targets.n_classes:
        return targets._replace(weights=weights), Units(1.0, weight_unit)
    # A power of two divides exactly. Adding zero turns -0.0 into 0.0.
    unit = math.ldexp(1.0, math.frexp(np.abs(targets.values).max())[1] - 1)
    return Targets(targets.values / unit + 0.0, weights, 0), Units(unit, weight_unit)


def extreme_rows(targets: Targets) -> Array:
    """Rows with which any part of the targets gets the units and scales of the whole."""
    columns = [] if targets.n_classes else list(targets.values.reshape(len(targets.values), -1).T)
    columns += [] if targets.weights is None else [targets.weights]
    ends = [row for column in columns for row in (column.argmin(), column.argmax())]
    return np.unique(np.array(ends, np.int64))


def _relative_weights(weights: Array | None) -> tuple[Array | None, float]:
    """Weights as multiples of the least, or None if they are all the same.

    They are rounded to 32 bits, so that 0.1, 0.2 and 0.3 break ties exactly as 1, 2 and 3 do.
    """
    if weights is None:
        return None, 1.0
    unit = float(max(weights.min(), weights.max() / _WEIGHT_SPAN))
    fraction, exponent = np.frexp(np.maximum(weights / unit, 1.0))
    relative = np.ldexp(np.rint(fraction * 2.0**32), exponent - 32)
    return (relative if relative.max() > 1.0 else None), unit
