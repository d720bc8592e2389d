"""Sending many rows down trees, from a copy that holds them column by column, 256 at a time.

Near the root there are few splits, and it is cheaper to show each of them whole vectors of rows
than to walk each row. Splits are numbered by level, so a row meets them in the order of their
numbers. Below this *crown*, rows walk one by one.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import at, kernel, step
from gpuforest._kernels.cpu.sifting import ITEMS, append_chosen, as_bits, bit_count
from gpuforest._kernels.cpu.traversal import (
    WALKS_AT_ONCE,
    Outputs,
    Task,
    Walks,
    descend,
    empty_lists,
    in_tasks,
    is_wanted,
)
from gpuforest._kernels.cpu.vectors import filled, is_x86_before_avx512, load, store, width_of
from gpuforest._kernels.cpu.workspace import aligned_zeros
from gpuforest._kernels.scalar.traversal import (
    TreeLeafValues,
    add_label,
    label_at,
    leaf_values_of,
    root_of,
)
from gpuforest._model.forest import Forest, LeafValues, Routes
from gpuforest._rules.primitives import to_float, where
from gpuforest._rules.routing import goes_right, member_goes_right, rounded_down

_ROWS = WALKS_AT_ONCE
_LEAST_ROWS = 64
_COLUMNS_PER_TREE = 16  # Copying this many values costs about what tiles save in one walk.
_CROWN_BYTES = 512  # A crown has one split less than this holds values: seven levels of float32.
_CROWN_LEVELS, _EXACT_LEVELS = 32, 2**24  # float32 holds no greater level for sure.
_LEAST_BYTES, _MOST_BYTES = 2**18, 2**23  # Of a task's tiles.
_BYTES_PER_SPLIT = 40


class Tiles(NamedTuple):
    values: Array
    """(tiles, columns * `_ROWS`)"""
    thresholds: Array
    """(trees, splits): those of each crown, in the type of `values`."""
    reference: Array
    """How far each row of a tile has come, in integers as wide as `values`."""
    lists: Array
    """Four lists of walks, for scratch."""


def are_worthwhile(forest: Forest, X: Array, n_trees: int) -> bool:
    is_narrow = X.shape[1] <= _COLUMNS_PER_TREE * n_trees
    return X.shape[0] >= _LEAST_ROWS and is_narrow and forest.routes.column.size > 0


def route(forest: Forest, X: Array, trees: range, outputs: Outputs, n_threads: int) -> None:
    first_split = forest.routes.first_split[trees.start : trees.stop + 1]
    crown_bytes = _CROWN_BYTES // 2 if is_x86_before_avx512() else _CROWN_BYTES
    in_crown = first_split[:-1, None] + np.arange(crown_bytes // X.itemsize - 1)
    thresholds = rounded_down(forest.routes.threshold.take(in_crown, mode="clip"), X.dtype)

    def route_part(task: Task) -> None:
        scratch = aligned_zeros(_ROWS, f"i{X.itemsize}"), empty_lists(4)
        tiles = Tiles(_as_tiles(X[task.first_row : task.stop_row]), thresholds, *scratch)
        _route_tiles(forest.routes, forest.leaf_values, tiles, task, outputs)

    # A task reads every tree once, so larger trees are worth more rows, even beyond the cache.
    tree_bytes = _BYTES_PER_SPLIT * (first_split[-1] - first_split[0]) // len(trees)
    n_bytes = min(max(tree_bytes, _LEAST_BYTES), _MOST_BYTES)
    longest = max(int(n_bytes) // (X.shape[1] * X.itemsize), 4 * _ROWS)
    in_tasks(route_part, X.shape[0], trees, longest, n_threads)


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
    routes: Routes, answers: LeafValues, tiles: Tiles, task: Task, out: Outputs
) -> None:
    every_row, wanted, reference = tiles.lists[0], tiles.lists[1], tiles.reference
    for walk in range(_ROWS):
        every_row[walk] = wanted[walk] = walk
    for tree in range(task.first_tree, task.stop_tree):
        own = leaf_values_of(routes, answers, tree)
        walks = Walks(routes.first_split[at(tree)], 0, reference, tiles.lists[2], tiles.lists[3])
        n_splits = routes.first_split[at(tree + 1)] - walks.first_split
        thresholds = tiles.thresholds[at(tree - task.first_tree)]
        for index in range(tiles.values.shape[0]):
            tile, first_row = tiles.values[index], task.first_row + index * _ROWS
            n_rows = min(_ROWS, task.stop_row - first_row)
            _pass_crown(routes, (tree, thresholds), tile, n_rows, reference)
            n_traversals = n_walking = 0
            for first in range(0, n_rows, ITEMS):
                n_items, items = min(ITEMS, n_rows - first), load(every_row, first)
                bits = (1 << n_items) - 1
                if out.counts.shape[0]:
                    for lane in range(n_items):
                        bits ^= (not is_wanted(out, task, tree, first_row + first + lane)) << lane
                    append_chosen(wanted, n_traversals, items, bits)
                n_traversals += bit_count(bits)
                bits &= _at_splits(reference, first)
                n_walking = append_chosen(walks.walking, n_walking, items, bits)
            descend(routes, (tile, _ROWS), n_splits, n_walking, walks)

            if out.leaves.shape[0]:
                for walk in range(n_rows):
                    out.leaves[at(first_row + walk), at(tree)] = ~reference[walk]
                continue
            labels = walks.walking
            for listed in range(n_traversals):  # In a loop of their own, these loads overlap.
                labels[listed] = label_at(answers, own, ~reference[at(wanted[listed])])
            arrived = wanted, n_traversals, labels, first_row
            if out.totals.shape[1] == 1:  # noqa: SIM114 (a known width gets a shorter loop)
                _add_leaf_values(answers, own, arrived, out.totals)
            elif out.totals.shape[1] == 2:
                _add_leaf_values(answers, own, arrived, out.totals)
            else:
                _add_leaf_values(answers, own, arrived, out.totals)


@step
def _at_splits(reference: Array, first: int) -> int:
    """A bit for each of `ITEMS` rows, set if it has not reached a leaf."""
    bits = 0
    for lane in range(0, ITEMS, width_of(reference)):
        bits |= as_bits(load(reference, first + lane) >= 0) << lane
    return bits


@step
def _add_leaf_values(
    answers: LeafValues, tree: TreeLeafValues, arrived: tuple[Array, int, Array, int], totals: Array
) -> None:
    wanted, n_traversals, labels, first_row = arrived
    for listed in range(n_traversals):
        add_label(answers, tree, labels[listed], totals[at(first_row + wanted[listed])])


@step
def _pass_crown(
    routes: Routes, crown: tuple[int, Array], tile: Array, n_rows: int, out: Array
) -> None:
    """Take the rows through a tree's first splits. A row that meets a large set of levels waits."""
    tree, thresholds = crown
    first, width = routes.first_split[at(tree)], width_of(tile)
    n_splits = min(routes.first_split[at(tree + 1)] - first, thresholds.shape[0])
    for row in range(0, n_rows, 4 * width):
        root = filled(load(out, 0), root_of(routes, tree))
        reached = root, root, root, root
        for number in range(n_splits):
            split = first + number
            column, missing_left = routes.column[at(split)], routes.missing_left[at(split)]
            fork = number, routes.children[at(2 * split)], routes.children[at(2 * split + 1)]
            if column >= 0:
                values = _four_vectors(tile, column * _ROWS + row)
                if missing_left:  # With a constant side, the rule is one comparison.
                    reached = _past_number(reached, values, (thresholds[number], True), fork)
                else:
                    reached = _past_number(reached, values, (thresholds[number], False), fork)
                continue
            own = int(routes.threshold[at(split)])
            start, stop = routes.first_category[at(own)], routes.first_category[at(own + 1)]
            if stop - start <= _CROWN_LEVELS and routes.categories[at(stop - 1)] <= _EXACT_LEVELS:
                values = _four_vectors(tile, ~column * _ROWS + row)
                go_left = routes.categories_left[at(own)], missing_left
                sides = _sides_by_level(values, routes.categories[start:stop], go_left)
                reached = _all_moved(reached, sides, fork)
        one, two, three, four = reached
        store(out, row, one)
        store(out, row + width, two)
        store(out, row + 2 * width, three)
        store(out, row + 3 * width, four)


_Four = tuple[Array, Array, Array, Array]
_Fork = tuple[int, int, int]
"""A split's number, and the references to its children."""


@step
def _four_vectors(tile: Array, cell: int) -> _Four:
    width = width_of(tile)
    one, two = load(tile, cell), load(tile, cell + width)
    return one, two, load(tile, cell + 2 * width), load(tile, cell + 3 * width)


@step
def _past_number(references: _Four, values: _Four, cut: tuple[float, bool], fork: _Fork) -> _Four:
    limit, missing_left = to_float(filled(values[0], cut[0])), cut[1]
    sides = (
        goes_right(values[0], limit, missing_left),
        goes_right(values[1], limit, missing_left),
        goes_right(values[2], limit, missing_left),
        goes_right(values[3], limit, missing_left),
    )
    return _all_moved(references, sides, fork)


@step
def _sides_by_level(values: _Four, levels: Array, go_left: tuple[bool, bool]) -> _Four:
    one = two = three = four = values[0] < values[0]
    for index in range(levels.shape[0]):
        level = levels[index]
        one, two = one | (values[0] == level), two | (values[1] == level)
        three, four = three | (values[2] == level), four | (values[3] == level)
    return (
        member_goes_right(values[0], one, go_left),
        member_goes_right(values[1], two, go_left),
        member_goes_right(values[2], three, go_left),
        member_goes_right(values[3], four, go_left),
    )


@step
def _all_moved(references: _Four, sides: _Four, fork: _Fork) -> _Four:
    one, two = _moved(references[0], sides[0], fork), _moved(references[1], sides[1], fork)
    return one, two, _moved(references[2], sides[2], fork), _moved(references[3], sides[3], fork)


@step
def _moved(references: Array, is_right: Array, fork: _Fork) -> Array:
    number, left, right = fork
    child = where(is_right, filled(references, right), left)
    return where(references == number, child, references)
