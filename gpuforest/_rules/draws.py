"""Every random choice, as a hash of a tree's seed and of what is being chosen.

No draw depends on a thread, a batch or a node's number, so trees can grow in any order.
"""

import functools
import math

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._rules.primitives import element, product, to_float, to_int, where, wrapping_product
from gpuforest._rules.registry import rule

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), as signed integers.
_STEP = 0x9E3779B97F4A7C15 - 2**64
_FIRST_MULTIPLIER = 0xBF58476D1CE4E5B9 - 2**64
_SECOND_MULTIPLIER = 0x94D049BB133111EB - 2**64

_FOR_ROWS, _FOR_NODES, _FOR_THRESHOLDS, _FOR_CATEGORIES = 1, 2, 3, 4


@rule
def _fold(value: Array, shift: int) -> Array:
    return value ^ ((value >> shift) & ((1 << (64 - shift)) - 1))


@rule
def scramble(value: Array) -> Array:
    """A one-to-one map of int64 in which every output bit depends on every input bit."""
    value = wrapping_product(_fold(value, 30), _FIRST_MULTIPLIER)
    value = wrapping_product(_fold(value, 27), _SECOND_MULTIPLIER)
    return _fold(value, 31)


@rule
def hashed(key: Array, index: Array) -> Array:
    """The `index`-th random int64 that belongs to `key`."""
    return scramble(key ^ wrapping_product(index + 1, _STEP))


@rule
def short_hash(salt: Array, value: Array) -> Array:
    """Eight random bits, cheaply enough to be taken for every row."""
    mixed = _fold(wrapping_product(salt ^ value, _FIRST_MULTIPLIER), 32)
    return (wrapping_product(mixed, _SECOND_MULTIPLIER) >> 56) & 0xFF


@rule
def uniform(key: Array) -> Array:
    """A float in [0, 1) from a random int64."""
    return product(to_float(key & (2**52 - 1)), 2.0**-52)


@rule
def column_key(node_key: Array, column: Array) -> Array:
    """The key for a node's draws about one column. Indices 0 and 1 belong to its children."""
    return hashed(node_key, column + 2)


def threshold_key(seed: Array) -> Array:
    """The key from which a tree places its random thresholds within their gaps."""
    return scramble(scramble(seed) ^ _FOR_THRESHOLDS)


def category_key(seed: Array) -> Array:
    """The key from which a tree draws its orders of categories."""
    return scramble(scramble(seed) ^ _FOR_CATEGORIES)


def normal(key: Array) -> Array:
    """A roughly standard normal float from a random int64: the sum of four uniform ones."""
    total = sum((key >> shift) & 0xFFFF for shift in (0, 16, 32, 48))
    return to_float(total - 2 * 0xFFFF) * (math.sqrt(3.0) / 2**16)


def tree_seeds(forest_seed: int, n_trees: int) -> Array:
    """Each tree's own `random_state`: non-negative, and unrelated to those of nearby seeds."""
    key = scramble(np.array([forest_seed], dtype=np.int64))
    return hashed(key, np.arange(n_trees, dtype=np.int64)) & (2**63 - 1)


def sample_key(seed: Array) -> Array:
    """The key from which a tree draws its rows."""
    return scramble(scramble(seed) ^ _FOR_ROWS)


def root_key(seed: Array) -> Array:
    """The key of a tree's root. A child's key is `hashed(parent's key, side)`."""
    return scramble(scramble(seed) ^ _FOR_NODES)


@rule
def drawn_row(key: Array, draw: Array, n_rows: int) -> Array:
    """The row that a bootstrap picks at its `draw`-th draw."""
    return to_int(uniform(hashed(key, draw)) * n_rows)


@functools.lru_cache(maxsize=16)
def column_shuffles(n_columns: int) -> Array:
    """Fixed shuffles of the columns, one per row, from which nodes compose their own orders.

    There are many when columns are few, where a small family would be measurably biased, and
    few when columns are many, so that they stay in cache.
    """
    count = min(max(2**14 // n_columns, 8), 1024)
    keys = scramble(np.arange(1, count + 1, dtype=np.int64))
    ranks = hashed(keys[:, None], np.arange(n_columns, dtype=np.int64))
    return np.argsort(ranks, axis=1).astype(np.uint32).ravel()


@rule
def column_order(key: Array, n_shuffles: int, n_columns: int) -> tuple[Array, Array, Array]:
    """A node's order of the columns: one shuffle, then a rotation, then another shuffle."""
    inner = ((key & 0xFFFF) * n_shuffles) >> 16
    outer = (((key >> 16) & 0xFFFF) * n_shuffles) >> 16
    rotation = (((key >> 32) & 0xFFFFFFFF) * n_columns) >> 32
    return inner * n_columns, rotation, outer * n_columns


@rule
def column_at(
    shuffles: Array, n_columns: int, order: tuple[Array, Array, Array], position: Array
) -> Array:
    """The column at `position` in a node's `column_order`."""
    inner, rotation, outer = order
    rotated = to_int(element(shuffles, inner + position)) + rotation
    rotated = where(rotated < n_columns, rotated, rotated - n_columns)
    return to_int(element(shuffles, outer + rotated))


@rule
def rotated_position(
    inverses: Array, n_columns: int, order: tuple[Array, Array, Array], column: Array
) -> Array:
    """Undo the last two steps of `column_at`, given the inverse of each shuffle.

    The inverse of the first shuffle holds the column's position at the index that is returned.
    """
    _, rotation, outer = order
    rotated = to_int(element(inverses, outer + column)) - rotation
    return rotated + (n_columns & (rotated >> 63))


@rule
def wants_column(position: Array, n_varying: Array, max_features: int) -> Array:
    """Whether a node that has found `n_varying` usable columns examines the one at `position`.

    A node that has no valid split when this turns false takes the next column that gives one.
    """
    return (n_varying < max_features) & (position < max_columns_searched(max_features))


@rule
def max_columns_searched(max_features: int) -> int:
    """How many columns a node examines, at most, in search of `max_features` that vary."""
    return 8 * max_features


def value_rank(bits: Array) -> Array:
    """A cheap int32 hash of float64 bits, by which long columns choose the edges of their codes."""
    xp = backend_of(bits).xp
    return xp.astype(wrapping_product(bits ^ (bits >> 29), _STEP) >> 32, xp.int32)
