"""Leaves that keep their training targets, for quantile regression forests (Meinshausen, 2006)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import owners, running_total, scatter, take, where_true
from gpuforest._model.members import WHOLE, Members
from gpuforest._rules import draws
from gpuforest._rules.packing import count_of
from gpuforest._rules.primitives import to_float, to_int
from gpuforest._training.leaves import GrownTrees, LeafEstimator, Leaves
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.task import TargetOrder

_FINE_UNITS = 2.0**40


@dataclass(frozen=True)
class LeafMembers(LeafEstimator):
    """Each leaf stores its mean, and the distribution of its targets."""

    bytes_per_row: ClassVar[int] = 128
    most: int | None = None
    """A larger leaf keeps a sample of this many targets."""

    def estimate(self, trees: GrownTrees) -> Leaves:
        leaves, rows, task = super().estimate(trees), trees.leaf_rows(), trees.task
        weight = to_float(count_of(rows.entry))
        if task.targets.weights is not None:
            weights = task.backend.put(task.targets.weights / task.units.weight)
            weight = weight * take(weights, rows.row)
        fraction = weight / take(leaves.weight, rows.node)
        members = [list_members(rows, fraction, order) for order in task.orders]
        if self.most is not None:
            n_leaves = np.diff(to_host(trees.routes.first_leaf))
            members = [_thinned(each, self.most, trees.seeds, n_leaves) for each in members]
        return leaves._replace(members=tuple(members))


def list_members(rows: NodeRows, fraction: Array, order: TargetOrder) -> Members:
    """`fraction` is each row's part of the weight of its leaf. The result is on the host."""
    backend, xp, n_leaves = rows.task.backend, rows.xp, rows.slices.size.shape[0]
    position = take(order.position, rows.row)
    rank = take(order.rank, position)
    # Most leaves of a full tree hold one target, and need no sorting.
    greatest = scatter("maximum", rows.node, rank, n_leaves, 0)
    is_mixed = greatest != scatter("minimum", rows.node, rank, n_leaves, len(order.values))
    number = running_total(is_mixed)
    own = where_true(take(is_mixed, rows.node))
    key = take(number, take(rows.node, own)) << 32 | take(position, own)
    by_key = xp.argsort(key, stable=False)
    key, own = take(key, by_key), take(own, by_key)
    first = to_int(xp.searchsorted(key, backend.arange(int(number[-1]) + 1) << 32))

    # The running total may wrap round. Its differences within a leaf are right all the same.
    totals, leaf = running_total(to_int(take(fraction, own) * _FINE_UNITS) + 1), key >> 32
    at_bounds = take(totals, first)
    so_far, whole = totals[1:] - take(at_bounds, leaf), take(xp.diff(at_bounds), leaf)
    reach = xp.round(to_float(so_far) / to_float(whole) * WHOLE)
    entry, rank, reach = (
        to_host(xp.astype(array, xp.int32))
        for array in (xp.where(is_mixed, ~number[:-1], greatest), take(rank, own), reach)
    )
    return Members(order.values, entry, to_host(first), rank, reach)


def _thinned(members: Members, most: int, seeds: Array, n_leaves: Array) -> Members:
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
    is_thinned = sizes[mixed] > most
    chosen = np.where(is_thinned, drawn, members.first[mixed] + index)
    rank = members.rank[chosen]
    if most == 1:  # No leaf is mixed any more.
        entry = members.leaf.copy()
        entry[leaves] = rank
        return Members(members.values, entry, first[:1].copy(), rank[:0].copy(), rank[:0].copy())
    reach = np.where(is_thinned, (index + 1) * WHOLE // most, members.reach[chosen])
    return members._replace(first=first, rank=rank, reach=reach.astype(np.int32))
