"""Summaries of parts give what the whole table gives. These need no cluster."""

import datetime
import functools
import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpuforest._arrays.backend import HOST
from gpuforest._kernels.portable import PortableKernels
from gpuforest._rules.binning import MAX_CODE
from gpuforest._tables import sketches
from gpuforest._tables.features import learn_features
from gpuforest._tables.opening import open_table
from gpuforest._training.codebook import make_codebook
from gpuforest.dask import _encoding
from gpuforest.dask._rounds import next_ranges
from tests.training.test_codebook import LONG_COLUMNS

LONG = LONG_COLUMNS | {
    "sorted": lambda rng: np.sort(rng.normal(size=300_000)),
    "just not merged": lambda rng: rng.permutation(np.tile(np.arange(float(MAX_CODE)), 2)),
    "every scale": lambda rng: np.r_[-np.logspace(300, -320, 150_000), np.logspace(-9, 300, 9999)],
    "gaps": lambda rng: np.where(rng.random(300_000) < 0.3, np.nan, rng.random(300_000)),
}


def codebook_from(parts, categorical=()):
    summaries = [_encoding.summarise(part, categorical) for part in parts]
    edges = _encoding.choose_edges(
        [_encoding.pool_summaries(summaries[:2], categorical), *summaries[2:]], categorical
    )
    codes = [
        _encoding.encode(PortableKernels(HOST, 1), part, edges.as_codebook()) for part in parts
    ]
    pieces = [_encoding.Piece(own, None) for own in codes]
    least = [_encoding.least_values(*given, edges) for given in zip(parts, pieces, strict=True)]
    return _encoding.finish_codebook(least, edges)


@pytest.mark.parametrize("name", LONG)
def test_the_codebook_of_a_long_column_is_that_of_one_machine(name):
    values = LONG[name](np.random.default_rng(0))
    X = np.column_stack([np.arange(len(values)) % 3, values])
    expected = make_codebook(X, (), 1)
    for bounds in ([], [len(X) // 2], [1, 3000, len(X) - 3000]):
        found = codebook_from(np.split(X, bounds))
        assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]


def test_a_summary_is_small_however_long_the_partition():
    X = np.random.default_rng(0).normal(size=(500_000, 1))
    assert len(_encoding.summarise(X, ()).values) < 72_000


def test_levels_are_kept_whole_and_sparse_parts_count_their_zeros():
    X = np.column_stack([np.arange(80_000.0), np.arange(80_000.0) - 5, np.ones(80_000)])
    np.testing.assert_equal(codebook_from(np.split(X, 2), (1,)), make_codebook(X, (1,), 1))
    parts = list(map(sparse.csr_array, np.split(X, [1, 10])))
    np.testing.assert_equal(codebook_from(parts), make_codebook(X, (), 1))


def times(*texts):
    return pd.Series(np.array(texts, "M8[ns]"))


COLUMNS = {
    "floats after a blank": pd.Series([np.nan, np.nan, 1.0, 2.0]),
    "blank": pd.Series([np.nan] * 4),
    "text after a blank": pd.Series([None, None, "b", "a"], dtype=object),
    "numbers, then text": pd.Series([1.5, 2.5, 3.5, "a"], dtype=object),
    "decimals": pd.Series([Decimal("0.1"), None, Decimal(3), Decimal("0.1")]),
    "dates": pd.Series([datetime.date(2020, 1, day) for day in (5, 1, 9, 2)]),
    "days, apart by hours": times("2020-01-02", "2020-01-03", "2020-01-01T06", "2020-01-05T06"),
    "one odd time": times("2020-01-01", "2020-01-02T00:00:01", "2020-01-03", "NaT"),
    "close times": times("1990", "2020", "2020-01-01T00:00:00.000000001", "2021"),
    "large integers": pd.Series([2**60 + 5, 2**60, 2**60 + 9, 2**60 + 1]),
    "hashes": pd.Series([-(2**62), 2**62 + 1, 2**62, 2**62 + 2**40]),
    "nullable": pd.Series([None, None, 4, 2], dtype="Int64"),
    "booleans": pd.Series([True, True, False, True]),
    "category": pd.Series(pd.Categorical([3, 1, None, 3], [9, 3, 1])),
    "ordered": pd.Series(pd.Categorical([None, "low", "high", None], ["low", "mid", "high"], True)),
}


def schema_from(frames, setting="from_dtype"):
    def pooled(request, _):
        each = [sketches.sketch_table(open_table(f), None, request) for f in frames]
        return functools.reduce(lambda a, b: sketches.pool_sketches([a, b]), each)

    return sketches.learn_schema(sketches.Request(setting, None, "the model"), pooled, None)


@pytest.mark.parametrize("setting", ["from_dtype", None, list(COLUMNS)])
@pytest.mark.parametrize("bounds", [[0, 4], [0, 1, 4], [0, 2, 4], [0, 3, 4], [0, 1, 2, 3, 4]])
def test_the_schema_is_that_of_one_machine(setting, bounds):
    frame = pd.DataFrame(COLUMNS)
    parts = [frame.iloc[start:stop] for start, stop in itertools.pairwise(bounds)]
    expected, _ = learn_features(open_table(frame), setting)
    np.testing.assert_equal(schema_from(parts, setting).to_record(), expected.to_record())


def test_partitions_that_disagree_are_refused():
    def ordered(*levels):
        return pd.DataFrame({"size": pd.Categorical(levels, levels, True)})

    assert schema_from([ordered(1, 3), ordered(2)]).columns[0].categories == (1, 2, 3)
    with pytest.raises(ValueError, match="'size' is ordered, but its partitions"):
        schema_from([ordered("s", "l"), ordered("l", "s")])
    with pytest.raises(ValueError, match="same columns"):
        schema_from([ordered(1), pd.DataFrame({"other": [1]})])


@pytest.mark.parametrize("longest", [[1], [7, 7], [1, 16, 4], [3] * 40])
@pytest.mark.parametrize("n_trees", [1, 5, 100])
def test_rounds_cover_the_trees_in_order_within_each_limit(n_trees, longest):
    dealt = []
    while len(dealt) < n_trees:
        ranges = next_ranges(range(len(dealt), n_trees), longest)
        assert any(ranges)
        assert all(len(own) <= most for own, most in zip(ranges, longest, strict=True))
        dealt += [tree for own in ranges for tree in own]
    assert dealt == list(range(n_trees))
