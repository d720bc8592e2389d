"""How often each tree draws each row, one thread to a draw."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._kernels.cuda.compiler import cuda, kernel, launch_each
from gpuforest._rules.draws import drawn_row


def draw_counts(keys: Array, n_rows: int, n_draws: int) -> Array:
    counts = backend_of(keys).zeros((keys.shape[0], n_rows), "int32")
    launch_each(_count_draws, keys.shape[0] * n_draws, keys, n_draws, counts)
    return counts


@kernel
def _count_draws(keys: Array, n_draws: int, counts: Array) -> None:
    """Threads go tree by tree, so the counts being written stay in the L2 cache."""
    tree = cuda.grid(1) // n_draws
    if tree < keys.shape[0]:
        row = drawn_row(keys[tree], cuda.grid(1) - tree * n_draws, counts.shape[1])
        cuda.atomic.add(counts[tree], row, np.int32(1))
