"""The left sums of a few cuts, taken straight from a bit for each row and cut.

A random cut needs no histogram. Each slot gets the sums on the left of its cut, which a scan would
otherwise reach by running sums. A vector holds the same 64 rows under eight cuts.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Search, Table
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.histogram import rows_channel
from gpuforest._kernels.cpu.nodes import Sums
from gpuforest._kernels.cpu.sifting import WORD, as_bits, bit_count, load_word
from gpuforest._kernels.cpu.vectors import LANES, filled, load, store
from gpuforest._kernels.cpu.workspace import MAX_BYTE_CLASSES, Workspace
from gpuforest._rules.buckets import MAX_CODE, code_goes_left, last_left_code
from gpuforest._rules.primitives import select


@step
def fill(table: Table, search: Search, sums: Sums, n_candidates: int, work: Workspace) -> None:
    size, n_slots = sums.n_rows, work.candidates[at(n_candidates - 1)].stop
    goes_left, n_responses = work.layout.goes_left, table.responses.shape[1]
    _mark_left(work.candidates, n_candidates, work.layout.gathered, size, goes_left)
    for first in range(0, size, WORD):
        rows = ~(-2 << min(size - first, WORD) - 1)
        for slot in range(0, n_slots, LANES):
            left = load(goes_left, (first >> 6) * goes_left.shape[1] + slot)
            uncounted = rows
            while uncounted:
                row = first + trailing_zeros(uncounted)
                group, channel_at = rows, 0
                if table.n_classes:
                    group, channel_at = uncounted & -uncounted, work.response[at(row)]
                    if table.n_classes <= MAX_BYTE_CLASSES:
                        group = rows & as_bits(load_word(work.label, first) == work.label[at(row)])
                if sums.units == size:
                    _add(bit_count(left & group), channel_at + slot, work)
                else:
                    _add(_sum_left(left, group, work.units, first, 1), channel_at + slot, work)
                uncounted &= ~group
            if table.responses.shape[0]:
                for index in range(n_responses):
                    moments = _sum_left(
                        left, rows, work.moments, first * n_responses + index, n_responses
                    )
                    _add(moments, (index + 1) * work.channel_size + slot, work)
            elif not table.n_classes:
                _add(_sum_left(left, rows, work.response, first, 1), work.channel_size + slot, work)
            if search.min_leaf_rows > 1:
                _add(bit_count(left & rows), rows_channel(work) + slot, work)


@routine
def _mark_left(candidates: Array, count: int, gathered: Array, size: int, out: Array) -> None:
    """Beyond the node's rows and slots, the bits mean nothing."""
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
        sums += select(left << WORD - 1 - row < 0, values[at(first + row * spacing)], 0)
        rows &= rows - 1
    return sums


@step
def _add(sums: Array, cell: int, work: Workspace) -> None:
    store(work.histogram, cell, load(work.histogram, cell) + sums)
