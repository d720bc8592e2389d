"""The search by squared error in a node whose rows fit one vector, which needs no histogram.

Each lane holds the split candidate that ends with one row's bin, and adds up the rows on its left.
Most nodes of a fully grown regression tree are this small.
"""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.compiler import at, inline, noinline
from gpuforest._kernels.cpu.node_sums import NodeSums
from gpuforest._kernels.cpu.scoring import SearchedNode
from gpuforest._kernels.cpu.vectors import LANES, filled, lane_numbers, load_as
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Choice
from gpuforest._rules import binning, gains
from gpuforest._rules.binning import NO_CODE, bin_of, last_left_code
from gpuforest._rules.primitives import maximum, to_float, to_int, where

_SPLIT_BITS = 16


@inline
def applies(table: EncodedTable, node: SearchedNode, count: int, work: Workspace) -> bool:
    """Whether the node is small, has one target and no constraints, and tries numeric columns."""
    params, constraints = node.params, node.constraints
    if node.sums.n_rows > LANES or table.n_classes or table.responses.shape[0]:
        return False
    is_plain = params.criterion == gains.SQUARED_ERROR and not params.random_splits
    is_free = params.min_leaf_rows == 1 and constraints.least_weight <= 1.0
    for index in range(count if table.kinds.shape[0] else 0):
        is_plain &= not growing.is_categorical(table, work.candidates[index].column)
    return is_plain and is_free and not constraints.is_bounded


class _Rows(NamedTuple):
    """The parts of the workspace that the search reads, and the node's totals."""

    gathered: Array
    units: Array
    moments: Array
    size: int
    weight: int
    moment: int


@inline
def improve_choice(sums: NodeSums, count: int, work: Workspace, best: Choice) -> Choice:
    """Like `search.improve_choice`."""
    totals = sums.n_rows, sums.units, work.channel_total[1]
    rows = _Rows(work.layout.gathered, work.units, work.response, totals[0], totals[1], totals[2])
    found = _best_choice(rows, work.candidates, count)
    return found if found.gain > best.gain else best


@noinline
def _best_choice(rows: _Rows, candidates: Array, count: int) -> Choice:
    """Of equal gains, the first column wins, and then the lowest split number."""
    best_order = best_left = filled(lane_numbers(), 0)
    best_gain = filled(to_float(best_order), gains.NO_GAIN)
    for index in range(count):
        own, start = candidates[index], index * rows.gathered.shape[1]
        own.shift = shift = binning.bin_shift(own.low, own.high)
        bins = bin_of(maximum(load_as(best_order, rows.gathered, start), own.low), own.low, shift)
        for side in range(1 + own.has_missing):
            split = bins + bins + side
            last_left = last_left_code(split, own.low, shift)
            left, left_moment = _left_sums(rows, start, side, last_left)
            weights = to_float(left), to_float(rows.weight - left)
            moments = to_float(left_moment), to_float(rows.moment - left_moment)
            contrast = gains.contrast(moments[0], moments[1], weights[0], weights[1])
            gain = gains.contrast_gain(contrast, weights[0], weights[1])
            best_order = where(gain > best_gain, split + (index << _SPLIT_BITS), best_order)
            best_left = where(gain > best_gain, left, best_left)
            best_gain = maximum(gain, best_gain)
    top = vectors.greatest_of(best_gain)
    order = vectors.least_of(where(best_gain == top, best_order, NO_CODE))
    own, number = candidates[at(order >> _SPLIT_BITS)], order & (1 << _SPLIT_BITS) - 1
    on_left = vectors.greatest_of(where(best_order == order, best_left, 0))
    sides = to_float(on_left), to_float(rows.weight - on_left)
    missing_left = binning.sends_missing_left(number, own.has_missing != 0, sides, 0)
    return Choice(top, own.column, 0, last_left_code(number, own.low, own.shift), missing_left)


@inline
def _left_sums(rows: _Rows, start: int, side: int, last_left: Array) -> tuple[Array, Array]:
    """The weights and moments. The codes begin at `start`, and missing ones take `side`."""
    weight = moment = filled(last_left, 0)
    for row in range(rows.size):
        code = to_int(rows.gathered.flat[at(start + row)])
        is_left = last_left >= where(code < side, NO_CODE, code)
        weight = where(is_left, weight + rows.units[at(row)], weight)
        moment = where(is_left, moment + rows.moments[at(row)], moment)
    return weight, moment
