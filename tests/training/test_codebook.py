import numpy as np
import pytest

from gpuforest._kernels.cpu import CpuKernels
from gpuforest._rules.buckets import MAX_CODE
from gpuforest._training.codebook import code_dtype, make_codebook
from tests.cases import COLUMNS, column, table

LONG_COLUMNS = {
    "normal": lambda rng: rng.normal(size=150_000),
    "heavy tails": lambda rng: rng.standard_cauchy(150_000) ** 3,
    "whole numbers": lambda rng: np.arange(MAX_CODE + 1.0),
    "tiny": lambda rng: rng.normal(size=80_000) * 1e-310,
    "huge": lambda rng: np.r_[rng.uniform(-1, 1, 80_000) * 1.79e308, np.inf, -np.inf],
}


def test_a_short_column_keeps_each_distinct_value():
    X = table(np.random.default_rng(0), 300, COLUMNS)
    codebook = make_codebook(X, (), 2)
    for index, values in enumerate(X.T):
        own = slice(*codebook.first[index : index + 2])
        expected = np.unique(values[~np.isnan(values)]) + 0.0
        assert codebook.least[own].tobytes() == codebook.greatest[own].tobytes()
        assert codebook.least[own].tobytes() == expected.tobytes()


@pytest.mark.parametrize(("count", "dtype"), [(255, "uint8"), (256, "uint16"), (65_535, "uint16")])
def test_the_narrowest_code_that_leaves_room_for_missing(count, dtype):
    codebook = make_codebook(column([*range(count), np.nan]), (), 1)
    assert (len(codebook.least), code_dtype(codebook)) == (count, dtype)


@pytest.mark.parametrize("name", LONG_COLUMNS)
def test_a_long_column_merges_neighbours_and_keeps_its_tails(name):
    values = np.unique(LONG_COLUMNS[name](np.random.default_rng(0)))
    codebook = make_codebook(values[:, None], (), 1)
    first, last = np.searchsorted(values, [codebook.least, codebook.greatest])
    assert 0.9 * MAX_CODE < len(first) <= MAX_CODE
    np.testing.assert_array_equal(np.r_[first, len(values)], np.r_[0, last + 1])
    np.testing.assert_array_equal([codebook.least, codebook.greatest], values[[first, last]])
    sizes = last + 1 - first
    assert set(sizes[:2000]) == set(sizes[-2000:]) == {1}
    assert sizes.max() < 50


def test_no_code_spans_a_wide_gap():
    rng = np.random.default_rng(0)
    values = 10.0 * rng.integers(0, 50, 300_000) + rng.random(300_000)
    codebook = make_codebook(values[:, None], (), 1)
    assert (codebook.greatest - codebook.least).max() < 1


def test_merging_ignores_the_order_and_the_repeats_of_values():
    rng = np.random.default_rng(0)
    values = rng.normal(size=90_000)
    shuffled = rng.permutation(np.r_[values, values[:30_000]])
    np.testing.assert_equal(
        make_codebook(shuffled[:, None], (), 1), make_codebook(values[:, None], (), 1)
    )


@pytest.mark.parametrize(("count", "dtype"), [(65_535, "uint16"), (65_536, "uint32")])
def test_levels_are_never_merged(count, dtype):
    codebook = make_codebook(column(range(count)), (0,), 1)
    assert (len(codebook.least), code_dtype(codebook)) == (count, dtype)


def test_the_cpu_search_finds_every_code_wherever_a_column_starts_in_the_book():
    rng = np.random.default_rng(0)
    counts = [*rng.integers(1, 90, 40), 511, 512, 513, 1, 4097, 3]
    X = np.column_stack([rng.permutation(np.arange(4100) % count) for count in counts]) - 2.0
    X[:, 7] = np.nan
    codes = CpuKernels(1).encode(X, make_codebook(X, (), 1), "uint16")
    np.testing.assert_array_equal(codes[:, : len(counts)], np.nan_to_num(X + 3))
