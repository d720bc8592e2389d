"""Listing the training targets in each leaf, once the trees are grown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest._analysis.quantiles import first_leaves, pairs_at_once
from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import owners, running_total, scatter, take, where_true
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._kernels.scalar.quantiles import LEFT_OUT
from gpuforest._model.forest import Forest
from gpuforest._model.members import WHOLE, Members
from gpuforest._prediction.routing import find_leaves
from gpuforest._rules import draws
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._tables.matrices import matrix_rows
from gpuforest._training.bootstrap import draw_counts
from gpuforest._training.recipe import Recipe, Targets

_BYTES_PER_CELL = 128  # For one row in one tree, while the members are sorted.
_FINE_UNITS = 2.0**40


class Run(NamedTuple):
    """Consecutive trees that drew from the rows at hand."""

    first_tree: int
    recipe: Recipe


class Drawn(NamedTuple):
    """The distinct rows that each of some trees drew."""

    leaf: Array
    """int64: numbered through all of those trees."""
    row: Array
    share: Array
    """float64: of the weight of its leaf."""


def _counts_by_group(
    kernels: Kernels, runs: Sequence[Run], n_rows: int, budget: int
) -> Iterator[tuple[range, Array]]:
    """A few trees at a time, with their counts as (trees, rows)."""
    cells = min(budget // _BYTES_PER_CELL, pairs_at_once(kernels.backend))
    for first, recipe in runs:
        for part in even_ranges(len(recipe.seeds), cells // n_rows):
            seeds = recipe.seeds[part.start : part.stop]
            trees = range(first + part.start, first + part.stop)
            yield trees, draw_counts(kernels, seeds, n_rows, recipe.sampling)


def find_members(
    kernels: Kernels, forest: Forest, X: Array, targets: Targets, runs: Sequence[Run], budget: int
) -> list[Members]:
    """For each output, on the host: the members of the trees of `runs`."""
    backend, n_rows = kernels.backend, X.shape[0]
    outputs = (targets.values + 0.0).reshape(n_rows, -1).T  # Adding zero turns -0.0 into 0.0.
    ranked = [np.unique(output, return_inverse=True) for output in outputs]
    ranks = [backend.put(rank.astype(np.int64)) for _, rank in ranked]
    weights = np.ones(n_rows) if targets.weights is None else targets.weights
    weights = backend.put(weights / forest.units.weight)
    parts: list[list[Members]] = [[] for _ in outputs]
    for trees, counts in _counts_by_group(kernels, runs, n_rows, budget):
        group = forest if len(trees) == forest.n_trees else Forest.join(map(forest.tree, trees))
        group = group.at(backend)
        drawn = _list_drawn(group, find_leaves(kernels, group, X), counts, weights)
        for own, (values, _), rank in zip(parts, ranked, ranks, strict=True):
            own.append(_list_members(drawn, group.statistics.weight.shape[0], values, rank))
    return list(map(join_members, parts))


def _list_drawn(forest: Forest, leaves: Array, counts: Array, weights: Array) -> Drawn:
    xp, (n_rows, n_trees) = forest.backend.xp, leaves.shape
    counts = xp.reshape(counts, (-1,))
    cell = where_true(counts != 0)
    tree = cell // n_rows
    row = cell - tree * n_rows
    leaf = take(first_leaves(forest), tree) + take(xp.reshape(leaves, (-1,)), row * n_trees + tree)
    weight = to_float(take(counts, cell)) * take(weights, row)
    return Drawn(leaf, row, weight / take(forest.statistics.weight, leaf))


def _list_members(drawn: Drawn, n_leaves: int, values: Array, rank_of_row: Array) -> Members:
    backend = backend_of(drawn.leaf)
    xp, rank = backend.xp, take(rank_of_row, drawn.row)
    # Most leaves of a full tree hold one target, and need no sorting.
    greatest = scatter("maximum", drawn.leaf, rank, n_leaves, 0)
    is_mixed = greatest != scatter("minimum", drawn.leaf, rank, n_leaves, len(values))
    number = running_total(is_mixed)
    own = where_true(take(is_mixed, drawn.leaf))
    key = take(number, take(drawn.leaf, own)) << 32 | take(rank, own)
    order = xp.argsort(key, stable=True)
    key, share = take(key, order), take(drawn.share, take(own, order))
    first = to_int(xp.searchsorted(key, backend.arange(int(number[-1]) + 1) << 32))

    # The running total may wrap round. Its differences within a leaf are right all the same.
    totals, leaf = running_total(to_int(share * _FINE_UNITS) + 1), key >> 32
    at_bounds = take(totals, first)
    so_far, whole = totals[1:] - take(at_bounds, leaf), take(xp.diff(at_bounds), leaf)
    reach = xp.round(to_float(so_far) / to_float(whole) * WHOLE)
    entry, rank, reach = (
        to_host(xp.astype(array, xp.int32))
        for array in (xp.where(is_mixed, ~number[:-1], greatest), key & 0xFFFFFFFF, reach)
    )
    return Members(values, entry, to_host(first), rank, reach)


def thinned(members: Members, most: int, seeds: Array, n_leaves: Array) -> Members:
    """On the host: each leaf of over `most` members keeps that many, of equal weight.

    They are evenly spaced by weight from a random start, so the trees' average has no bias.
    `seeds` and `n_leaves` have an entry for each tree.
    """
    sizes = np.diff(members.first)
    if sizes.max(initial=0) <= most:
        return members
    leaves = np.flatnonzero(members.leaf < 0)
    tree = owners(n_leaves)[leaves]
    key = draws.scramble(draws.threshold_key(seeds))[tree]
    start = draws.uniform(draws.hashed(key, leaves - running_total(n_leaves)[tree]))

    first = running_total(np.minimum(sizes, most))
    mixed = owners(np.diff(first))
    index = np.arange(first[-1]) - first[mixed]
    point = np.minimum(((index + start[mixed]) / most * WHOLE).astype(np.int64), WHOLE - 1)
    drawn = np.searchsorted(owners(sizes) << 32 | members.reach, mixed << 32 | point, "right")
    is_cut = sizes[mixed] > most
    chosen = np.where(is_cut, drawn, members.first[mixed] + index)
    rank = members.rank[chosen]
    if most == 1:  # No leaf is mixed any more.
        entry = members.leaf.copy()
        entry[leaves] = rank
        return Members(members.values, entry, first[:1].copy(), rank[:0].copy(), rank[:0].copy())
    reach = np.where(is_cut, (index + 1) * WHOLE // most, members.reach[chosen]).astype(np.int32)
    return members._replace(first=first, rank=rank, reach=reach)


def join_members(parts: Sequence[Members]) -> Members:
    """The members of consecutive trees, on the host. A warm start may bring other targets."""
    if len(parts) == 1:
        return parts[0]
    values = np.unique(np.concatenate(list({id(p.values): p.values for p in parts}.values())))
    entries, ranks, n_mixed = [], [], 0
    for part in parts:
        entry, rank = part.leaf, part.rank
        if len(part.values) < len(values):
            new_rank: Array = np.searchsorted(values, part.values).astype(np.int32)
            entry, rank = np.where(entry < 0, entry, new_rank[np.maximum(entry, 0)]), new_rank[rank]
        entries.append(np.where(entry < 0, entry - n_mixed, entry))
        ranks.append(rank)
        n_mixed += len(part.first) - 1
    first = running_total(np.concatenate([np.diff(part.first) for part in parts]))
    reach = np.concatenate([part.reach for part in parts])
    return Members(values, np.concatenate(entries), first, np.concatenate(ranks), reach)


def out_of_bag_leaves(
    kernels: Kernels, forest: Forest, X: Array, rows: Array, runs: Sequence[Run], budget: int
) -> tuple[Array, Array]:
    """Those of `rows` that some tree of `runs` left out, and their leaves in those trees alone.

    `rows` are on the host, and the leaves are as in `Query`.
    """
    backend = kernels.backend
    is_out = np.zeros((len(rows), forest.n_trees), bool)
    for trees, counts in _counts_by_group(kernels, runs, X.shape[0], budget):
        chosen = backend.xp.take(counts, backend.put(rows), axis=1)
        is_out[:, trees.start : trees.stop] = to_host(chosen == 0).T
    has_say = is_out.any(axis=1)
    if not has_say.any():
        return rows[:0], backend.empty((0, forest.n_trees), "int32")
    leaves = find_leaves(kernels, forest.at(backend), matrix_rows(X, rows[has_say]))
    return rows[has_say], backend.xp.where(backend.put(is_out[has_say]), leaves, LEFT_OUT)
