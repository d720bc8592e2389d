"""How often each tree draws each row, and the list of those that it draws."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges, in_threads
from gpuforest._kernels.contract import Samples
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._rules.draws import drawn_row
from gpuforest._rules.packing import with_count

_DRAWS_WORTH_A_THREAD = 2**18  # A fit's batches of several trees have no more.


def draw_counts(keys: Array, n_rows: int, n_draws: int, n_threads: int) -> Array:
    counts = np.zeros((len(keys), n_rows), np.int32)

    def draw(trees: range) -> None:
        _count_draws(keys[trees.start : trees.stop], n_draws, counts[trees.start : trees.stop])

    n_threads = max(1, min(n_threads, len(keys) * n_draws // _DRAWS_WORTH_A_THREAD))
    in_threads(draw, even_ranges(len(keys), len(keys), n_threads), n_threads)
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
    """Every row is written, and the next overwrites one that was not drawn: no branch."""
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
