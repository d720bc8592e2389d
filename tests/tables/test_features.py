import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pytest
from numpy import inf, nan

from tests.tables.reading import LIBRARIES, assert_same, encode, frame, learn

HARBOUR = {
    "berth": [4, None, -2],
    "draught": [0.1, inf, None],
    "laden": [True, False, None],
    "flag": ["Malta", None, "Åland"],
    "fee": [Decimal("10.10"), None, Decimal("0.30")],
    "day": [dt.date(1969, 12, 30), dt.date(1970, 1, 2), None],
    "docked": [None, *(dt.datetime(2024, 3, 1, 0, m, tzinfo=dt.UTC) for m in (2, 1))],
    "stay": [dt.timedelta(milliseconds=5), None, dt.timedelta(milliseconds=-2)],
    "tide": [dt.time(6), dt.time(6, 0, 9), None],
    "seal": [b"b", b"a", None],
    "note": [None, None, None],
}
HARBOUR_MATRIX = [
    [4, 0.1, 1, 0, 10.1, 0, nan, 7, 0, 1, nan],
    [nan, inf, 0, nan, nan, 3, 60, nan, 9, 0, nan],
    [-2, nan, nan, 1, 0.3, nan, 0, 0, nan, nan, nan],
]
every_library = pytest.mark.parametrize("library", LIBRARIES)


@every_library
def test_every_library_gives_the_same_matrix(library):
    schema, matrix = learn(frame(library, HARBOUR))
    assert_same(matrix, HARBOUR_MATRIX)
    assert schema.categorical == (3, 9)
    np.testing.assert_equal(schema.to_record(), learn(HARBOUR)[0].to_record())


@every_library
def test_a_row_alone_and_out_of_order_is_read_as_in_the_table(library):
    schema, _ = learn(HARBOUR)
    for row in range(3):
        columns = {"spare": ["x"]} | {name: [HARBOUR[name][row]] for name in reversed(HARBOUR)}
        assert_same(encode(schema, frame(library, columns)), HARBOUR_MATRIX[row])


def test_dicts_are_read_alike_one_by_one_and_in_bulk():
    schema, _ = learn(HARBOUR)
    records = frame("records", HARBOUR)
    assert_same(encode(schema, records[1]), HARBOUR_MATRIX[1])
    assert_same(encode(schema, records * 20), HARBOUR_MATRIX * 20)
    del records[1]["berth"]
    assert_same(encode(schema, records), HARBOUR_MATRIX)
    with pytest.raises(ValueError, match=r"lacks columns.*'berth'"):
        encode(schema, records[1])


def test_every_spelling_of_missing_is_missing_in_every_kind_of_column():
    pd = pytest.importorskip("pandas")
    schema, _ = learn(HARBOUR)
    for cell in (None, nan, np.float32(nan), pd.NA, pd.NaT, np.datetime64("NaT", "s")):
        assert np.isnan(encode(schema, dict.fromkeys(HARBOUR, cell))).all()
        assert np.isnan(encode(schema, pd.DataFrame(dict.fromkeys(HARBOUR, (cell,))))).all()


@every_library
@pytest.mark.parametrize(
    ("name", "cell"), [("berth", "four"), ("flag", 4), ("day", 4.5), ("stay", dt.date(2020, 1, 1))]
)
def test_a_column_of_another_kind_is_named(library, name, cell):
    schema, _ = learn(HARBOUR)
    with pytest.raises(ValueError, match=f"Column '{name}' holds .* but held"):
        encode(schema, frame(library, HARBOUR | {name: [cell] * 3}))


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "dict"])
def test_a_column_of_lists_is_named(library):
    with pytest.raises(ValueError, match=r"Column 'crew' holds [Ll]ist"):
        learn(frame(library, {"berth": [1, 2], "crew": [[1], [2, 3]]}))


def test_other_tables_that_cannot_be_used():
    with pytest.raises(ValueError, match="Column 'wave' holds complex128"):
        learn({"wave": np.array([1j, 2])})
    with pytest.raises(ValueError, match="Column 'b' has 1 rows"):
        learn({"a": [1, 2], "b": [1]})
    with pytest.raises(ValueError, match=r"repeats \['a'\]"):
        learn(pytest.importorskip("pandas").DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(TypeError, match="lazy"):
        learn(frame("polars", {"a": [1]}).lazy())


def test_categories_ignore_a_frames_own_codes_and_its_unused_categories():
    pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    cells = ["rye", "barley", None, "oat"]
    chunks = [pa.array(part).dictionary_encode() for part in (cells[:2], cells[2:])]
    for table in (
        pd.DataFrame({"crop": pd.Categorical(cells, ["spelt", "rye", "oat", "barley"])}),
        pl.DataFrame({"crop": pl.Series(cells, dtype=pl.Categorical)}),
        pa.table({"crop": pa.chunked_array(chunks)}),
        pa.record_batch({"crop": pa.array(cells, pa.string_view())}),
    ):
        schema, matrix = learn(table)
        assert schema.columns[0].categories == ("barley", "oat", "rye")
        assert_same(matrix, [2, 0, nan, 1])
        assert_same(encode(schema, {"crop": ["spelt", "oat"]}), [3, 1])


def test_ordered_categories_keep_their_order_even_if_unused():
    pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    order, cells = ["calm", "breeze", "gale"], ["gale", None, "calm"]
    ordered = pd.DataFrame({"wind": pd.Categorical(cells, order, ordered=True)})
    enum = pl.DataFrame({"wind": pl.Series(cells, dtype=pl.Enum(order))})
    for table in (ordered, enum, pa.table(ordered)):
        schema, matrix = learn(table)
        assert schema.categorical == ()
        assert_same(matrix, [2, nan, 0])
        assert_same(encode(schema, {"wind": ["breeze", "storm"]}), [1, 1.25])


def test_pandas_intervals_periods_and_sparse_columns():
    pd = pytest.importorskip("pandas")
    columns = {
        "band": pd.cut([15, 3], [2, 10, 20]),
        "month": pd.period_range("2023-01", periods=2, freq="M"),
        "rare": pd.arrays.SparseArray([0, 5]),
    }
    assert_same(learn(pd.DataFrame(columns))[1], [[1, 0, 0], [0, 31, 5]])


@pytest.mark.parametrize("setting", [["zone"], [1], np.array([False, True])])
def test_categorical_features_by_name_index_or_mask(setting):
    schema, matrix = learn({"town": ["b", "a", "b"], "zone": [70, 20, None]}, setting)
    assert schema.categorical == (1,)
    assert_same(matrix, [[1, 1], [0, 0], [1, nan]])
    assert_same(encode(schema, {"town": ["a", "a"], "zone": np.int8([70, 30])}), [0, 1, 0, 2])


@pytest.mark.parametrize("setting", [["c"], [2], [-1], [True], [0.5]])
def test_categorical_features_must_be_columns(setting):
    with pytest.raises(ValueError, match="categorical_features"):
        learn({"a": [1], "b": [2]}, setting)


def test_categories_in_an_array(backend):
    schema, matrix = learn(backend.array(np.array([[9.0, 9], [nan, 2], [0.0, 3]])), [0])
    assert_same(matrix, [[1, 9], [nan, 2], [0, 3]])
    assert_same(encode(schema, backend.array(np.array([[9, 1], [4, 1]]))), [[1, 1], [2, 1]])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_a_matrix_with_categories_is_read_as_its_columns_are_and_never_written(dtype, order):
    X = np.array(np.random.default_rng(0).integers(5, 200, (30, 4)), dtype, order=order)
    X.flags.writeable = False
    schema, matrix = learn(X[:20], [1, 3])
    by_column, expected = learn(dict(enumerate(X[:20].T)), [1, 3])
    assert_same(matrix, expected)
    assert_same(encode(schema, X), encode(by_column, dict(enumerate(X.T))))
    assert (encode(schema, X)[:, 1] < 21).all()


def test_a_matrix_keeps_the_digits_of_a_wide_integer_column_beside_narrow_ones():
    X = np.array([[2**60, 1], [2**60 + 2**24 + 1, 2]])
    schema, matrix = learn(X)
    assert_same(matrix, [[0, 1], [2**24 + 1, 2]])
    assert_same(encode(schema, X), matrix)


def test_tiny_float32_values_stay_apart(backend):
    X = np.float32([[2e-42, 1], [0, 1], [-1e-42, 1]])
    assert_same(learn(backend.array(X), [0])[1][:, 0], [2, 1, 0])
    for setting in (None, [1]):
        schema, _ = learn(backend.array(X), setting)
        assert_same(encode(schema, backend.array(X.astype("f8")))[:, 0], X[:, 0])


def test_numpy_arrays_of_every_kind():
    for dtype in ("?", "u1", ">i2", ">u8", "f2", ">f4", ">f8", "g", "O", "U1", "S1", "T", ">m8[D]"):
        assert_same(learn(np.array([[1], [0]]).astype(dtype))[1], [1, 0])
    assert_same(learn(np.ma.masked_equal([[1, 7], [2, 3]], 7))[1], [[1, nan], [2, 3]])
    assert_same(learn([["b", 10], ["a", 9.5]])[1], [[1, 10], [0, 9.5]])
    assert learn(np.array([(1, "x")], "i4,U1"))[0].names == ("f0", "f1")


def test_a_float_matrix_is_not_copied_and_float32_is_used_only_where_exact():
    X = np.ones((3, 2), np.float32)
    assert np.shares_memory(learn(X)[1], X)
    assert learn({"a": [2**24 + 1], "b": ["x"]})[1][0, 0].item() == 2**24 + 1
    assert learn(np.int32([[2**24 + 1]]))[1].item() == 2**24 + 1


def test_rows_that_do_not_count_leave_no_trace_in_the_schema():
    columns = {"kind": ["b", "c", "a"], "id": [5, 6, 2**62], "size": [1, 2, "unknown"]}
    schema, _ = learn(columns, rows=np.array([0, 1]))
    alone, _ = learn({name: cells[:2] for name, cells in columns.items()})
    np.testing.assert_equal(schema.to_record(), alone.to_record())


def test_the_schema_survives_a_pickle():
    schema, matrix = learn(HARBOUR, list(HARBOUR))
    assert_same(encode(pickle.loads(pickle.dumps(schema)), HARBOUR), matrix)


def test_a_column_that_was_blank_in_training_may_hold_anything():
    schema, _ = learn(frame("pandas", {"depth": [1.5, 2.5], "note": [nan, nan]}))
    assert_same(encode(schema, {"depth": 3, "note": "silted"}), [3, nan])
