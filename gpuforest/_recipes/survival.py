"""The recipe for survival forests: split on hazard residuals, and keep the times in the leaves.

The trees see one target, a *code* for each row: twice the number of distinct event times up to the
row's time, plus 1 if the row is censored. Codes sort as times do, with events first on a tie.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import owners, running_total, scatter, take
from gpuforest._model.members import WHOLE, Members
from gpuforest._recipes.members import LeafMembers
from gpuforest._rules import draws
from gpuforest._rules.primitives import maximum, to_float, to_int
from gpuforest._training.leaves import GrownTrees, Leaves
from gpuforest._training.node_rows import NodeRows

_MOST_INTERVALS = 8
_CONTRASTING_NODES, _SLOPE = 0.3, 1.6
_FIXED_POINT = 2.0**48
_LEAST_LOGARITHM = -750.0  # Its exponential is zero.


def time_codes(events: Array, times: Array, event_times: Array) -> Array:
    return 2 * np.searchsorted(event_times, times, side="right") + ~events


@dataclass(frozen=True)
class HazardResiduals:
    """Labels a row with its event, less the events that its node's own hazard would expect of it.

    The sum of these over one side of a split is the log-rank statistic. The node's hazard is
    constant within each of a few intervals of event times, so that no node needs sorting.

    The log-rank statistic cannot see hazards that cross. So some nodes, chosen at random, weight
    the intervals by a line that falls below zero, which compares early events with late ones.
    """

    n_event_times: int

    def __call__(self, rows: NodeRows) -> Array:
        xp, n_nodes, weight = rows.xp, rows.slices.size.shape[0], rows.integer_weights
        length = -(-self.n_event_times // _MOST_INTERVALS)  # In event times.
        width = -(-self.n_event_times // length) + 1  # Interval 0 is before the first event.
        code = to_int(rows.targets() * rows.task.units.target)
        is_event, time = 1 - (code & 1), code >> 1
        interval = (time + (length - 1)) // length
        exposure = time - (interval - 1) * length
        index = rows.node * width + interval

        def totals(values: Array) -> Array:
            return xp.reshape(scatter("add", index, values, n_nodes * width, 0), (n_nodes, width))

        leaving, events = totals(weight), totals(weight * is_event)
        staying = xp.sum(leaving, axis=1, keepdims=True) - xp.cumulative_sum(leaving, axis=1)
        at_risk = maximum(totals(weight * exposure) + staying * length, 1)
        factor = _interval_weights(events, rows.keys)
        rate = factor * to_float(events) / to_float(at_risk)
        before = [xp.zeros_like(rate[:, 0])]
        for at in range(width - 1):  # A library's cumulative sum of floats may add in any order.
            before.append(before[-1] + rate[:, at] * float(length))
        by_interval = factor, xp.stack(before, axis=1), rate
        factor, before, rate = (take(xp.reshape(each, (-1,)), index) for each in by_interval)
        return factor * to_float(is_event) - (before + rate * to_float(exposure))


def _interval_weights(events: Array, keys: Array) -> Array:
    """float64 (nodes, intervals), from each node's number of events in each interval."""
    xp = backend_of(events).xp
    so_far = xp.cumulative_sum(events, axis=1)
    progress = to_float(2 * so_far - events) / to_float(maximum(2 * so_far[:, -1:], 1))
    contrasts = draws.uniform(draws.scramble(~keys)) < _CONTRASTING_NODES
    return xp.where(contrasts[:, None], 1.0 - _SLOPE * progress, 1.0)


@dataclass(frozen=True)
class RiskLeaves(LeafMembers):
    """Each leaf keeps its rows' codes, and one risk: its cumulative hazard, summed over time."""

    n_event_times: int = 0

    def estimate(self, trees: GrownTrees) -> Leaves:
        leaves = super().estimate(trees)
        weights = leaf_weights(leaves.members[0])
        owner, time, hazard = _hazard_steps(weights, leaves.members[0].values)
        risk = np.bincount(owner, hazard * (self.n_event_times + 1 - time), weights.shape[0])
        risk = trees.task.backend.put(risk / trees.task.units.target)
        return trees.leaves_of(risk, weight=leaves.weight)._replace(members=leaves.members)


def leaf_weights(members: Members) -> Array:
    """An int64 CSR array (leaves, ranks): the weight of each code in each leaf."""
    is_mixed, sizes = members.leaf < 0, np.ones(len(members.leaf), np.int64)
    sizes[is_mixed] = np.diff(members.first)
    steps = np.diff(members.reach, prepend=0)
    steps[members.first[:-1]] = members.reach[members.first[:-1]]
    in_mixed = is_mixed.repeat(sizes)
    rank, weight = members.leaf.repeat(sizes), np.full(len(in_mixed), WHOLE, np.int64)
    rank[in_mixed], weight[in_mixed] = members.rank, steps
    shape = len(sizes), len(members.values)
    weights = sparse.csr_array((weight, rank, running_total(sizes)), shape)
    weights.sum_duplicates()
    return weights


def _hazard_steps(weights: Array, codes: Array) -> tuple[Array, Array, Array]:
    """For each event in a row of `weights`: the row, the number of its time, and its hazard."""
    owner, totals = owners(np.diff(weights.indptr)), running_total(weights.data)
    code = codes.astype(np.int64)[weights.indices]
    at = np.flatnonzero((code & 1 == 0) & (weights.data > 0))
    at_risk = totals[weights.indptr[1:]][owner[at]] - totals[at]
    return owner[at], code[at] >> 1, weights.data[at] / at_risk


def curves(weights: Array, codes: Array, leaves: Array, times: Array, survival: bool) -> Array:
    """float64 (rows, times): Kaplan-Meier or Nelson-Aalen estimates, from each row's neighbours.

    `weights` are the `leaf_weights`, and `leaves` (rows, trees) are numbered through the forest.
    `times` are sorted, and each is the number of event times up to it.
    """
    n_rows, n_trees = leaves.shape
    ones = np.ones(leaves.size, np.int64), leaves.ravel(), np.arange(n_rows + 1) * n_trees
    neighbours = sparse.csr_array(ones, (n_rows, weights.shape[0])) @ weights
    neighbours.sort_indices()
    row, time, steps = _hazard_steps(neighbours, codes)
    if survival:
        with np.errstate(divide="ignore"):
            steps = np.maximum(np.log1p(-steps), _LEAST_LOGARITHM)
    # Integer sums make a row's curve independent of the other rows.
    index = row * (len(times) + 1) + np.searchsorted(times, time)
    sums = np.zeros((n_rows, len(times) + 1), np.int64)
    np.add.at(sums.reshape(-1), index, np.rint(steps * _FIXED_POINT).astype(np.int64))
    totals = sums[:, :-1].cumsum(axis=1) / _FIXED_POINT
    return np.exp(totals, out=totals) if survival else totals


def concordance(codes: Array, risks: Array, weights: Array | None = None) -> float:
    """Harrell's C: among pairs whose order of events is known, the fraction that `risks` orders so.

    Equal risks count as half. A pair weighs the product of its rows' weights.
    With no pair, it is NaN.
    """
    weights = np.ones(len(codes)) if weights is None else weights / weights.max()
    rank, codes = np.unique(risks, return_inverse=True)[1], codes.astype(np.int64)
    agreeing = total = 0.0
    # Each pair is counted at the highest bit in which its two codes differ.
    for bit in range(int(codes.max(initial=0)).bit_length()):
        is_later, prefix = codes >> bit & 1 == 1, (codes >> bit + 1) * len(codes)
        order = np.flatnonzero(is_later)[np.argsort((prefix + rank)[is_later])]
        keys, sums = (prefix + rank)[order], np.append(0.0, np.cumsum(weights[order]))
        earlier = ~is_later & (codes & 1 == 0)
        offsets = 0, rank[earlier], rank[earlier] + 1, len(codes)
        first, below, up_to, last = (sums[keys.searchsorted(prefix[earlier] + o)] for o in offsets)
        agreeing += weights[earlier] @ ((below + up_to) / 2 - first)
        total += weights[earlier] @ (last - first)
    return float(agreeing / total) if total else np.nan
