"""How a node orders the categories of a column, so that it can split them like numbers.

A tree may have its own order of a column's categories (see `_training/category_orders.py`). The
kernels then replace each code by its rank in that order. A node chooses one of three searches:

    by mean     With enough rows for each bin, it sorts up to 32 bins by their mean targets, which
                finds their best subset. Neighbouring ranks share a bin if there are more.
    by rank     Otherwise it splits the ranks, as it would a numeric column.
    at random   If the tree has no order, the node hashes the codes into an order of its own.

A *pattern* recodes a column. Zero leaves the codes alone, and a positive pattern hashes them onto
1 to 256. A negative one merges them into 32 bins, and may then divide the bins into two subsets:

    bit 63    49          48        40 39       32 31                       0
        | 1 | has subset | multiplier | least code | the bins that go right |
"""

from gpuforest._arrays import Array
from gpuforest._rules.binning import MISSING, N_BINS, NO_CODE
from gpuforest._rules.draws import hashed, short_hash
from gpuforest._rules.primitives import any_of, maximum, minimum, product, to_float, to_int, where
from gpuforest._rules.registry import rule

MAX_ORDERED_CATEGORIES = 32
_ROWS_PER_BIN = 4
_MOST_MERGED = 256
_HAS_SUBSET = 1 << 49

SUBSET_CODE = NO_CODE - 2
"""A subset pattern recodes the left side as this, which is no rank, and the right as the next."""

TERM_SCALE = 2.0**60
N_TERMS = 4

LAST = 2.0**1000
"""The `ordering_key` of a category that the node does not hold."""


@rule
def orders_by_mean(key: Array, n_rows: Array, n_codes: Array, is_ranked: Array) -> Array:
    """Whether a node whose range has `n_codes` codes sorts its bins by their mean targets.

    The more ranks would share a bin, the less often it does. So accuracy has no step at any count.
    """
    is_drawn = ((key & 0xFFFF) * n_codes) >> 16 < MAX_ORDERED_CATEGORIES
    may_merge = is_ranked & is_drawn & (n_codes <= _MOST_MERGED)
    has_rows = n_rows >= _ROWS_PER_BIN * minimum(n_codes, MAX_ORDERED_CATEGORIES)
    return has_rows & ((n_codes <= MAX_ORDERED_CATEGORIES) | may_merge)


@rule
def category_terms(fraction: Array, score: Array) -> tuple[Array, Array, Array, Array]:
    """A row's integer terms in its category's sums of w, w * z, w * z**2 and w**2.

    `w` is its `fraction` of the tree's weight and `z` its standard `score`, so no sum exceeds 1.
    """
    moment = maximum(minimum(fraction * score, 1.0), -1.0)
    return (
        to_int(fraction * TERM_SCALE) + 1,
        to_int(moment * TERM_SCALE),
        to_int(minimum(product(moment, score), 1.0) * TERM_SCALE),
        to_int(fraction * fraction * TERM_SCALE) + 1,
    )


@rule
def ordering_key(response: Array, weight: Array) -> Array:
    """A category's mean target, or its fraction of the node's heaviest class (first on a tie)."""
    return where(weight > 0, to_float(response) / to_float(maximum(weight, 1)), LAST)


@rule
def comes_before(key: Array, category: Array, other_key: Array, other_category: Array) -> Array:
    return (key < other_key) | ((key == other_key) & (category < other_category))


@rule
def merging_pattern(low: Array, high: Array) -> Array:
    """The pattern that spreads the codes from `low` to `high` evenly over at most 32 bins."""
    multiplier = (MAX_ORDERED_CATEGORIES << 8) // maximum(high - low + 1, MAX_ORDERED_CATEGORIES)
    return ~((2**63 - 1) ^ (multiplier << 40 | (low & 0xFF) << 32))


@rule
def merged_bin(pattern: Array, code: Array) -> Array:
    return (((code - (pattern >> 32)) & 0xFF) * ((pattern >> 40) & 0x1FF) >> 8) & 31


@rule
def subset_pattern(pattern: Array, low: Array, left_bins: Array) -> Array:
    """The pattern that sends left each bin whose bit is set.

    The bins are those of a merging `pattern`, or if that is zero, single codes from `low` on.
    """
    merging = where(pattern < 0, pattern, merging_pattern(low, low))
    return merging | _HAS_SUBSET | (~left_bins & 0xFFFFFFFF)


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
    merged = merged_bin(pattern, code)
    side = ((pattern >> merged) & 1) + (SUBSET_CODE - 1)
    position = where(pattern & _HAS_SUBSET != 0, side, merged)
    position = where(pattern > 0, hashed_bin(pattern, code), position)
    return where(code == MISSING, MISSING, position + 1)
