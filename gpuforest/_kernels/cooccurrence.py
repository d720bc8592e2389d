"""Leaf co-occurrence: which rows share a leaf, and in how many trees.

The records and rules serve every kernel set. The array code serves the portable and the cuda set:
it lists every co-occurrence and sorts the list, which suits a GPU well.
"""

import itertools
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import Backend, backend_of, to_host
from gpuforest._arrays.operations import (
    concat_each,
    owners,
    running_total,
    scatter,
    take,
    take_each,
    where_true,
)
from gpuforest._arrays.threads import even_ranges
from gpuforest._rules.primitives import element, to_float, to_int, wrapping_product
from gpuforest._rules.registry import rule

TREES_PER_WORD = 63
ROW_BITS = 31
LAST_ROW = 2**ROW_BITS - 1


class Cooccurrences(NamedTuple):
    """The leaves of some rows, and an index of the other rows that each leaf holds."""

    leaves: Array
    """int32 (rows, trees): -1 where a row does not count."""
    other_leaves: Array
    """int32 (others, trees)"""
    members: Array
    """int32 (trees, others): the others by leaf, and in rising order within each."""
    first_member: Array
    """int32: for each tree, where each of its leaves starts in its `members`, and then the end."""
    first_leaf: Array
    """int64 (trees): where each tree starts in `first_member`."""
    left_out: Array
    """int64 (words, rows): a bit for each tree that left a row out. No words if all trees count."""
    is_square: bool
    """Whether the others are the rows themselves. A row is then not paired with itself."""


class Pairs(NamedTuple):
    """Pairs of rows, sorted by `row`."""

    row: Array
    """int32"""
    other: Array
    """int32"""
    proximity: Array
    """float64: of the trees that count for both rows, the fraction in which they share a leaf."""


@rule
def _count_bits(word: Array) -> Array:
    word = word - ((word >> 1) & 0x5555555555555555)
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    return wrapping_product((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F, 0x0101010101010101) >> 56


@rule
def proximity_of(index: Cooccurrences, row: Array, other: Array, n_cooccurrences: Array) -> Array:
    if not index.left_out.shape[0]:
        return to_float(n_cooccurrences) / index.leaves.shape[1]
    n_trees = 0
    for word in range(index.left_out.shape[0]):
        bits = index.left_out[word, :]
        n_trees = n_trees + _count_bits(element(bits, row) & element(bits, other))
    return to_float(n_cooccurrences) / to_float(n_trees)


@rule
def closeness(proximity: Array, other: Array) -> Array:
    """An int64 that is greater for a greater proximity, and then for an earlier row."""
    return (to_int(proximity * 2.0**ROW_BITS) << ROW_BITS) | (LAST_ROW - other)


def _entries_at_once(backend: Backend) -> int:
    return 2**21 if backend.is_host else 2**25


def nearest(index: Cooccurrences, rows: range, top_k: int) -> Pairs:
    """For each of `rows`, the `top_k` closest of the others with which it has a leaf in common."""
    backend = backend_of(index.leaves)
    xp = backend.xp
    leaves = index.leaves[rows.start : rows.stop, :]
    leaf_index = index.first_leaf + xp.maximum(leaves, 0)
    start = take(index.first_member, leaf_index)
    size = xp.where(leaves < 0, 0, take(index.first_member, leaf_index + 1) - start)
    start = start + backend.arange(leaves.shape[1]) * index.members.shape[1]
    batch = to_host(running_total(xp.sum(size, axis=1)))[:-1] // _entries_at_once(backend)
    parts, bounds = [], [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(rows)]
    for first, stop in itertools.pairwise(bounds):
        pairs = _all_pairs(index, rows.start + first, start[first:stop, :], size[first:stop, :])
        parts.append(pairs if top_k >= index.members.shape[1] else _closest(pairs, top_k))
    return concat_each(parts)


def _all_pairs(index: Cooccurrences, first_row: int, start: Array, size: Array) -> Pairs:
    """`start` and `size`, both (rows, trees), locate the members of some rows' leaves."""
    backend = backend_of(size)
    xp, n_trees = backend.xp, size.shape[1]
    start, size = xp.reshape(start, (-1,)), to_int(xp.reshape(size, (-1,)))
    leaf = owners(size)
    member = backend.arange(leaf.shape[0]) + take(start - running_total(size)[:-1], leaf)
    row, other = first_row + leaf // n_trees, take(xp.reshape(index.members, (-1,)), member)
    keys = row << ROW_BITS | other
    keys = xp.sort(keys[row != other] if index.is_square else keys, stable=False)
    padded = xp.concat([backend.full(1, -1, "int64"), keys, backend.full(1, -2, "int64")])
    bounds = where_true(xp.diff(padded) != 0)
    keys = take(keys, bounds[:-1])
    row, other = keys >> ROW_BITS, keys & LAST_ROW
    proximity = proximity_of(index, row, other, xp.diff(bounds))
    return Pairs(xp.astype(row, xp.int32), xp.astype(other, xp.int32), proximity)


def _closest(pairs: Pairs, top_k: int) -> Pairs:
    backend = backend_of(pairs.row)
    xp = backend.xp
    order = xp.argsort(-closeness(pairs.proximity, to_int(pairs.other)), stable=False)
    order = take(order, xp.argsort(take(pairs.row, order), stable=True))
    rank = backend.arange(order.shape[0]) - xp.searchsorted(pairs.row, pairs.row)
    return take_each(pairs, order[rank < top_k])


def sums_over_leaves(leaves: Array, most_leaves: int, values: Array) -> Array:
    """For each row, the sum over the trees of the int64 `values` in its leaf.

    `leaves` is int32 (trees, rows), and the values are not negative.
    """
    backend = backend_of(leaves)
    xp, n_rows = backend.xp, leaves.shape[1]
    totals = backend.zeros(n_rows, "int64")
    n_trees = _entries_at_once(backend) // max(n_rows, most_leaves)
    for trees in even_ranges(leaves.shape[0], n_trees):
        first_leaf = most_leaves * backend.arange(len(trees))[:, None]
        leaf_index = leaves[trees.start : trees.stop, :] + first_leaf
        repeated = xp.tile(values, (len(trees),))
        sums = scatter("add", xp.reshape(leaf_index, (-1,)), repeated, most_leaves * len(trees), 0)
        totals += xp.sum(take(sums, leaf_index), axis=0)
    return totals
