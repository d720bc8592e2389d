"""Random cuts: the last code that each candidate sends left.

A threshold is a value, and the codebook that places it among the codes is seldom in cache. So all
the candidates look things up together, and their loads overlap. Each step of the search compares
sixteen values of one tier.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._arrays import Array
from gpuforest._kernels.contract import Codebook, EncodedTable, SplitParameters
from gpuforest._kernels.cpu.compiler import at, routine, step
from gpuforest._kernels.cpu.sifting import as_bits
from gpuforest._kernels.cpu.vectors import loading, prefetch
from gpuforest._kernels.cpu.workspace import Workspace
from gpuforest._kernels.scalar import growing
from gpuforest._rules.draws import column_key
from gpuforest._rules.primitives import maximum, minimum, where
from gpuforest._rules.thresholds import random_threshold

_BITS, _N_UPPER_TIERS = 4, 4
_FAN = 1 << _BITS
_load_fan = loading(lambda _: _FAN)


class Tiers(NamedTuple):
    """A codebook's least values; every sixteenth of them; every sixteenth of those; and so on."""

    least: Array
    """Padded to sixteen, if it is shorter."""
    upper: Array
    """Tier after tier, and sixteen of slack."""
    upper_at: Array


def tiers_of(codebook: Codebook, search: SplitParameters) -> Tiers:
    least, slack = codebook.least[: None if search.random_splits else 0], np.zeros(_FAN)
    upper = [least[:: _FAN**tier] for tier in range(1, _N_UPPER_TIERS + 1)]
    return Tiers(
        least if len(least) >= _FAN else np.concatenate([least, slack]),
        np.concatenate([*upper, slack]),
        np.cumsum([0, *map(len, upper)]),
    )


@step
def open_runs(table: EncodedTable, size: int, count: int, work: Workspace) -> int:
    """Give each candidate the run of the codebook that its cut falls in. Return the longest."""
    book, longest = table.codebook, 0
    for index in range(count):
        own = work.candidates[index]
        own.zero = zero = book.first[at(own.column)] - 1
        is_drawn = (size > 2) & ~growing.is_categorical(
            table, own.column
        )  # Any cut parts two rows.
        length = where(is_drawn, own.high - own.low, 1)
        own.found, own.last = zero + own.low, zero + own.low + maximum(length - 1, 0)
        prefetch(book.least, own.found)
        prefetch(book.least, own.last + 1)
        longest = maximum(longest, length)
    return longest


@routine
def find_cuts(tiers: Tiers, key: int, candidates: Array, count: int, longest: int) -> None:
    """Draw each threshold, and find the last entry of its run that is no greater."""
    least, top = tiers.least, 0
    for index in range(count):
        own = candidates[index]
        end = own.last + (own.last > own.found)  # A run of one needs no threshold, and may be last.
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


@step
def _advanced(position: int, reached: int, last: int) -> int:
    """Bit 0 is for `position` itself. Like those beyond `last`, it may be of another column."""
    return minimum(position + trailing_zeros(~reached >> 1), last)
