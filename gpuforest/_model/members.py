"""The training targets in each leaf, which a quantile forest keeps for each output."""

from typing import NamedTuple

from gpuforest._arrays import Array

WHOLE = 2**30
"""The weight of one leaf. Integer weights give the same sums in any order, on any device."""


class Members(NamedTuple):
    """A target is held as its *rank*: its index in `values`.

    A leaf whose targets are all equal has one member. A mixed leaf has one for each row.
    """

    values: Array
    """float64: the distinct targets, sorted."""
    leaf: Array
    """int32 (leaves): the rank of the leaf's one target, or `~number` among the mixed leaves."""
    first: Array
    """int64 (mixed leaves + 1): where each one's members start."""
    rank: Array
    """int32 (members), sorted within a leaf."""
    reach: Array
    """int32 (members): the cumulative weight within the leaf. Its last value is `WHOLE`."""
