"""The left sums of a few cuts, taken straight from a bit for each row and cut.

A random cut needs no histogram. Each slot gets the sums on the left of its cut, which a scan would
otherwise reach by running sums. A vector holds the same 64 rows under eight cuts.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, SplitParameters
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.histogram import rows_channel
from gpuforest._kernels.cpu.quantising import Sums
from gpuforest._kernels.cpu.sifting import WORD, as_bits, bit_count, first_bits, load_word
from gpuforest._kernels.cpu.vectors import LANES, filled, load, store
from gpuforest._kernels.cpu.workspace import CLASSES_IN_A_BYTE, Workspace
from gpuforest._rules.binning import MAX_CODE, code_goes_left, last_left_code
from gpuforest._rules.primitives import where

_Word = tuple[Array, int, int]
"""The bits of some cuts, those of the rows that are in the node, and the first row's offset."""


@step
def fill(
    table: EncodedTable, search: SplitParameters, sums: Sums, n_candidates: int, work: Workspace
) -> None:
    size, goes_left = sums.n_rows, work.layout.goes_left
    _mark_left(work.candidates, n_candidates, work.layout.gathered, size, goes_left)
    for first in range(0, size, WORD):
        rows = first_bits(size - first)
        for slot in range(0, work.candidates[at(n_candidates - 1)].stop, LANES):
            left = load(goes_left, (first >> 6) * goes_left.shape[1] + slot)
            _add_weights(table, sums, (left, rows, first), slot, work)
            if not table.n_classes:
                _add_moments(table, (left, rows, first), slot, work)
            if search.min_leaf_rows > 1:
                _add(bit_count(left & rows), rows_channel(work) + slot, work)


@step
def _add_weights(table: EncodedTable, sums: Sums, word: _Word, slot: int, work: Workspace) -> None:
    """The rows of one class go together."""
    left, waiting, first = word
    while waiting:
        group, channel_at, row = waiting, 0, at(first + trailing_zeros(waiting))
        if table.n_classes:
            channel_at = work.response[row]
            group &= as_bits(load_word(work.label, first) == work.label[row])
            if table.n_classes > CLASSES_IN_A_BYTE:
                group &= -group
        if sums.units == sums.n_rows:  # Each row weighs one.
            weights = bit_count(left & group)
        else:
            weights = _sum_left(left, group, work.units, first, 1)
        _add(weights, channel_at + slot, work)
        waiting &= ~group


@step
def _add_moments(table: EncodedTable, word: _Word, slot: int, work: Workspace) -> None:
    (left, rows, first), n_responses = word, table.responses.shape[1]
    if not table.responses.shape[0]:
        _add(_sum_left(left, rows, work.response, first, 1), work.channel_size + slot, work)
        return
    for index in range(n_responses):
        moments = _sum_left(left, rows, work.moments, first * n_responses + index, n_responses)
        _add(moments, (index + 1) * work.channel_size + slot, work)


@routine
def _mark_left(candidates: Array, count: int, gathered: Array, size: int, out: Array) -> None:
    """Beyond the node's rows the bits mean nothing. Beyond its slots they are clear."""
    n_words, n_slots = size + WORD - 1 >> 6, candidates[at(count - 1)].stop
    for word in range(n_words):
        for index in range(count):
            own = candidates[index]
            codes = load_word(gathered, index * gathered.shape[1] + word * WORD)
            if not own.has_missing:
                out[word, at(own.first)] = as_bits(codes <= last_left_code(0, own.low, own.shift))
                continue
            for cut in range(own.stop - own.first):
                last_left = min(last_left_code(cut, own.low, own.shift), MAX_CODE)
                out[word, at(own.first + cut)] = as_bits(
                    code_goes_left(codes, last_left, cut & 1 == 0)
                )
        store(out, word * out.shape[1] + n_slots, filled(load(out, 0), 0))


@step
def _sum_left(left: Array, rows: int, values: Array, first: int, spacing: int) -> Array:
    """The sum of some rows' values, on the left of each cut."""
    sums = filled(left, 0)
    while rows:
        row = trailing_zeros(rows)
        sums += where(left << WORD - 1 - row < 0, values[at(first + row * spacing)], 0)
        rows &= rows - 1
    return sums


@step
def _add(sums: Array, cell: int, work: Workspace) -> None:
    store(work.histogram, cell, load(work.histogram, cell) + sums)
