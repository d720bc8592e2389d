"""Prediction intervals: a band round the median, stretched until it holds enough unseen rows.

This is conformalised quantile regression (Romano, Patterson and Candès, 2019), with out-of-bag
rows in place of a calibration set.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuforest._analysis.quantiles import Levels
from gpuforest._arrays import Array
from gpuforest._arrays.place import place_of

# A row is out of bag in a third of the trees, so its band must not narrow with fewer trees.
# Levels away from the tails, at Weibull's plotting positions, keep their meaning down to ten.
BAND = Levels(np.array([0.1, 0.5, 0.9]), margin=1.0)

MOST_ROWS = 20_000
"""This many fix a coverage of 90% to within 0.2 points, as one standard error."""

_PADDING_SHARE = 0.1


class Calibration(NamedTuple):
    """For one output."""

    padding: float
    """Added to each side of a band, so that one of no width can be stretched too."""
    stretches: Array
    """float64, sorted: for each out-of-bag row, the least stretch that takes in its target."""


def calibrate(bands: Array, targets: Array) -> Calibration:
    """`bands` is (rows, 3), at the levels of `BAND`. Both are on the host."""
    low, median, high = bands.T
    widths, errors = high - low, targets - median
    sizes = widths[widths > 0] if widths.any() else np.abs(errors[errors != 0])
    padding = _PADDING_SHARE * float(np.median(sizes)) if sizes.size else 0.0
    side = np.where(errors < 0, median - low, high - median) + padding
    stretches = np.divide(np.abs(errors), side, out=np.zeros_like(side), where=side > 0)
    return Calibration(padding, np.sort(stretches))


def rows_needed(coverage: float) -> int:
    """The fewest out-of-bag rows that can vouch for a coverage."""
    return math.ceil(round(coverage / (1.0 - coverage), 9))


def stretched(bands: Array, calibration: Calibration, coverage: float) -> Array:
    """(rows, 2): the intervals that go with `bands`, in their place."""
    padding, stretches = calibration
    # A new row is as likely to fall in any of the gaps that the sorted stretches leave.
    n_covered = min(math.ceil(coverage * (len(stretches) + 1)), len(stretches))
    stretch = float(stretches[n_covered - 1])
    low, median, high = (bands[:, at] for at in range(3))
    ends = median - stretch * (median - low + padding), median + stretch * (high - median + padding)
    return place_of(bands).xp.stack(ends, axis=1)
