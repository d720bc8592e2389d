"""Numbers, dates and categories that are held as text."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy import inf, nan

from tests.tables.reading import LIBRARIES, assert_same, encode, frame, learn

ARRAYS = {"rows": None, "objects": object, "unicode": "U", "bytes": "S", "strings": "T"}
every_container = pytest.mark.parametrize("container", [*LIBRARIES, *ARRAYS])
PRICES = np.random.default_rng(0).uniform(0, 100, 60).round(3).tolist()


def table(container, cells):
    if container == "rows":
        return [[cell] for cell in cells]
    if container in ARRAYS:
        return np.array(cells, ARRAYS[container])[:, None]
    return frame(container, {"c": list(cells)})


def state(schema):
    return schema.to_record()["special"]


@every_container
def test_numbers_as_text_are_the_numbers(container):
    cells = ["1.5", " -2 ", "1e3", "+.25", "inf", "0.1"]
    schema, matrix = learn(table(container, cells))
    assert state(schema) == []
    assert_same(matrix, [1.5, -2, 1000, 0.25, inf, 0.1])
    assert_same(encode(schema, table(container, cells)), matrix)


@every_container
def test_iso_text_gives_the_schema_of_real_dates(container):
    days = [dt.date(2024, 3, 1), dt.date(2024, 2, 27), dt.date(2025, 1, 1)]
    schema, matrix = learn(table(container, list(map(str, days))))
    assert state(schema) == state(learn({"c": days})[0])
    assert_same(matrix, [3, 0, 309])
    assert_same(encode(schema, table(container, ["2024-02-28T12:00"])), [1.5])


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("2024-03", "2024-03-01"),
        ("2024-W09-5", "2024-03-01"),
        ("20240301T0630", "2024-03-01T06:30"),
        ("2024-03-01 06:30:01", "2024-03-01T06:30:01"),
        ("2024-03-01T06:30Z", "2024-03-01T06:30"),
        ("2024-03-01T06:30:00-02:00", "2024-03-01T08:30"),
        ("2024-03-01T06:30:00.12345678", "2024-03-01T06:30:00.123456780"),
    ],
)
def test_each_iso_form_is_its_instant(text, instant):
    schema, _ = learn({"c": np.array(["2024-03-01", "2024-03-01T00:00:00.000000001"], "M8[ns]")})
    assert_same(encode(schema, {"c": text}), encode(schema, {"c": np.datetime64(instant)}))


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        (["True", "false", None], [True, False, None]),
        (["06:00", "06:00:09"], [dt.time(6), dt.time(6, 0, 9)]),
        ([str(2**62), str(2**62 + 1)], [2**62, 2**62 + 1]),
    ],
)
def test_text_and_typed_cells_take_each_others_place(text, typed):
    (schema, matrix), (other, expected) = learn({"c": text}), learn({"c": typed})
    assert state(schema) == state(other)
    assert_same(matrix, expected)
    assert_same(encode(schema, {"c": typed}), expected)
    assert_same(encode(other, {"c": text}), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["1,5", "2,5"],
        ["1,234", "2,000"],
        ["03/04/2024", "04/03/2024"],
        ["1_12", "11_2"],
        ["20240101-1234", "20240101-1235"],
        ["2024-13-01", "2024-02-30"],
        ["1", "2", "3", "4+"],
        ["NA", "EU"],
        ["-", "none"],
    ],
)
def test_nothing_is_guessed(cells):
    schema, _ = learn({"c": cells * 3})
    assert schema.columns[0].categories == tuple(sorted(cells))


@every_container
def test_stray_cells_are_missing_with_one_warning(container):
    cells = ["kg", "?", "?", "", "#N/A", *map(str, PRICES)]
    shown = r"Column ('c'|0) holds numbers.*missing: b?'\?', b?'', b?'#N/A', b?'kg'"
    with pytest.warns(UserWarning, match=shown) as caught:
        schema, matrix = learn(table(container, cells))
    assert [each.filename.endswith("reading.py") for each in caught] == [True]
    assert_same(matrix, [nan] * 5 + PRICES)
    assert_same(encode(schema, table(container, cells)), matrix)  # With no further warning.
    assert_same(encode(schema, table(container, ["kg"])), [nan])


@pytest.mark.parametrize("stray", ["?", "not asked"])
@pytest.mark.parametrize("cells", [PRICES, [f"2020-01-{day:02}" for day in range(1, 30)]])
def test_one_word_for_missing_may_fill_most_rows(cells, stray):
    with pytest.warns(UserWarning, match="cannot be read"):
        _, matrix = learn({"c": cells + [stray] * 200})
    assert_same(matrix, learn({"c": cells + [None] * 200})[1])


@every_container
def test_new_strays_at_prediction_are_named_and_a_column_of_them_is_refused(container):
    schema, _ = learn(table(container, list(map(str, PRICES))))
    with pytest.warns(UserWarning, match="missing: b?'oops'"):
        assert_same(encode(schema, table(container, ["oops", *map(str, PRICES)])), [nan, *PRICES])
    with pytest.warns(UserWarning, match="missing: b?'n/a'"):
        assert_same(encode(schema, table(container, ["n/a"])), [nan])
    with pytest.raises(ValueError, match=r"held number values in training. It has b?'\$5'"):
        encode(schema, table(container, ["$5", "7"]))


def test_a_column_of_blanks_is_empty():
    schema, _ = learn({"c": ["", "?", None]})
    assert_same(encode(schema, {"c": [4.5, 6]}), [nan, nan])


def test_a_declared_category_stays_one():
    pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    cells = ["?", *map(str, PRICES)]
    for X, setting in (
        (pd.DataFrame({"c": pd.Categorical(cells)}), "from_dtype"),
        (pl.DataFrame({"c": pl.Series(cells, dtype=pl.Categorical)}), "from_dtype"),
        (pa.table({"c": pa.array(cells).dictionary_encode()}), "from_dtype"),
        ({"c": cells}, ["c"]),
    ):
        assert learn(X, setting)[0].columns[0].categories == tuple(sorted(cells))


def test_numbers_that_categorical_features_leaves_out_are_in_numeric_order():
    assert_same(learn({"c": ["10", "9", "09"] * 9}, None)[1], [10, 9, 9] * 9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", ["numbers", "classes"])
@pytest.mark.parametrize("n_values", [12, 32, 80, 400])
def test_the_target_tells_amounts_from_codes(n_values, task, seed):
    rng = np.random.default_rng(seed)
    whole, scale = rng.integers(0, n_values, 4000), np.linspace(-2, 2, n_values)
    effects = {"rising": scale, "curved": scale**2, "codes": rng.normal(size=n_values)}
    for name, effect in effects.items():
        y = effect[whole] + rng.normal(size=4000)
        y = y if task == "numbers" else np.digitize(y, [-1, 0, 1])
        schema, _ = learn({"c": whole.astype(str)}, target=y)
        assert schema.categorical == ((0,) if name == "codes" else ()), name


@pytest.mark.filterwarnings("ignore:Column 'c' holds numbers")
@pytest.mark.parametrize("has_target", [False, True])
@pytest.mark.parametrize(
    ("cells", "are_codes"),
    [
        ([str(n) for n in range(20)] * 20, True),
        ([str(n) for n in range(20)] * 20 + ["?"], False),
        ([str(n) for n in range(20)] * 2, False),
        ([str(n) for n in range(50)] * 20, False),
        ([f"{n:05}" for n in range(50)] * 20, True),
        (["1", "01"], True),
    ],
)
def test_whole_numbers_of_which_the_target_says_nothing(cells, are_codes, has_target):
    noise = np.random.default_rng(0).normal(size=len(cells)) if has_target else None
    assert learn({"c": cells}, target=noise)[0].categorical == ((0,) if are_codes else ())


def test_a_marker_among_codes_is_missing():
    with pytest.warns(UserWarning, match="holds codes.*'nan'"):
        schema, matrix = learn({"c": ["07", "nan", "03"]})
    assert_same(matrix, [1, nan, 0])
    assert_same(encode(schema, {"c": [7.0, nan, 3.0]}), matrix)


@every_container
def test_text_that_is_nearly_all_different_or_all_new_is_named(container):
    with pytest.warns(UserWarning, match=r"Column ('c'|0) holds text that is nearly all different"):
        schema, _ = learn(table(container, [f"${price}" for price in PRICES]))
    new = [f"${price}" for price in range(25)]
    with pytest.warns(UserWarning, match=r"Column ('c'|0) holds values that are nearly all new"):
        encode(schema, table(container, new))
    encode(schema, table(container, new[:5]))  # Neither of these gets a warning.
    encode(schema, table(container, new + [f"${price}" for price in PRICES[:5]]))


SPELLINGS = [1, 1.0, np.float32(1), "1", "1.0", " 1", b"1", Decimal("1.00")]


@pytest.mark.parametrize("category", SPELLINGS)
def test_a_value_matches_its_category_across_types(category):
    schema, matrix = learn({"c": [category, 7]}, ["c"])
    for value in SPELLINGS:
        assert_same(encode(schema, {"c": value}), matrix[0])
        assert_same(encode(schema, {"c": [value] * 40}), [matrix[0, 0]] * 40)


@pytest.mark.parametrize(
    "spellings",
    [
        [0.1, np.float32(0.1), "0.1", "0.10", Decimal("0.1")],
        ["2024-03-01", dt.date(2024, 3, 1), "2024-03-01T00:00:00"],
        [True, "True", "TRUE"],
        ["02134", 2134],
        ["Straße", " STRASSE\t", "straße".encode()],
    ],
)
def test_other_spellings_of_one_category(spellings):
    for category in spellings:
        schema, _ = learn({"c": [category]}, ["c"])
        assert_same(encode(schema, {"c": spellings}), [0] * len(spellings))
        assert [encode(schema, {"c": value}).item() for value in spellings] == [0] * len(spellings)


def test_a_spelling_that_fits_several_categories_names_none():
    schema, _ = learn({"c": ["001", "01", "02", "2", "Ab", "aB"]}, ["c"])
    assert_same(encode(schema, {"c": ["ab", " aB", 1, 2, "01"]}), [6, 5, 6, 3, 1])


def test_one_code_as_number_and_as_text_is_one_category_in_training():
    schema, matrix = learn({"c": [1, "1", "1.0", 2.0, "2", "X", 3, "1.10", "1.1"]})
    assert schema.columns[0].categories == (3, "1", "1.1", "1.10", "2", "X")
    assert_same(matrix, [1, 1, 1, 4, 4, 5, 0, 3, 2])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_a_few_rows_do_not_pay_for_every_category(library, ordered):
    pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    order = [f"u{at:05}" for at in range(20_000)]
    whole = pd.DataFrame({"c": pd.Categorical([*order, None], order, ordered), "x": 1.0})
    if library == "polars":
        dtype = pl.Enum(order) if ordered else pl.Categorical
        whole = pl.DataFrame({"c": pl.Series([*order, None], dtype=dtype), "x": 1.0})
    whole = pa.table(whole) if library == "arrow" else whole
    schema, _ = learn(whole)
    for rows, expected in ((whole[7:8], [7]), (whole[19_998:], [19_998, 19_999, nan])):
        assert_same(encode(schema, rows)[:, 0], expected)
        tracemalloc.start()
        encode(schema, rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * len(order)  # A list of them would take 8 bytes for each.
