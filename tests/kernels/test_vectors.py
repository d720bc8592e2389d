import numba
import numpy as np
import pytest

from gpuforest._kernels.cpu import vectors


@pytest.mark.parametrize("by_halves", [True, False])
def test_integers_round_to_the_nearest_float(monkeypatch, by_halves):
    monkeypatch.setattr(vectors, "IS_X86_BEFORE_AVX512", by_halves)

    @numba.njit
    def convert(ints, out):
        for first in range(0, len(ints), vectors.LANES):
            vectors.store(out, first, vectors.as_floats(vectors.load(ints, first)))

    powers = 1 << np.arange(64)
    ties = (powers[:, None] + (powers >> 53)[:, None] * np.arange(-4, 4)).ravel()
    drawn = np.random.default_rng(0).integers(-(2**63), 2**63, (16, 64)) >> np.arange(64)
    ints = np.concatenate([ties - 1, ties, ties + 1, -ties, drawn.ravel()])
    got = np.empty(len(ints))
    convert(ints, got)
    assert got.tobytes() == ints.astype(np.float64).tobytes()
