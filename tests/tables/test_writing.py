"""Filled cells come back in the table's own library and types, and no other cell changes.

Each column here has two values, and a key column tells them apart, so every filled cell is known.
"""

import copy
import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from gpuforest import ForestImputer

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("ignore:Column .* cannot be read")

KEY = [0, 1] * 8
OSLO = ZoneInfo("Europe/Oslo")
DAYS = dt.date(1969, 3, 1), dt.date(2024, 7, 9)
TIMES = dt.datetime(2020, 1, 1, 6, 30), dt.datetime(2021, 7, 1, 0, 0, 5)
ZONED = tuple(time.replace(tzinfo=OSLO) for time in TIMES)
LENGTHS = dt.timedelta(hours=-3), dt.timedelta(days=2)
CLOCKS = dt.time(6, 30), dt.time(23, 59, 1)
DECIMALS = Decimal("1.10"), Decimal("-20.25")
LARGE = 2**62 + 1, 2**62 + 3


def imputer():
    return ForestImputer(3, min_samples_split=2, random_state=0)


def cells_of(pair, blank=None):
    """The whole column, and the same with its first and fourth cells missing."""
    whole = list(pair) * 8
    return whole, [blank if at in (0, 3) else cell for at, cell in enumerate(whole)]


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        ((0.1, 7.3), "float32"),
        ((0.5, 7.25), "float16"),
        ((0.5, 7.25), "Float64"),
        ((0.5, 7.25), "Sparse[float64]"),
        ((-128, 127), "Int8"),
        (LARGE, "Int64"),
        ((1, 2**64 - 1), "UInt64"),
        (LARGE, "int64[pyarrow]"),
        ((True, False), "boolean"),
        (("a", "b"), "string"),
        (("a", "b"), "string[pyarrow]"),
        (("a", "b"), object),
        ((3, 1), "category"),
        (("b", "a"), pd.CategoricalDtype(["z", "b", "a"], ordered=True)),
        ((pd.Interval(0, 1), pd.Interval(1, 5)), "category"),
        (TIMES, "datetime64[s]"),
        (ZONED, "datetime64[ns, Europe/Oslo]"),
        (LENGTHS, "timedelta64[ms]"),
        ((pd.Period("2020-01"), pd.Period("2021-06")), "period[M]"),
    ],
    ids=str,
)
def test_pandas(pair, dtype):
    truth, X = (
        pd.DataFrame({7: KEY, "own": pd.Series(cells, dtype=dtype)}).set_axis(list("ab" * 8))
        for cells in cells_of(pair)
    )
    before = X.copy()
    pd.testing.assert_frame_equal(imputer().fit_transform(X), truth, check_exact=True)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        ((0.1, 7.3), pl.Float32),
        ((1, 2**64 - 1), pl.UInt64),
        ((True, False), pl.Boolean),
        (("a", "b"), pl.String),
        (("a", "b"), pl.Categorical),
        (("a", "b"), pl.Enum(["z", "b", "a"])),
        (DAYS, pl.Date),
        (ZONED, pl.Datetime("ms", "Europe/Oslo")),
        (LENGTHS, pl.Duration("ns")),
        (CLOCKS, pl.Time),
        (DECIMALS, pl.Decimal(6, 2)),
    ],
    ids=str,
)
def test_polars(pair, dtype):
    truth, X = (
        pl.DataFrame({"key": KEY, "^own$": pl.Series(cells, dtype=dtype)})
        for cells in cells_of(pair)
    )
    filled = imputer().fit_transform(X)
    assert (filled.schema, filled.rows()) == (truth.schema, truth.rows())
    assert X.to_series(1).null_count() == 2


@pytest.mark.parametrize(
    ("pair", "kind"),
    [
        ((0.1, 7.3), pa.float32()),
        ((1, 2**64 - 1), pa.uint64()),
        ((True, False), pa.bool_()),
        (("a", "b"), pa.large_string()),
        (("a", "b"), pa.string_view()),
        ((b"\xff", b"b"), pa.binary()),
        (("b", "a"), pa.dictionary(pa.int8(), pa.string(), ordered=True)),
        (DAYS, pa.date32()),
        (ZONED, pa.timestamp("s", "Europe/Oslo")),
        (LENGTHS, pa.duration("ms")),
        (CLOCKS, pa.time32("s")),
        (DECIMALS, pa.decimal128(6, 2)),
    ],
    ids=str,
)
def test_arrow(pair, kind):
    truth, X = (
        pa.table({"key": KEY, "own": pa.array(cells, kind)}, metadata={"note": "kept"})
        for cells in cells_of(pair)
    )
    for own in (pa.concat_tables([X[:5], X[5:]]), X.to_batches()[0]):
        filled = imputer().fit_transform(own)
        assert type(filled) is type(own)
        assert filled.schema.equals(truth.schema, check_metadata=True)
        assert filled.to_pylist() == truth.to_pylist()


@pytest.mark.parametrize(
    "pair",
    [
        *(DAYS, TIMES, ZONED, LENGTHS, CLOCKS, DECIMALS, LARGE, (3, 8), (True, False), (0.5, 2.0)),
        (np.float32(0.1), np.float32(3)),
        (np.datetime64("2020-01-01"), np.datetime64("2020-03-01")),
        (pd.Timestamp("2020-01-01", tz=OSLO), pd.Timestamp("2020-07-01", tz=OSLO)),
    ],
    ids=str,
)
def test_objects_have_the_type_of_the_training_cells(pair):
    truth, cells = cells_of(pair)
    X = np.array([KEY, cells], object).T
    assert list(map(repr, imputer().fit_transform(X)[:, 1])) == list(map(repr, truth))
    assert X[0, 1] is None


@pytest.mark.parametrize(
    "pair",
    [
        ("1.5", "20.25"),
        ("3", "-8"),
        ("TRUE", "FALSE"),
        ("2020-01-31", "2024-02-29"),
        ("2020-01", "2024-02"),
        ("2020-01-31 06:30:00", "2024-02-29 00:00:01"),
        ("2020-01-31T06:30:00+01:00", "2024-02-29T00:00:01+01:00"),
        ("06:30", "23:59"),
    ],
    ids=str,
)
def test_strays_among_text_are_replaced_by_text_in_the_same_style(pair):
    truth, X = (
        np.array([np.array(KEY, float).astype(str), cells]).T for cells in cells_of(pair, "?")
    )
    model = imputer().set_params(categorical_features=None)
    assert model.fit_transform(X).tolist() == truth.tolist()


def test_every_other_kind_of_table():
    truth, cells = cells_of((3, 8))
    columns = {"key": KEY, "own": cells}
    model = imputer().fit(columns)
    before = copy.deepcopy(columns)
    assert model.transform(columns) == {"key": KEY, "own": truth}
    assert columns == before
    assert model.transform({"key": {"r": 1}, "own": {}}) == {"key": {"r": 1}, "own": {"r": 8}}
    rows = [{"key": 0}, {"own": 8, "key": 1}]
    assert model.transform(rows) == [{"key": 0, "own": 3}, {"key": 1, "own": 8}]
    structured = model.transform(np.array([(1, np.nan)], [("key", "i1"), ("own", "f4")]))
    assert (structured.tolist(), structured["own"].dtype) == ([(1, 8.0)], np.float32)
    masked = np.ma.masked_equal(np.array([KEY, [cell or -1 for cell in cells]], np.int8).T, -1)
    filled = imputer().fit_transform(masked)
    assert (filled[:, 1].tolist(), filled.dtype, masked.mask.sum()) == (truth, np.int8, 2)


def test_known_cells_stay_whatever_training_saw():
    X = pd.DataFrame({"key": KEY, "word": ["a", "b"] * 8, "x": np.float32([0.5, 2] * 8)})
    new = pd.DataFrame(
        {
            "key": pd.array([0, 1, 2**63 - 1, None], "Int64"),
            "word": [None, "new", "N/A", " B"],
            "x": [0.1, np.nan, -np.inf, 2 + 1e-12],
        }
    )
    expected = new.fillna({"key": 1, "word": "a", "x": 2.0})
    pd.testing.assert_frame_equal(imputer().fit(X).transform(new), expected, check_exact=True)


def test_a_type_widens_only_if_it_cannot_hold_the_cells():
    model = imputer().fit({"key": KEY, "word": ["a", "b"] * 8})
    key = {"key": [0, 1]}
    filled = model.transform(pd.DataFrame(key | {"word": pd.Categorical([None, "b"])}))["word"]
    assert (filled.tolist(), filled.cat.categories.tolist()) == (["a", "b"], ["b", "a"])
    for word in (pl.Series([None, "b"], dtype=pl.Enum(["b"])), [None, None], [np.nan] * 2):
        assert model.transform(pl.DataFrame(key | {"word": word}))["word"].to_list() == ["a", "b"]
    for word in (pa.array([None, "b"]).dictionary_encode(), [None, None], [np.nan] * 2):
        assert model.transform(pa.table(key | {"word": word}))["word"].to_pylist() == ["a", "b"]


def test_another_type_than_in_training_rounds_the_cells():
    model = imputer().fit({"key": KEY, "x": [0.75, 300.0] * 8, "time": list(TIMES) * 8})
    new = {"x": pl.Series([None] * 2, dtype=pl.UInt8), "time": pl.Series([None] * 2, dtype=pl.Date)}
    filled = model.transform(pl.DataFrame({"key": [0, 1]} | new))
    assert filled.rows() == [(0, 1, dt.date(2020, 1, 1)), (1, 255, dt.date(2021, 7, 1))]
