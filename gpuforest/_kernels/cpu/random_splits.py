"""Random splits: drawing each candidate column's threshold, and summing the rows on its left.

A threshold is drawn as a value, and the codebook that turns it into a code is seldom in cache. So
all the candidates search together, and their loads overlap. Each step compares sixteen values.

On a dense table the sums need no histogram. They are computed from a bit for each row and split
candidate, and a vector holds the bits of the same 64 rows under eight split candidates.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Codebook, EncodedTable, SplitParameters
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.compiler import at, inline, noinline
from gpuforest._kernels.cpu.compress import WORD, bit_count, first_bits, load_word
from gpuforest._kernels.cpu.node_sums import NodeSums
from gpuforest._kernels.cpu.vectors import LANES, as_bits, filled, load, prefetch, store
from gpuforest._kernels.cpu.workspace import CLASSES_IN_A_BYTE, Workspace, rows_channel
from gpuforest._kernels.scalar import growing
from gpuforest._rules.binning import code_goes_left, last_left_code
from gpuforest._rules.draws import column_key
from gpuforest._rules.primitives import maximum, minimum, where
from gpuforest._rules.routing import random_threshold

_BITS, _N_UPPER_TIERS = 4, 4
_FAN = 1 << _BITS
_load_fan = vectors.loading(lambda _: _FAN)

_Word = tuple[Array, int, int]
"""The bits of some split candidates, a mask of the node's rows, and the first row's offset."""


class ThresholdIndex(NamedTuple):
    """Tiers like a B-tree's: the codebook's least values, every sixteenth of them, and so on."""

    least: Array
    """Padded to sixteen, if it is shorter."""
    upper: Array
    """The upper tiers one after another, and then sixteen entries of padding."""
    upper_at: Array


def index_thresholds(codebook: Codebook, params: SplitParameters) -> ThresholdIndex | None:
    """None without random splits. numba then does not compile the code that tests for it."""
    if not params.random_splits:
        return None
    least, padding = codebook.least, np.zeros(_FAN)
    upper = [least[:: _FAN**tier] for tier in range(1, _N_UPPER_TIERS + 1)]
    return ThresholdIndex(
        least if len(least) >= _FAN else np.concatenate([least, padding]),
        np.concatenate([*upper, padding]),
        np.cumsum([0, *map(len, upper)]),
    )


@inline
def open_ranges(table: EncodedTable, size: int, count: int, work: Workspace) -> int:
    """Give each candidate the codebook range that its threshold falls in. Return the longest."""
    book, longest = table.codebook, 0
    for index in range(count):
        own = work.candidates[index]
        own.zero = zero = book.first[at(own.column)] - 1
        # Every threshold splits two rows in the same way.
        is_drawn = (size > 2) & ~growing.is_categorical(table, own.column)
        length = where(is_drawn, own.high - own.low, 1)
        own.found, own.last = zero + own.low, zero + own.low + maximum(length - 1, 0)
        prefetch(book.least, own.found)
        prefetch(book.least, own.last + 1)
        longest = maximum(longest, length)
    return longest


@noinline
def draw_thresholds(
    tiers: ThresholdIndex | None, key: int, candidates: Array, count: int, longest: int
) -> None:
    """Draw each threshold, and find the last entry of its range that is no greater."""
    if tiers is None:
        return
    least, top = tiers.least, 0
    for index in range(count):
        own = candidates[index]
        end = own.last + (own.last > own.found)  # A range of one entry may end the codebook.
        own.threshold = random_threshold(column_key(key, own.column), least, own.found, end)
    while longest - 1 > (_FAN - 1) << _BITS * top:
        top += 1
    for tier in range(top, 0, -1):
        bits, start = _BITS * tier, tiers.upper_at[at(tier - 1)]
        for index in range(count):
            own = candidates[index]
            position = own.found >> bits
            reached = as_bits(_load_fan(tiers.upper, start + position) <= own.threshold)
            own.found = maximum(_advanced(position, reached, own.last >> bits) << bits, own.found)
    for index in range(count):
        own = candidates[index]
        start = minimum(own.found, least.shape[0] - _FAN)
        reached = as_bits(_load_fan(least, start) <= own.threshold) >> own.found - start
        own.found = _advanced(own.found, reached, own.last)


@inline
def _advanced(position: int, reached: int, last: int) -> int:
    """Bit 0 is for `position` itself. It and the bits beyond `last` may be of other columns."""
    return minimum(position + vectors.trailing_zeros(~reached >> 1), last)


@inline
def sum_left_sides(
    table: EncodedTable,
    params: SplitParameters,
    sums: NodeSums,
    n_candidates: int,
    work: Workspace,
    tiers: ThresholdIndex | None,
) -> None:
    if tiers is None:
        return
    size, goes_left = sums.n_rows, work.layout.goes_left
    _mark_left(work.candidates, n_candidates, work.layout.gathered, size, goes_left)
    for first in range(0, size, WORD):
        rows = first_bits(size - first)
        for hist_index in range(0, work.candidates[at(n_candidates - 1)].stop, LANES):
            left = load(goes_left, (first >> 6) * goes_left.shape[1] + hist_index)
            _add_weights(table, sums, (left, rows, first), hist_index, work)
            if not table.n_classes:
                _add_moments(table, (left, rows, first), hist_index, work)
            if params.min_leaf_rows > 1:
                _add(bit_count(left & rows), rows_channel(work) + hist_index, work)


@inline
def _add_weights(
    table: EncodedTable, sums: NodeSums, word: _Word, hist_index: int, work: Workspace
) -> None:
    """Add the weights on the left, taking all the rows of one class at once."""
    left, remaining, first = word
    while remaining:
        same, channel_at, row = remaining, 0, at(first + vectors.trailing_zeros(remaining))
        if table.n_classes:
            channel_at = work.response[row]
            same &= as_bits(load_word(work.label, first) == work.label[row])
            if table.n_classes > CLASSES_IN_A_BYTE:
                same &= -same
        if sums.units == sums.n_rows:  # Each row weighs one.
            weights = bit_count(left & same)
        else:
            weights = _sum_left(left, same, work.units, first, 1)
        _add(weights, channel_at + hist_index, work)
        remaining &= ~same


@inline
def _add_moments(table: EncodedTable, word: _Word, hist_index: int, work: Workspace) -> None:
    (left, rows, first), n_responses = word, table.responses.shape[1]
    if not table.responses.shape[0]:
        _add(_sum_left(left, rows, work.response, first, 1), work.channel_size + hist_index, work)
        return
    for index in range(n_responses):
        moments = _sum_left(left, rows, work.moments, first * n_responses + index, n_responses)
        _add(moments, (index + 1) * work.channel_size + hist_index, work)


@noinline
def _mark_left(candidates: Array, count: int, gathered: Array, size: int, out: Array) -> None:
    """Set the bits of rows that go left. Padding rows get any bit; padding candidates get zero."""
    n_words, hist_size = size + WORD - 1 >> 6, candidates[at(count - 1)].stop
    most = (1 << 8 * gathered.itemsize) - 1
    for word in range(n_words):
        for index in range(count):
            own = candidates[index]
            codes = load_word(gathered, index * gathered.shape[1] + word * WORD)
            if not own.has_missing:
                out[word, at(own.first)] = as_bits(codes <= last_left_code(0, own.low, own.shift))
                continue
            for split in range(own.stop - own.first):
                last_left = min(last_left_code(split, own.low, own.shift), most)
                is_left = code_goes_left(codes, last_left, split & 1 == 0)
                out[word, at(own.first + split)] = as_bits(is_left)
        store(out, word * out.shape[1] + hist_size, filled(load(out, 0), 0))


@inline
def _sum_left(left: Array, rows: int, values: Array, first: int, spacing: int) -> Array:
    """The sum of some rows' values on the left of each split candidate."""
    sums = filled(left, 0)
    while rows:
        row = vectors.trailing_zeros(rows)
        sums += where(left << WORD - 1 - row < 0, values[at(first + row * spacing)], 0)
        rows &= rows - 1
    return sums


@inline
def _add(sums: Array, hist_index: int, work: Workspace) -> None:
    store(work.histogram, hist_index, load(work.histogram, hist_index) + sums)
