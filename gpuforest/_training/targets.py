"""The targets and weights of a fit, and rescaling them so that their units do not matter."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._model.forest import Units

_WEIGHT_SPAN = 2.0**600


class Targets(NamedTuple):
    """What the trees learn, on the host."""

    values: Array
    """float64 (rows), or (rows, outputs) for more than one: class indices or numbers."""
    weights: Array | None
    """float64 (rows), all positive."""
    n_classes: int | tuple[int, ...]
    """Zero in regression. With several outputs of classes, a tuple."""

    @classmethod
    def none(cls, n_rows: int) -> "Targets":
        """The targets of an unsupervised forest, which has no outputs."""
        return cls(np.empty((n_rows, 0)), None, 0)

    @property
    def outputs(self) -> Array:
        """float64 (outputs, rows)"""
        return self.values.reshape(len(self.values), -1).T

    def of_rows(self, rows: Array | slice) -> "Targets":
        weights = None if self.weights is None else self.weights[rows]
        return Targets(self.values[rows], weights, self.n_classes)

    def rescaled(self) -> tuple["Targets", Units]:
        """Targets and weights near 1, where nothing overflows, and what 1 then stands for."""
        weights, weight_unit = _relative_weights(self.weights)
        if self.n_classes or not self.values.size:
            return self._replace(weights=weights), Units(1.0, weight_unit)
        # A power of two divides exactly. Adding zero turns -0.0 into 0.0.
        unit = math.ldexp(1.0, math.frexp(np.abs(self.values).max())[1] - 1)
        return Targets(self.values / unit + 0.0, weights, 0), Units(unit, weight_unit)

    def extreme_rows(self) -> Array:
        """Any subset that includes these rows is rescaled exactly as the whole is."""
        columns = [] if self.n_classes else list(self.outputs)
        columns += [] if self.weights is None else [self.weights]
        ends = [row for column in columns for row in (column.argmin(), column.argmax())]
        return np.unique(np.array(ends, np.int64))


def _relative_weights(weights: Array | None) -> tuple[Array | None, float]:
    """Weights as multiples of the smallest, or None if they are all the same.

    They are rounded to 32 bits, so that 0.1, 0.2 and 0.3 break ties exactly as 1, 2 and 3 do.
    """
    if weights is None:
        return None, 1.0
    unit = float(max(weights.min(), weights.max() / _WEIGHT_SPAN))
    fraction, exponent = np.frexp(np.maximum(weights / unit, 1.0))
    relative = np.ldexp(np.rint(fraction * 2.0**32), exponent - 32)
    return (relative if relative.max() > 1.0 else None), unit
