"""Sending many rows down trees, from column-major tiles of 256 rows.

The top levels of a tree have few splits, so testing whole vectors of rows against every one of them
is cheaper than a traversal for each row. Splits are numbered level by level, so a row reaches them
in rising order. Below the top levels, each row has its own traversal of a packed copy of the tree.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.operations import aligned_zeros
from gpuforest._kernels.cpu import traversal, vectors
from gpuforest._kernels.cpu.compiler import at, inline, kernel
from gpuforest._kernels.cpu.compress import ITEMS, append_compressed, bit_count
from gpuforest._kernels.cpu.traversal import RouteOutputs, TileTraversals, TraversalTask
from gpuforest._kernels.cpu.vectors import as_bits, filled, load, prefetch, store, width_of
from gpuforest._kernels.scalar.traversal import (
    add_label,
    column_of,
    label_at,
    leaf_values_of,
    root_of,
)
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.primitives import to_float, where
from gpuforest._rules.routing import goes_right, member_goes_right, rounded_down

_ROWS = traversal.TRAVERSALS_AT_ONCE
_LEAST_ROWS, _MOST_COLUMNS = 64, 2**13
_COLUMNS_PER_TREE = 50  # Copying this many values costs what tiles save in one traversal.
_SPLITS_PER_TRAVERSAL = 35  # So does packing this many splits.
_TOP_BYTES = 512  # Of thresholds in a tree's top levels. For float32, that is seven levels.
_TOP_CATEGORIES, _EXACT_CATEGORIES = 32, 2**24  # float32 holds every category up to 2**24.
_LEAST_BYTES, _MOST_BYTES = 2**20, 2**23  # Of a task's tiles.
_BYTES_PER_SPLIT = 100

_N_VECTORS = 2 if vectors.IS_X86_BEFORE_AVX512 else 4
_load_rows = vectors.loading(lambda bits: _N_VECTORS * 8 * vectors.VECTOR_BYTES // bits)
"""Four registers of rows go through the top levels together, and share each split's loads."""


class Tiles(NamedTuple):
    values: Array
    """(tiles, columns * `_ROWS`)"""
    thresholds: Array
    """(trees, splits): the thresholds of the top levels, in the type of `values`."""
    reference: Array
    """The node that each row of a tile has reached, in integers as wide as `values`."""
    lists: Array
    """Five scratch lists of traversals."""
    packed: Array
    left_bits: Array
    """These two have room for the splits of the largest tree."""
    bits_of_set: Array
    """The forest's `left_category_bits`."""


def are_worthwhile(forest: Forest, X: Array, trees: range, n_threads: int) -> bool:
    if X.shape[0] < _LEAST_ROWS or X.shape[1] > min(_COLUMNS_PER_TREE * len(trees), _MOST_COLUMNS):
        return False
    n_splits = forest.routes.first_split[trees.stop] - forest.routes.first_split[trees.start]
    return bool(0 < n_splits * n_threads <= _SPLITS_PER_TRAVERSAL * X.shape[0] * len(trees))


def route(forest: Forest, X: Array, trees: range, outputs: RouteOutputs, n_threads: int) -> None:
    first_split = forest.routes.first_split[trees.start : trees.stop + 1]
    top_bytes = _TOP_BYTES // 2 if vectors.IS_X86_BEFORE_AVX512 else _TOP_BYTES
    in_top = first_split[:-1, None] + np.arange(top_bytes // X.itemsize - 1)
    thresholds = rounded_down(forest.routes.threshold.take(in_top, mode="clip"), X.dtype)
    most_splits, bits_of_set = np.diff(first_split).max(), forest.left_category_bits

    def route_part(task: TraversalTask) -> None:
        scratch = aligned_zeros(_ROWS, f"i{X.itemsize}"), traversal.empty_lists(5)
        packed = traversal.empty_packed(most_splits, X.dtype)
        left_bits = np.empty(most_splits if len(bits_of_set) else 0, np.int64)
        values = _as_tiles(X[task.first_row : task.stop_row])
        tiles = Tiles(values, thresholds, *scratch, packed, left_bits, bits_of_set)
        _route_tiles(forest.routes, forest.leaf_values, tiles, task, outputs)

    # A task packs every tree once, so larger trees are worth more rows, even beyond the cache.
    tree_bytes = _BYTES_PER_SPLIT * (first_split[-1] - first_split[0]) // len(trees)
    n_bytes = min(max(tree_bytes, _LEAST_BYTES), _MOST_BYTES)
    longest = max(int(n_bytes) // (X.shape[1] * X.itemsize), 4 * _ROWS)
    traversal.in_tasks(route_part, X.shape[0], trees, longest, n_threads)


def _as_tiles(X: Array) -> Array:
    """(tiles, columns * `_ROWS`). The last tile ends in zeros."""
    (n_whole, n_more), n_columns = divmod(X.shape[0], _ROWS), X.shape[1]
    shape = n_whole + bool(n_more), n_columns, _ROWS
    tiles = aligned_zeros(np.prod(shape), X.dtype).reshape(shape)
    tiles[:n_whole] = X[: n_whole * _ROWS].reshape(n_whole, _ROWS, n_columns).transpose(0, 2, 1)
    tiles[n_whole:, :, :n_more] = X[n_whole * _ROWS :].T
    return tiles.reshape(shape[0], -1)


@kernel
def _route_tiles(
    routes: Routes, leaf_values: LeafValues, tiles: Tiles, task: TraversalTask, out: RouteOutputs
) -> None:
    lists, reference = tiles.lists, tiles.reference
    every_row, wanted = lists[0], lists[1]
    for item in range(_ROWS):
        every_row[item] = wanted[item] = item
    for tree in range(task.first_tree, task.stop_tree):
        own = leaf_values_of(routes, leaf_values, tree)
        first_split = routes.first_split[at(tree)]
        state = TileTraversals(
            first_split, tiles.packed, tiles.left_bits, reference, lists[2], lists[3], lists[4]
        )
        thresholds = tiles.thresholds[at(tree - task.first_tree)]
        _pack(routes, leaf_values, tree, tiles.packed)
        searches = tiles.bits_of_set.shape[0] > 0 and _pack_sets(routes, tree, tiles)
        for index in range(tiles.values.shape[0]):
            tile, first_row = tiles.values[index], task.first_row + index * _ROWS
            n_rows = min(_ROWS, task.stop_row - first_row)
            _pass_top_levels(routes, (tree, thresholds), tile, n_rows, reference)
            n_traversals = n_active = 0
            for first in range(0, n_rows, ITEMS):
                n_items, items = min(ITEMS, n_rows - first), load(every_row, first)
                bits = (1 << n_items) - 1
                if out.counts.shape[0]:
                    for lane in range(n_items):
                        row = first_row + first + lane
                        bits ^= (not traversal.is_wanted(out, task, tree, row)) << lane
                    append_compressed(wanted, n_traversals, items, bits)
                n_traversals += bit_count(bits)
                bits &= _at_splits(reference, first)
                n_active = append_compressed(state.active, n_active, items, bits)
            traversal.descend(routes, (tile, _ROWS), n_active, state, searches)

            if out.leaves.shape[0]:
                for item in range(n_rows):
                    out.leaves[at(first_row + item), at(tree)] = ~reference[item]
                continue
            labels = state.active
            for listed in range(n_traversals):  # In a loop of their own, these loads overlap.
                labels[listed] = label_at(leaf_values, own, ~reference[at(wanted[listed])])
            for listed in range(n_traversals):
                total = out.totals[at(first_row + wanted[listed])]
                add_label(leaf_values, own, labels[listed], total)


@inline
def _pack(routes: Routes, leaf_values: LeafValues, tree: int, out: Array) -> None:
    """Copy a tree's splits, so that a step reads one cache line in place of three.

    This also brings its leaves into cache.
    """
    first, leaves = routes.first_split[at(tree)], leaf_values_of(routes, leaf_values, tree)
    for number in range(routes.first_split[at(tree + 1)] - first):
        split, own = first + number, out[number]
        own.left, own.right = routes.children[at(2 * split)], routes.children[at(2 * split + 1)]
        own.threshold, own.cell = routes.threshold[at(split)], routes.column[at(split)] * _ROWS
        if leaf_values.label.shape[0]:
            prefetch(leaf_values.label, leaves.first_label + number)
        else:
            prefetch(leaf_values.values, leaves.first_value + number)


@inline
def _pack_sets(routes: Routes, tree: int, tiles: Tiles) -> bool:
    """Complete the packed categorical splits, and return whether any set is too large for bits.

    A set of bits gets a threshold that every category is above, so its bits alone send rows left.
    A larger set gets NaN.
    """
    first, has_large_set = routes.first_split[at(tree)], False
    for number in range(routes.first_split[at(tree + 1)] - first):
        split, own = first + number, tiles.packed[number]
        is_set, threshold = routes.column[at(split)] < 0, routes.threshold[at(split)]
        bits = tiles.bits_of_set[at(int(where(is_set, threshold, 0.0)))]
        tiles.left_bits[number], own.cell = where(is_set, bits, 0), column_of(routes, split) * _ROWS
        own.threshold = where(is_set, where(bits == 0, np.nan, -1.0), threshold)
        has_large_set |= is_set & (bits == 0)
    return has_large_set


@inline
def _at_splits(reference: Array, first: int) -> int:
    """A bit for each of `ITEMS` rows, set if it has not reached a leaf."""
    bits = 0
    for lane in range(0, ITEMS, width_of(reference)):
        bits |= as_bits(load(reference, first + lane) >= 0) << lane
    return bits


@inline
def _pass_top_levels(
    routes: Routes, top: tuple[int, Array], tile: Array, n_rows: int, out: Array
) -> None:
    """Take the rows through a tree's top levels. A row stops early at a large category set."""
    tree, thresholds = top
    first, width = routes.first_split[at(tree)], width_of(tile)
    step = _N_VECTORS * width
    n_splits = min(routes.first_split[at(tree + 1)] - first, thresholds.shape[0])
    for row in range(0, n_rows, step):
        reached = filled(_load_rows(out, 0), root_of(routes, tree))
        # The rows that come next, which may be in the next tile.
        ahead = row + step if row + step < _ROWS else tile.shape[0]
        for number in range(n_splits):
            split = first + number
            column, missing_left = routes.column[at(split)], routes.missing_left[at(split)]
            fork = number, routes.children[at(2 * split)], routes.children[at(2 * split + 1)]
            if column >= 0:
                values = _load_rows(tile, column * _ROWS + row)
                _prefetch_rows(tile, column * _ROWS + ahead)
                threshold = to_float(filled(values, thresholds[number]))
                if missing_left:  # With a constant side, the rule is one comparison.
                    reached = _moved(reached, goes_right(values, threshold, True), fork)
                else:
                    reached = _moved(reached, goes_right(values, threshold, False), fork)
                continue
            own = int(routes.threshold[at(split)])
            start, stop = routes.first_category[at(own)], routes.first_category[at(own + 1)]
            is_small = stop - start <= _TOP_CATEGORIES
            if is_small and routes.categories[at(stop - 1)] <= _EXACT_CATEGORIES:
                values = _load_rows(tile, ~column * _ROWS + row)
                is_member = values < values
                for index in range(start, stop):
                    is_member |= values == routes.categories[at(index)]
                go_left = routes.categories_left[at(own)], missing_left
                reached = _moved(reached, member_goes_right(values, is_member, go_left), fork)
        store(out, row, reached)


@inline
def _prefetch_rows(tile: Array, first: int) -> None:
    """What `_load_rows` reads. The compiler would not unroll a loop."""
    prefetch(tile, first)
    prefetch(tile, first + width_of(tile))
    if _N_VECTORS == 4:
        prefetch(tile, first + 2 * width_of(tile))
        prefetch(tile, first + 3 * width_of(tile))


@inline
def _moved(references: Array, is_right: Array, fork: tuple[int, int, int]) -> Array:
    """Move the rows that are at a split, given as its number and the references to its children."""
    number, left, right = fork
    child = where(is_right, filled(references, right), left)
    return where(references == number, child, references)
