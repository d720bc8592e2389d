"""A kernel that compiles quickly, and yet needs each of numba's private names."""

import numpy as np

from gpuforest._kernels.cpu import compiler, compress, vectors


@compiler.noinline
def _sort_and_add(values, out):
    vectors.store(out, 0, compress.sorted_quad(values, 0, 0b0100) + 1)


def _call(values, out):
    _sort_and_add(values, out)


def check():
    for _ in range(2):  # The second is read from the cache.
        out = np.zeros(4)
        compiler.kernel(_call)(np.arange(4.0), out)
        assert out.tolist() == [3, 4, 2, 1]
