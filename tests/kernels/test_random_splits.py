import itertools

import numba
import numpy as np
import pytest

from gpuforest._kernels.contract import Codebook, SplitParameters
from gpuforest._kernels.cpu import random_splits
from gpuforest._kernels.cpu.workspace import CANDIDATE
from gpuforest._rules.gains import GINI


@numba.njit
def draw_thresholds(tiers, key, candidates):
    longest = (candidates["last"] - candidates["found"]).max() + 1
    random_splits.draw_thresholds(tiers, key, candidates, len(candidates), longest)


@pytest.mark.parametrize("length", [2, 3, 16, 17, 18, 241, 242, 243, 3842, 3843, 61_443, 65_535])
def test_the_index_finds_what_a_plain_search_finds(length):
    """The columns on both sides hold lower and higher values, or the codebook ends there."""
    rng = np.random.default_rng(length)
    own = np.sort(rng.lognormal(size=length))
    for before, after in itertools.product([[], [-9.0] * 5, [9e9] * 31], [[], [-9.0] * 40, [9e9]]):
        least = np.concatenate([before, own, after])
        tiers = random_splits.index_thresholds(
            Codebook(None, least, least), SplitParameters(GINI, 1, 2, 1, True)
        )
        low = rng.integers(length - 1, size=400)
        low[:200] = 0
        high = rng.integers(low + 1, length)
        high[::2] = length - 1
        candidates = np.zeros(len(low), CANDIDATE)
        candidates["column"] = np.arange(len(low))
        candidates["found"], candidates["last"] = low + len(before), high - 1 + len(before)
        draw_thresholds(tiers, length, candidates)
        expected = np.searchsorted(own, candidates["threshold"], "right") - 1
        np.testing.assert_array_equal(
            candidates["found"] - len(before), expected.clip(low, high - 1)
        )
