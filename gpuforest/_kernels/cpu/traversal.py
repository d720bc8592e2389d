"""Many walks down trees take each step together, so that their loads overlap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.cpu.compiler import at, routine, step, step_by_layout
from gpuforest._kernels.cpu.sifting import ITEMS, append_chosen
from gpuforest._kernels.cpu.vectors import load, prefetch
from gpuforest._kernels.scalar.traversal import next_by_category, next_by_number
from gpuforest._model.forest import Routes

_MOST_WALKS = 2**24  # Of one task, which runs to its end after Ctrl-C.

WALKS_AT_ONCE = 256
_CACHED_SPLITS = 2**13  # A tree of up to this many stays in cache, and needs no prefetching.


class Walks(NamedTuple):
    first_split: Array
    """Of each walk's tree. In a tile, one number for all."""
    row_at: Array
    """Where each walk's row starts. In a tile that is the walk's own number, and this is unused."""
    reference: Array
    walking: Array
    """The walks that have not reached a leaf."""
    on_categories: Array


class Task(NamedTuple):
    first_row: int
    stop_row: int
    first_tree: int
    stop_tree: int


class Outputs(NamedTuple):
    """Of `leaves` and `totals`, the one that is not wanted is empty. So may `counts` be."""

    leaves: Array
    totals: Array
    counts: Array


def in_tasks(
    route: Callable[[Task], None], n_rows: int, trees: range, best_rows: int, n_threads: int
) -> None:
    """Share the rows out among threads, in tasks of at most `best_rows`."""
    longest = min(best_rows, max(_MOST_WALKS // len(trees), WALKS_AT_ONCE))
    parts = even_ranges(n_rows, longest, n_threads)
    tasks = [Task(rows.start, rows.stop, trees.start, trees.stop) for rows in parts]
    in_threads(route, tasks, n_threads)


def empty_lists(count: int) -> Array:
    """Lists of walks, each with a vector of slack."""
    return np.empty((count, WALKS_AT_ONCE + ITEMS), np.int32)


@step
def is_wanted(out: Outputs, task: Task, tree: int, row: int) -> bool:
    """Whether the tree did not draw the row, or there are no `counts`."""
    return out.counts[at(tree - task.first_tree), at(row)] == 0 if out.counts.shape[0] else True


def _position(walks: Walks, walk: int) -> tuple[int, int]:
    """A walk's split, and where its row starts."""
    return walks.first_split[at(walk)] + walks.reference[at(walk)], walks.row_at[at(walk)]


def _position_in_tile(walks: Walks, walk: int) -> tuple[int, int]:
    return walks.first_split + walks.reference[at(walk)], walk


_position_of = step_by_layout(_position, _position_in_tile)


@step
def descend(
    routes: Routes, cells: tuple[Array, int], n_splits: int, n_walking: int, walks: Walks
) -> None:
    """Take each listed walk to its leaf. One that arrives leaves the list, with no branch.

    `cells` is a table's values, and the step from one column to the next. `n_splits` is the size
    of the trees that the walks are in.
    """
    while n_walking:
        n_on_levels = (
            _set_levels_apart(routes, n_walking, walks) if routes.categories.shape[0] else 0
        )
        n_walking = _pass_numbers(routes, cells, n_splits, n_walking - n_on_levels, walks)
        if n_on_levels:
            n_walking = _pass_levels(routes, cells, n_on_levels, n_walking, walks)


@routine
def _pass_levels(
    routes: Routes, cells: tuple[Array, int], n_on_levels: int, n_listed: int, walks: Walks
) -> int:
    for first in range(0, n_on_levels, ITEMS):
        go_on = 0
        for lane in range(min(ITEMS, n_on_levels - first)):
            walk = walks.on_categories[at(first + lane)]
            split, row_at = _position_of(walks, walk)
            reference = next_by_category(routes, split, cells[0], row_at, cells[1])
            go_on |= _go_on(routes, walks, (walk, reference), True) << lane
        n_listed = append_chosen(walks.walking, n_listed, load(walks.on_categories, first), go_on)
    return n_listed


@routine
def _pass_numbers(
    routes: Routes, cells: tuple[Array, int], n_splits: int, n_walking: int, walks: Walks
) -> int:
    if n_splits > _CACHED_SPLITS:
        return _step_each(routes, cells, n_walking, walks, True)
    return _step_each(routes, cells, n_walking, walks, False)


@step
def _step_each(
    routes: Routes, cells: tuple[Array, int], n_walking: int, walks: Walks, fetches: bool
) -> int:
    n_left = 0
    for first in range(0, n_walking, ITEMS):
        go_on = 0
        for index in range(min(first + ITEMS, n_walking) - 1, first - 1, -1):
            walk = walks.walking[at(index)]
            split, row_at = _position_of(walks, walk)
            reference = next_by_number(routes, split, cells[0], row_at, cells[1])
            go_on = 2 * go_on + _go_on(routes, walks, (walk, reference), fetches)
        n_left = append_chosen(walks.walking, n_left, load(walks.walking, first), go_on)
    return n_left


@step
def _go_on(routes: Routes, walks: Walks, move: tuple[int, int], fetches: bool) -> bool:
    """Make a move, and say whether it led to a split."""
    walk, reference = move
    walks.reference[at(walk)] = reference
    if fetches:
        split = _position_of(walks, walk)[0]
        prefetch(routes.column, split)
        prefetch(routes.threshold, split)
        prefetch(routes.children, 2 * split)
    return reference >= 0


@routine
def _set_levels_apart(routes: Routes, n_walking: int, walks: Walks) -> int:
    """Move the walks at splits on levels to their own list, and fetch their sets."""
    n_numeric, n_on_levels = 0, 0
    for first in range(0, n_walking, ITEMS):
        n_items, on_categories = min(ITEMS, n_walking - first), 0
        for lane in range(n_items):
            split = _position_of(walks, walks.walking[at(first + lane)])[0]
            on_categories |= (routes.column[at(split)] < 0) << lane
        items, numeric = load(walks.walking, first), on_categories ^ ((1 << n_items) - 1)
        n_numeric = append_chosen(walks.walking, n_numeric, items, numeric)
        n_on_levels = append_chosen(walks.on_categories, n_on_levels, items, on_categories)
    for index in range(n_on_levels):
        split = _position_of(walks, walks.on_categories[index])[0]
        number = int(routes.threshold[at(split)])
        prefetch(routes.categories, routes.first_category[at(number)])
        prefetch(routes.categories_left, number)
        prefetch(routes.missing_left, split)
    return n_on_levels
