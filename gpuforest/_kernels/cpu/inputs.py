"""The inputs of the level loop: the table as codes, and the rows that each tree draws."""

import itertools
from typing import NamedTuple

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._arrays.threads import even_ranges, even_slices, in_threads
from gpuforest._kernels.contract import Codebook, Samples, blank_codes
from gpuforest._kernels.cpu import vectors
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._kernels.cpu.vectors import as_bits, load, prefetch, trailing_zeros, width_of
from gpuforest._kernels.cpu.workspace import Matrix, as_matrix
from gpuforest._rules.binning import MISSING
from gpuforest._rules.draws import drawn_row
from gpuforest._rules.packing import with_count
from gpuforest._rules.routing import rounded_down

_SEARCHES_AT_ONCE = 64
_VALUES_PER_TASK, _LEAST_ROWS, _MOST_ROWS = 2**19, 2**10, 2**15
_VALUES_WORTH_THREADS = 2**18  # A block of columns, which has a thread already, is no larger.
_DRAWS_WORTH_A_THREAD = 2**20  # A fit's batch of several trees never has twice as many draws.

_Range = tuple[int, int]


class CodebookIndex(NamedTuple):
    """Tiers like a B-tree's: each holds the last value of each vector in the tier below."""

    first: Array
    """As in `Codebook`."""
    values: Array
    """The tiers one after another, in the table's own type, and then one vector of padding."""
    tier_at: Array


def _index(codebook: Codebook, dtype: np.dtype) -> CodebookIndex:
    tiers, width = [rounded_down(codebook.greatest, dtype)], vectors.VECTOR_BYTES // dtype.itemsize
    while len(tiers[-1]) >= width:
        tiers.append(tiers[-1][width - 1 :: width])
    tier_at = np.cumsum([0, *map(len, tiers)])
    return CodebookIndex(codebook.first, np.concatenate([*tiers, np.zeros(width, dtype)]), tier_at)


def encode(X: Array, codebook: Codebook, dtype: str, n_threads: int) -> Array:
    codes = blank_codes(HOST, X.shape[0], X.shape[1], dtype)
    matrix, index = as_matrix(X), _index(codebook, X.dtype)

    def encode_part(part: tuple[range, range]) -> None:
        scratch = np.empty(_SEARCHES_AT_ONCE, X.dtype), np.empty(_SEARCHES_AT_ONCE, np.int64)
        rows, columns = ((each.start, each.stop) for each in part)
        _encode_block(matrix, index, (rows, columns), scratch, codes)

    # A larger codebook gets blocks of more rows, so that its cache lines are used many times.
    # A block has few columns, so that its rows stay in cache from one column to the next.
    n_rows = max(len(codebook.least) // 2, _VALUES_PER_TASK) // max(X.shape[1], 1)
    rows = even_ranges(X.shape[0], min(max(n_rows, _LEAST_ROWS), _MOST_ROWS))
    width = max(_VALUES_PER_TASK // max(map(len, rows), default=1) & -32, 32)
    columns = [range(X.shape[1])[first : first + width] for first in range(0, X.shape[1], width)]
    n_threads = n_threads if X.size > _VALUES_WORTH_THREADS else 1
    in_threads(encode_part, list(itertools.product(rows, columns)), n_threads)
    return codes


@kernel
def _encode_block(
    X: Matrix,
    index: CodebookIndex,
    part: tuple[_Range, _Range],
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    """Each step compares a whole vector. Searches advance together, so that their loads overlap."""
    (values, found), ((start, stop), columns) = scratch, part
    width = width_of(index.values)
    bits = trailing_zeros(width)
    for column in range(columns[0], columns[1]):
        first = index.first[column]
        last, top = max(index.first[column + 1] - 1, first), 0
        while (last >> bits * top) - (first >> bits * top) > width:
            top += 1
        for block in range(start, stop, _SEARCHES_AT_ONCE):
            size = min(_SEARCHES_AT_ONCE, stop - block)
            for lane in range(size):
                cell = (block + lane) * X.row_step + column * X.column_step
                values[lane] = X.values[at(cell)]
                prefetch(X.values, cell + _SEARCHES_AT_ONCE * X.row_step)
                prefetch(out, (block + lane) * out.shape[1] + column)
                found[lane] = 0
            for tier in range(top, -1, -1):
                low, high = first >> bits * tier, last >> bits * tier
                tier_at = index.tier_at[at(tier)]
                for lane in range(size):
                    position = max(found[lane] << bits, low)
                    is_below = load(index.values, tier_at + position) < values[lane]
                    found[lane] = min(position + trailing_zeros(~as_bits(is_below)), high)
            for lane in range(size):
                is_missing = values[lane] != values[lane]
                out[at(block + lane), column] = MISSING if is_missing else found[lane] - first + 1


def draw_counts(keys: Array, n_rows: int, n_draws: int, n_threads: int) -> Array:
    counts = np.zeros((len(keys), n_rows), np.int32)

    def draw(trees: slice) -> None:
        _count_draws(keys[trees], n_draws, counts[trees])

    n_threads = max(1, min(n_threads, len(keys) * n_draws // _DRAWS_WORTH_A_THREAD))
    in_threads(draw, even_slices(len(keys), len(keys), n_threads), n_threads)
    return counts


@kernel
def _count_draws(keys: Array, n_draws: int, counts: Array) -> None:
    for tree in range(keys.shape[0]):
        key = keys[tree]
        for draw in range(n_draws):
            counts[tree, at(drawn_row(key, draw, counts.shape[1]))] += 1


def list_drawn(counts: Array, rows: Samples) -> tuple[Samples, Array]:
    room = Samples(*(np.empty(counts.size if len(field) else 0, field.dtype) for field in rows))
    bounds = np.zeros(counts.shape[0] + 1, np.int32)
    _list_drawn(counts, rows, room, bounds)
    return Samples(*(field[: bounds[-1]] for field in room)), bounds


@kernel
def _list_drawn(counts: Array, rows: Samples, out: Samples, bounds: Array) -> None:
    """To avoid a branch, every row is written, and the next one overwrites it if it is undrawn."""
    n_listed = 0
    for tree in range(counts.shape[0]):
        for row in range(counts.shape[1]):
            count = counts[tree, row]
            out.entry[at(n_listed)] = with_count(rows.entry[row], count)
            if rows.target.shape[0]:
                out.target[at(n_listed)] = rows.target[row]
            if rows.weight.shape[0]:
                out.weight[at(n_listed)] = rows.weight[row] * count
            n_listed += count != 0
        bounds[tree + 1] = n_listed
