"""Quantiles of the targets in a row's leaves. Each tree has the same weight.

The `n` members of a row's leaves define `n` evenly spaced grid points from 0 to 1. A kernel finds
the targets at the two grid points on either side of each wanted quantile. If the members have equal
weights, these are the two values between which `numpy.quantile` interpolates.
"""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._model.members import WHOLE, Members
from gpuforest._rules.primitives import any_of, element, product, to_float, to_int, where
from gpuforest._rules.registry import rule

LEFT_OUT = -1
"""In place of a leaf: the tree does not count for this row."""


class Query(NamedTuple):
    leaves: Array
    """int32 (rows, trees): each row's leaf within each tree, or `LEFT_OUT`. Each row has a leaf."""
    first_leaf: Array
    """int64 (trees): where each tree's leaves start."""
    quantiles: Array
    """float64 (quantiles), from 0 to 1."""
    margin: float
    """How many grid points the quantiles 0 and 1 lie beyond the ends. NumPy's default is 0."""


class Found(NamedTuple):
    ranks: Array
    """int32 (rows, 2 * quantiles): the ranks below and above each quantile."""
    n_members: Array
    """int64 (rows)"""


@rule
def grid_position(quantile: Array, n_members: Array, margin: float) -> Array:
    last = to_float(n_members - 1)
    position = product(quantile, last + product(2.0, margin)) - margin
    return where(position < last, where(position > 0.0, position, 0.0), last)


@rule
def weight_needed(position: Array, side: Array, n_members: Array, n_trees: Array) -> Array:
    """The weight up to the grid point at or below `position` (side 0), or after that (side 1)."""
    last = n_members - 1
    point = to_int(position) + side
    point = where(point < last, point, last)
    exact = to_float(point) * to_float(n_trees * WHOLE) / to_float(where(last > 0, last, 1))
    # Each tree's weights are rounded. A weight that would just reach the point must still reach it.
    needed = to_int(exact) - n_trees
    return where(needed > 0, needed, 1)


@rule
def weight_up_to(members: Members, mixed: Array, rank: Array) -> Array:
    """The weight of the members of a mixed leaf whose ranks are at most `rank`."""
    first = element(members.first, mixed)
    span = element(members.first, mixed + 1) - first
    while any_of(span > 1):
        half = span >> 1
        reached = element(members.rank, first + half) <= rank
        first, span = where(reached, first + half, first), span - half
    return where(element(members.rank, first) <= rank, to_int(element(members.reach, first)), 0)


@rule
def count_members(members: Members, query: Query, row: int) -> tuple[int, int]:
    """How many members a row's leaves have, and how many trees count for the row."""
    n_members = n_trees = 0
    for tree in range(query.leaves.shape[1]):
        if query.leaves[row, tree] != LEFT_OUT:
            entry = to_int(element(members.leaf, query.first_leaf[tree] + query.leaves[row, tree]))
            n_members += 1 if entry >= 0 else members.first[~entry + 1] - members.first[~entry]
            n_trees += 1
    return n_members, n_trees


@rule
def least_rank(members: Members, query: Query, row: int, needed: int) -> int:
    """The first rank up to which a row's leaves hold the `needed` weight, by bisection."""
    low, high = 0, members.values.shape[0] - 1
    while low < high:
        middle, weight = (low + high) >> 1, 0
        for tree in range(query.leaves.shape[1]):
            leaf = query.leaves[row, tree]
            if leaf != LEFT_OUT:
                entry = to_int(element(members.leaf, query.first_leaf[tree] + leaf))
                if entry < 0:
                    weight += weight_up_to(members, ~entry, middle)
                else:
                    weight += WHOLE * (entry <= middle)
        low, high = (low, middle) if weight >= needed else (middle + 1, high)
    return low
