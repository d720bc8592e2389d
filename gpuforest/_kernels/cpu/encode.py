"""Values to codes, by a search that compares a vector of the codebook at each step.

Above the codebook's values stands a tier of every eighth, above that one of every 64th, and so on.
"""

from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Codebook, padded_width
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._kernels.cpu.matrix import Matrix, as_matrix
from gpuforest._kernels.cpu.vectors import LANES, count_leading, load
from gpuforest._kernels.cpu.workspace import aligned_zeros
from gpuforest._rules.buckets import MISSING

_SEARCHES_AT_ONCE = 64
_VALUES_PER_TASK = 2**20
_TIER_BITS = LANES.bit_length() - 1


class Index(NamedTuple):
    first: Array
    """As in `Codebook`."""
    values: Array
    """Tier after tier, and a vector of slack."""
    tier_at: Array


def _index(codebook: Codebook) -> Index:
    tiers = [codebook.greatest]
    while len(tiers[-1]) >= LANES:
        tiers.append(tiers[-1][LANES - 1 :: LANES])
    tier_at = np.cumsum([0, *map(len, tiers)])
    return Index(codebook.first, np.concatenate([*tiers, np.zeros(LANES)]), tier_at)


def encode(X: Array, codebook: Codebook, dtype: str, n_threads: int) -> Array:
    width = padded_width(X.shape[1], dtype)
    codes = aligned_zeros(X.shape[0] * width, dtype).reshape(-1, width)
    matrix, index = as_matrix(X), _index(codebook)

    def encode_part(rows: range) -> None:
        scratch = np.empty(_SEARCHES_AT_ONCE), np.empty(_SEARCHES_AT_ONCE, np.int64)
        _encode_rows(matrix, index, rows.start, rows.stop, scratch, codes)

    parts = even_ranges(X.shape[0], max(_VALUES_PER_TASK // X.shape[1], 1024))
    in_threads(encode_part, parts, n_threads)
    return codes


@kernel
def _encode_rows(
    X: Matrix, index: Index, start: int, stop: int, scratch: tuple[Array, Array], out: Array
) -> None:
    """Many searches advance together, so that their loads overlap."""
    values, found = scratch
    for column in range(index.first.shape[0] - 1):
        first = index.first[column]
        last, top = max(index.first[column + 1] - 1, first), 0
        while (last >> _TIER_BITS * top) - (first >> _TIER_BITS * top) > LANES:
            top += 1
        for block in range(start, stop, _SEARCHES_AT_ONCE):
            size = min(_SEARCHES_AT_ONCE, stop - block)
            for lane in range(size):
                values[lane] = X.values[at((block + lane) * X.row_step + column * X.column_step)]
                found[lane] = 0
            for tier in range(top, -1, -1):
                low, high = first >> _TIER_BITS * tier, last >> _TIER_BITS * tier
                tier_at = index.tier_at[at(tier)]
                for lane in range(size):
                    place = max(found[lane] << _TIER_BITS, low)
                    place += count_leading(load(index.values, tier_at + place) < values[lane])
                    found[lane] = min(place, high)
            for lane in range(size):
                is_missing = values[lane] != values[lane]
                out[at(block + lane), column] = MISSING if is_missing else found[lane] - first + 1
