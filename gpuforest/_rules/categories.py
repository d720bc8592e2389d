"""How a node orders the categories of a column, so that it can split them like numbers.

Ordering categories by their mean target overfits when they are many or have few rows each. So a
node does that only for a few well-filled categories, where it finds the best subset. Otherwise it
puts the categories in a random order of its own.

A *pattern* recodes a column. Zero leaves the codes alone; a positive pattern hashes them onto
1 to 256; a negative one has a set bit for each code that goes right.
"""

from gpuforest._arrays import Array
from gpuforest._rules.binning import MISSING, N_BINS
from gpuforest._rules.draws import hashed, short_hash
from gpuforest._rules.primitives import any_of, maximum, minimum, to_float, where
from gpuforest._rules.registry import rule

MAX_ORDERED_CATEGORIES = 32
_ROWS_PER_CATEGORY = 4

LAST = 2.0**1000
"""The `ordering_key` of a category that the node does not hold."""


@rule
def orders_by_mean(n_rows: Array, low: Array, high: Array) -> Array:
    return (high <= MAX_ORDERED_CATEGORIES) & (n_rows >= _ROWS_PER_CATEGORY * (high - low + 1))


@rule
def ordering_key(response: Array, weight: Array) -> Array:
    """A category's mean target, or its fraction of the node's heaviest class (first on a tie)."""
    return where(weight > 0, to_float(response) / to_float(maximum(weight, 1)), LAST)


@rule
def comes_before(key: Array, category: Array, other_key: Array, other_category: Array) -> Array:
    return (key < other_key) | ((key == other_key) & (category < other_category))


@rule
def subset_pattern(left_codes: Array) -> Array:
    """The pattern that recodes as 1 each code whose bit is set, and the others as 2."""
    return ~left_codes


@rule
def hashed_bin(pattern: Array, code: Array) -> Array:
    return (short_hash(pattern >> 8, code) - pattern) & (N_BINS - 1)


@rule
def _pattern_from(key: Array, low: Array) -> Array:
    salt = ((key >> 10) & (2**53 - 1)) | 1
    return (salt << 8) | short_hash(salt, low)


@rule
def random_pattern(key: Array, low: Array, high: Array, shift: int) -> Array:
    """A random order in which code `low` has the first bin and `high` has another.

    A column that varies then always offers a split, however its other categories collide.
    """
    pattern = _pattern_from(key, low)
    collides = (low < high) & ((hashed_bin(pattern, high) >> shift) == 0)
    while any_of(collides):
        pattern = where(collides, _pattern_from(hashed(pattern, low), low), pattern)
        collides = collides & ((hashed_bin(pattern, high) >> shift) == 0)
    return pattern


@rule
def recode(pattern: Array, code: Array) -> Array:
    """A code under a non-zero pattern. Missing stays missing."""
    in_subset = (pattern >> minimum(code, 63)) & 1
    position = where(pattern > 0, hashed_bin(pattern, code), in_subset)
    return where(code == MISSING, MISSING, position + 1)
