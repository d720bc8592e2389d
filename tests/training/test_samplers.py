import numpy as np
import pytest

from gpuforest._arrays.backend import to_host
from gpuforest._training import samplers
from gpuforest._training.samplers import Groups, ListedDraws, Sampler

SEEDS = np.array([7, 8, 9])


def counted(backend, sampler):
    return to_host(sampler.counts(backend.kernel_set(), SEEDS))


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("with_replacement", [False, True])
@pytest.mark.parametrize("n_draws", [1, 40, 200])
def test_a_listed_sample_is_the_counted_one(
    backend, monkeypatch, n_draws, with_replacement, has_groups
):
    monkeypatch.setattr(samplers, "_ROWS_AT_ONCE", 64)
    n_rows = 700 if has_groups else 200
    groups = Groups.of(np.arange(n_rows) * 7 % 200, None) if has_groups else None
    sampler = Sampler(n_rows, n_draws, with_replacement, groups)
    counts = counted(backend, sampler)
    for seed, own in zip(SEEDS[:, None], counts, strict=True):
        np.testing.assert_array_equal(sampler.rows(seed), np.arange(n_rows).repeat(own))
    listed = ListedDraws.of(sampler, SEEDS, np.array([3]))
    np.testing.assert_array_equal(listed.table_rows, np.union1d(counts.nonzero()[1], [3]))
    np.testing.assert_array_equal(counted(backend, listed), counts[:, listed.table_rows])


def test_a_row_of_zero_weight_is_in_the_bags_of_its_group_alone(backend):
    kept, codes = np.array([0, 2, 3]), np.array([0, 0, 1, 2, 3])
    for groups in (None, Groups.of(codes, kept)):
        sampler = Sampler(3, 3, True, groups)
        own, whole = counted(backend, sampler), counted(backend, sampler.on_whole_table(kept, 5))
        np.testing.assert_array_equal(whole[:, kept], own)
        np.testing.assert_array_equal(whole[:, 1], own[:, 0] if groups else 0)
        assert not whole[:, 4].any()
