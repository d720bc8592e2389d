import numpy as np
import pytest

import gpuforest
from gpuforest._arrays.backend import to_host
from gpuforest._kernels.cpu import CpuKernels
from gpuforest._rules.binning import MAX_CODE
from gpuforest._training import table as encoding
from gpuforest._training.codebook import _block_codebook, code_dtype, make_codebook
from tests.cases import COLUMNS, column, table
from tests.estimators.family import build
from tests.trees import assert_same_forest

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


def long_and_short_columns(dtype):
    """Merged columns beside each other and beside every other kind. Column 3 is categorical."""
    rng, n_rows = np.random.default_rng(0), MAX_CODE + 3000
    limits = np.finfo(dtype)
    columns = [
        rng.normal(size=n_rows),
        np.where(rng.random(n_rows) < 0.01, np.nan, rng.standard_cauchy(n_rows) ** 3),
        np.full(n_rows, np.nan),
        np.arange(n_rows),
        np.arange(n_rows) % (MAX_CODE + 1),
        np.arange(n_rows) % MAX_CODE,
        (np.arange(n_rows) - 9000.0) * limits.smallest_subnormal,
        rng.integers(3, size=n_rows),
        np.r_[rng.uniform(-1, 1, n_rows - 2) * limits.max, np.inf, -np.inf],
    ]
    return np.column_stack(columns).astype(dtype)


def test_a_block_of_long_columns_gets_the_codes_that_each_gets_alone():
    X = long_and_short_columns(np.float64)
    alone = make_codebook(X, (3,), 1)
    together = _block_codebook(X, np.arange(X.shape[1]) != 3)
    assert list(np.diff(alone.first)[[2, 3, 5, 7]]) == [0, len(X), MAX_CODE, 3]
    np.testing.assert_equal(tuple(together), (np.diff(alone.first), alone.least, alone.greatest))


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("budget", [2**27, 2**32], ids=["three blocks", "one block"])
def test_a_gpu_makes_the_codebook_of_the_cpu(backend, dtype, budget):
    X = long_and_short_columns(dtype)
    actual, expected = make_codebook(backend.array(X), (3,), 1, budget), make_codebook(X, (3,), 1)
    assert [to_host(part).tobytes() for part in actual] == [part.tobytes() for part in expected]


@pytest.mark.only_on("cuda")
def test_the_hosts_work_follows_the_blocks_and_not_the_columns(backend, stub):
    def counts(n_columns, budget):
        X = backend.array(np.random.default_rng(0).random((MAX_CODE + 9, n_columns)))
        return stub.counts_of(make_codebook, X, (), 1, budget)

    few, many, in_four_blocks = counts(3, 2**32), counts(12, 2**32), counts(12, 2**27)
    assert 0 < few["waits"] == many["waits"] <= 6
    assert many["array launches"] < 1.2 * few["array launches"]
    assert in_four_blocks["waits"] == 4 * many["waits"]


@pytest.mark.only_on("cuda")
def test_a_block_of_long_columns_takes_at_most_an_eighth_of_the_budget(backend):
    import cupy

    X, budget = backend.array(np.random.default_rng(0).random((2**17, 8))), 2**29
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(budget // 8)
    with cupy.cuda.using_allocator(pool.malloc):
        assert code_dtype(make_codebook(X, (), 1, budget)) == "uint16"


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


@pytest.mark.only_on("cpu", "numpy")
@pytest.mark.parametrize(("n_rows", "dtype"), [(100, float), (100, np.float32), (300, np.float32)])
@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees", "HonestForest"])
def test_encoding_in_blocks_gives_the_same_forest(backend, monkeypatch, name, n_rows, dtype):
    rng, kind = np.random.default_rng(0), getattr(gpuforest, name + "Regressor")
    X = np.column_stack([rng.integers(12, size=n_rows), table(rng, n_rows, COLUMNS)])
    X[::9, 0] = np.nan
    with np.errstate(over="ignore"):
        X, y = X.astype(dtype), rng.normal(size=n_rows)
    expected = build(kind, categorical_features=[0]).fit(X, y)
    monkeypatch.setattr(encoding, "_suits_blocks", lambda _: True)
    monkeypatch.setattr(encoding, "VALUES_SORTED_TOGETHER", 3 * n_rows)
    monkeypatch.setattr(encoding, "_ROWS_COPIED_TOGETHER", 70)
    monkeypatch.setattr(encoding, "_COLUMNS_COPIED_TOGETHER", 4)
    assert_same_forest(build(kind, backend, categorical_features=[0], n_jobs=2).fit(X, y), expected)


def test_only_a_large_codebook_is_made_in_blocks():
    X = np.random.default_rng(0).random((3000, 800), np.float32)
    for values, dtype in (X, np.float32), (X.round(2), np.float64), (X[:100], np.float64):
        assert encoding.encode_matrix(CpuKernels(1), values, ()).codebook.least.dtype == dtype
