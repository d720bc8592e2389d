"""Many traversals advance one level at a time together, so that their loads overlap."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import aligned_zeros
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.cpu.compiler import at, inline, inline_by_layout, noinline
from gpuforest._kernels.cpu.compress import ITEMS, append_compressed
from gpuforest._kernels.cpu.vectors import as_bits, load, prefetch
from gpuforest._kernels.scalar.traversal import (
    add_label,
    label_at,
    leaf_values_of,
    next_by_category,
    next_by_number,
    next_reference,
)
from gpuforest._model.forest import LAST_BIT, LeafValues, Routes
from gpuforest._rules.primitives import to_int, where

_MOST_TRAVERSALS = 2**24  # In one task, which cannot be interrupted by Ctrl-C.

TRAVERSALS_AT_ONCE = 256

_Cells = tuple[Array, int]
"""A table's values, and the stride between its columns."""


class Traversals(NamedTuple):
    first_split: Array
    """The first split of each traversal's tree."""
    row_at: Array
    """Where each row starts."""
    reference: Array
    active: Array
    """The traversals that have not reached a leaf."""
    categorical: Array
    """The active traversals that must search a set of categories."""


class TileTraversals(NamedTuple):
    """Like `Traversals`, for one tree. A row starts at its traversal's own number."""

    first_split: int
    packed: Array
    """The tree's splits, in an array from `empty_packed`."""
    left_bits: Array
    """Each split's `Forest.left_category_bits`, or 0. It is empty if the forest has no sets."""
    reference: Array
    active: Array
    categorical: Array
    reached: Array
    """Scratch: `reference` in the order of `active`."""


_State = Traversals | TileTraversals


class TraversalTask(NamedTuple):
    first_row: int
    stop_row: int
    first_tree: int
    stop_tree: int


class RouteOutputs(NamedTuple):
    """Only one of `leaves` and `totals` is wanted, and the other is empty. `counts` may be too."""

    leaves: Array
    totals: Array
    counts: Array


def in_tasks(
    route: Callable[[TraversalTask], None], n_rows: int, trees: range, limit: int, n_threads: int
) -> None:
    """Divide the rows among threads, in tasks of at most `limit`."""
    longest = min(limit, max(_MOST_TRAVERSALS // len(trees), TRAVERSALS_AT_ONCE))
    parts = even_ranges(n_rows, longest, n_threads)
    tasks = [TraversalTask(rows.start, rows.stop, trees.start, trees.stop) for rows in parts]
    in_threads(route, tasks, n_threads)


def empty_packed(n_splits: int, dtype: np.dtype) -> Array:
    """Room for one tree's numeric splits, to be read beside a tile of this type.

    `threshold` is the nearest number of that type, and `cell` is where the column starts in a tile.
    """
    return aligned_zeros(n_splits, _packed_split(dtype))


@functools.cache
def _packed_split(dtype: np.dtype) -> np.dtype:
    return np.dtype([("left", "i4"), ("right", "i4"), ("threshold", dtype), ("cell", "i4")])


def empty_lists(count: int) -> Array:
    """Lists of traversals, each with one vector of padding."""
    return np.empty((count, TRAVERSALS_AT_ONCE + ITEMS), np.int32)


@inline
def is_wanted(out: RouteOutputs, task: TraversalTask, tree: int, row: int) -> bool:
    """Whether the tree did not draw the row, or there are no `counts`."""
    return out.counts[at(tree - task.first_tree), at(row)] == 0 if out.counts.shape[0] else True


@inline
def record_leaf(
    routes: Routes, leaf_values: LeafValues, reached: tuple[int, int, int], out: RouteOutputs
) -> None:
    """Store the leaf that a row has reached in a tree, or add what it predicts."""
    tree, row, leaf = reached
    if out.leaves.shape[0]:
        out.leaves[at(row), at(tree)] = leaf
    else:
        own = leaf_values_of(routes, leaf_values, tree)
        add_label(leaf_values, own, label_at(leaf_values, own, leaf), out.totals[at(row)])


def _position(state: Traversals, item: int) -> tuple[int, int]:
    """The split that a traversal has reached, and where its row starts."""
    return state.first_split[at(item)] + state.reference[at(item)], state.row_at[at(item)]


def _position_in_tile(state: TileTraversals, item: int) -> tuple[int, int]:
    return state.first_split + state.reference[at(item)], item


_position_of: Callable[[Any, int], tuple[int, int]] = inline_by_layout(_position, _position_in_tile)


@inline
def descend(routes: Routes, cells: _Cells, n_active: int, state: _State, searches: bool) -> None:
    """Take each listed traversal to its leaf. Finished ones leave the list without a branch.

    `searches` is whether any split may need a search of its set of categories.
    """
    while n_active:
        n_categorical = _separate_categorical(routes, n_active, state) if searches else 0
        n_active = _pass_numbers(state, routes, cells, n_active - n_categorical)
        if n_categorical:
            n_active = _pass_categories(routes, cells, n_categorical, n_active, state)


@noinline
def _pass_categories(
    routes: Routes, cells: _Cells, n_categorical: int, n_listed: int, state: _State
) -> int:
    for first in range(0, n_categorical, ITEMS):
        go_on = 0
        for lane in range(min(ITEMS, n_categorical - first)):
            item = state.categorical[at(first + lane)]
            split, row_at = _position_of(state, item)
            reference = next_by_category(routes, split, cells[0], row_at, cells[1])
            go_on |= _go_on(routes, state, (item, reference)) << lane
        n_listed = append_compressed(state.active, n_listed, load(state.categorical, first), go_on)
    return n_listed


@noinline
def _pass_in_place(routes: Routes, cells: _Cells, n_active: int, state: Traversals) -> int:
    n_left = 0
    for first in range(0, n_active, ITEMS):
        go_on = 0
        for index in range(min(first + ITEMS, n_active) - 1, first - 1, -1):
            item = state.active[at(index)]
            split, row_at = _position_of(state, item)
            reference = next_by_number(routes, split, cells[0], row_at, cells[1])
            go_on = 2 * go_on + _go_on(routes, state, (item, reference))
        n_left = append_compressed(state.active, n_left, load(state.active, first), go_on)
    return n_left


@noinline
def _pass_in_tile(routes: Routes, tile: Array, n_active: int, state: TileTraversals) -> int:
    for index in range(n_active):
        item = state.active[index]
        number = state.reference[at(item)]
        own = state.packed[at(number)]
        value = tile[at(own.cell + item)]
        is_right = value > own.threshold
        if state.left_bits.shape[0]:
            bit = to_int(where(value < LAST_BIT, where(value > 0, value, 0), LAST_BIT))
            is_right &= (state.left_bits[at(number)] >> bit) & 1 == 0
        child = to_int(where(is_right, own.right, own.left))
        if not (value < own.threshold) | (value > own.threshold):
            # Only a missing value, or one that equals the rounded threshold, needs the split.
            split = state.first_split + number
            child = next_reference(routes, split, tile, item, TRAVERSALS_AT_ONCE)
        state.reference[at(item)] = state.reached[index] = child
    n_left = 0
    for first in range(0, n_active, ITEMS):
        go_on = as_bits(load(state.reached, first) >= 0) & (1 << min(n_active - first, ITEMS)) - 1
        n_left = append_compressed(state.active, n_left, load(state.active, first), go_on)
    return n_left


_pass_numbers = inline_by_layout(
    lambda state, routes, cells, n_active: _pass_in_place(routes, cells, n_active, state),
    lambda state, routes, cells, n_active: _pass_in_tile(routes, cells[0], n_active, state),
)


@inline
def _go_on(routes: Routes, state: _State, move: tuple[int, int]) -> bool:
    """Move a traversal to a child, and return whether that child is a split."""
    item, reference = move
    state.reference[at(item)] = reference
    split = _position_of(state, item)[0]
    prefetch(routes.column, split)
    prefetch(routes.threshold, split)
    prefetch(routes.children, 2 * split)
    return reference >= 0


_needs_search = inline_by_layout(
    lambda state, routes, item: routes.column[at(_position_of(state, item)[0])] < 0,
    lambda state, routes, item: np.isnan(state.packed[at(state.reference[at(item)])].threshold),
)


@noinline
def _separate_categorical(routes: Routes, n_active: int, state: _State) -> int:
    """Move the traversals that need a search to their own list, and prefetch their sets."""
    n_numeric, n_categorical = 0, 0
    for first in range(0, n_active, ITEMS):
        n_items, on_categories = min(ITEMS, n_active - first), 0
        for lane in range(n_items):
            on_categories |= _needs_search(state, routes, state.active[at(first + lane)]) << lane
        items, numeric = load(state.active, first), on_categories ^ ((1 << n_items) - 1)
        n_numeric = append_compressed(state.active, n_numeric, items, numeric)
        n_categorical = append_compressed(state.categorical, n_categorical, items, on_categories)
    for index in range(n_categorical):
        split = _position_of(state, state.categorical[index])[0]
        number = int(routes.threshold[at(split)])
        prefetch(routes.categories, routes.first_category[at(number)])
        prefetch(routes.categories_left, number)
        prefetch(routes.missing_left, split)
    return n_categorical
