"""How often each tree draws each row."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._kernels.cpu.compiler import at, kernel
from gpuforest._rules.draws import drawn_row


def draw_counts(keys: Array, n_rows: int, n_draws: int) -> Array:
    counts = np.zeros((keys.shape[0], n_rows), np.int32)
    _count_draws(keys, n_draws, counts)
    return counts


@kernel
def _count_draws(keys: Array, n_draws: int, counts: Array) -> None:
    for tree in range(keys.shape[0]):
        key = keys[tree]
        for draw in range(n_draws):
            counts[tree, at(drawn_row(key, draw, counts.shape[1]))] += 1
