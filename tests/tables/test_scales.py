import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pytest

from tests.tables.reading import assert_same, encode, frame, learn

YEAR = 365 * 86_400 * 10**9
RISING = {
    "near the top of int64": np.array([2**63 - 3, 2**63 - 2, 2**63 - 1]),
    "all of int64": np.array([-(2**63), -(2**63) + 1, 0, 1, 2**63 - 2, 2**63 - 1]),
    "all of uint64": np.array([0, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1], np.uint64),
    "wide but apart": np.array([-(2**62), 0, 1, 2**62]),
    "beyond 64 bits": np.array([-(10**30), 10**30, 10**30 + 1], object),
    "nanoseconds over years": np.array([0, 50 * YEAR, 50 * YEAR + 1], "M8[ns]"),
    "microseconds over millennia": np.array([-(2**55), 2**57, 2**57 + 1], "M8[us]"),
    "long durations": np.array([-99 * YEAR, 99 * YEAR, 99 * YEAR + 1], "m8[ns]"),
    "months": np.array(["1200-01", "1200-02", "9000-01"], "M8[M]"),
    "long decimals": np.array([Decimal("0.1"), Decimal("0.1" + "0" * 25 + "1"), Decimal(2)]),
    "long doubles": 1 + np.arange(3) * np.finfo(np.longdouble).eps,
}


@pytest.mark.parametrize("name", RISING)
def test_distinct_values_stay_distinct_and_in_order(name):
    values = RISING[name]
    schema, matrix = learn({"x": values})
    assert (np.diff(matrix[:, 0]) > 0).all()
    assert_same(learn(values[:, None])[1], matrix)
    assert_same(learn({"x": list(values)})[1], matrix)
    schema = pickle.loads(pickle.dumps(schema))
    assert_same(encode(schema, {"x": values}), matrix)
    assert_same(encode(schema, [{"x": value} for value in values]), matrix)


@pytest.mark.parametrize("name", list(RISING)[:4])
def test_wide_integers_on_a_device(backend, name):
    X = RISING[name][:, None]
    schema, matrix = learn(backend.array(X))
    assert_same(matrix, learn(X)[1])
    assert_same(encode(schema, backend.array(X)), matrix)


@pytest.mark.parametrize("library", ["pandas_nullable", "pandas_arrow", "polars", "arrow", "dict"])
def test_a_missing_cell_costs_wide_integers_no_precision(library):
    assert_same(learn(frame(library, {"x": [2**60 + 1, None, 2**60]}))[1], [1, np.nan, 0])


def test_a_new_value_takes_the_nearest_anchor():
    schema, _ = learn({"x": np.array([0, 2**62, 2**62 + 10])})
    new = [-(2**63), 5, 2**62 - 9, 2**62 + 5, 2**62 + 6, 2**63 - 1]
    for cells in (new, np.array(new)):
        assert_same(encode(schema, {"x": cells}), [0, 0, 1, 1, 2, 2])
    assert_same(encode(schema, {"x": [1.5, 1e30, np.inf]}), [0, 2, np.inf])


@pytest.mark.parametrize("fitted", ["D", "s", "ns"])
@pytest.mark.parametrize("unit", ["h", "ms", "ns"])
def test_times_match_whatever_their_unit(fitted, unit):
    schema, _ = learn({"x": np.array(["2001-05-03", "2001-05-09"], f"M8[{fitted}]")})
    new = np.array(["2001-05-01T18", "NaT", "2001-05-04T06"], f"M8[{unit}]")
    assert_same(encode(schema, {"x": new}), [-1.25, np.nan, 1.25])
    assert_same(encode(schema, {"x": list(new)}), [-1.25, np.nan, 1.25])


def test_a_coarse_time_beyond_the_range_of_nanoseconds_does_not_wrap():
    schema, _ = learn({"x": np.array([1, 2], "M8[ns]")})
    early, late = encode(schema, {"x": np.array(["1000", "9000"], "M8[s]")})[:, 0]
    assert early < -900 * YEAR
    assert late > 7000 * YEAR


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "records"])
def test_times_with_zones_are_instants(library):
    zone = pytest.importorskip("zoneinfo").ZoneInfo("Asia/Tokyo")
    schema, _ = learn({"x": np.array(["2020-01-01T00:00:00", "2020-01-01T00:00:01"], "M8[s]")})
    new = frame(library, {"x": [dt.datetime(2020, 1, 1, 9, 0, 7, tzinfo=zone)]})
    assert_same(encode(schema, new), [7])


@pytest.mark.parametrize("name", [name for name in RISING if name != "months"])
def test_one_row_of_a_frame_loses_no_precision(name):
    for spare in ({}, {"spare": 0.5}):
        table = frame("pandas", {"x": RISING[name]} | spare)
        schema, matrix = learn(table)
        assert_same(encode(schema, table[-1:]), matrix[-1])
