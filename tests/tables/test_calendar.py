"""The calendar features have the right values, for every container, unit and time zone."""

import datetime as dt
from dataclasses import replace
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest._arrays.backend import to_host
from gpuforest._model.schema import CalendarFeature, Column, Schema
from gpuforest._tables.calendar import encode_calendar
from gpuforest._tables.cells import Numbers
from gpuforest._tables.zones import zone_of
from tests.tables.dated import ZONE, calendar_names, fitted, pd, rides
from tests.tables.reading import LIBRARIES, assert_same, encode, frame, learn

EVERY_FEATURE = get_args(CalendarFeature)


def calendar(training, new=None):
    (column,) = learn(training)[0].columns
    schema = Schema(("t",), (replace(column, calendar=EVERY_FEATURE),))
    return encode(schema, training if new is None else new)[:, 1:]


def by_python(times):
    return [
        [np.nan] * 5
        if t is None
        else [t.minute, t.hour, t.weekday(), t.day, t.replace(year=2000).timetuple().tm_yday]
        for t in times
    ]


def some_times(zone, first=1950, n_years=140):
    seconds = np.random.default_rng(0).integers(0, n_years * 365 * 86_400, 400).tolist()
    start = dt.datetime(first, 1, 1, tzinfo=dt.UTC)
    times = [(start + dt.timedelta(seconds=each)).astimezone(zone or dt.UTC) for each in seconds]
    return [*(time.replace(tzinfo=zone) for time in times), None]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("zone", [None, ZoneInfo(ZONE), ZoneInfo("Australia/Lord_Howe")], ids=str)
def test_values_in_each_library(library, zone):
    times = some_times(zone)
    assert_same(calendar(frame(library, {"t": times})), by_python(times))


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_day_of_some_odd_years(library):
    starts = [dt.datetime(year, 1, 1) for year in (1900, 1969, 2000, 2024, 2100)]
    times = [start + dt.timedelta(day) for start in starts for day in range(367)]
    assert_same(calendar(frame(library, {"t": [t.date() for t in times]})), by_python(times))


def test_values_on_each_backend(backend):
    times = some_times(ZoneInfo(ZONE))
    ticks = np.array([round(time.timestamp()) * 1000 + 999 if time else 0 for time in times])
    cells = Numbers(backend.array(ticks), backend.array(ticks == 0), "time", 10**6)
    column = Column("time", calendar=EVERY_FEATURE, zone=zone_of(ZONE))
    assert_same(np.array(list(map(to_host, encode_calendar(column, cells)))).T, by_python(times))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns", "250ms"])
def test_the_last_tick_of_a_day_belongs_to_it(unit):
    midnights = np.array(["1969-12-31", "2024-03-01", "NaT"], f"M8[{unit}]")
    expected = [[59, 23, 1, 30, 365], [59, 23, 3, 29, 60], [np.nan] * 5]
    assert_same(calendar({"t": midnights - np.timedelta64(1, unit)}), expected)


def test_the_clocks_change_at_the_very_second():
    changes = np.array(["2024-03-10T08:00", "2024-11-03T07:00"], "M8[s]")
    new = {"t": np.sort(np.concatenate([changes, changes - np.timedelta64(1, "s")]))}
    training = {"t": some_times(ZoneInfo(ZONE))}
    assert calendar(training, new)[:, :2].tolist() == [[59, 1], [0, 3], [59, 1], [0, 1]]
    assert [calendar(training, {"t": time})[0, 1] for time in new["t"]] == [1, 3, 1, 1]


@pytest.mark.parametrize("zone", [ZONE, "Europe/Oslo", "Australia/Sydney", "Asia/Kolkata"])
def test_offsets_in_text_foretell_later_changes_of_the_clocks(zone):
    known, later = (some_times(ZoneInfo(zone), first, 2) for first in (2022, 2030))
    texts = {"t": [time and time.isoformat() for time in known]}
    assert_same(calendar(texts), by_python(known))
    in_utc = {"t": [time and time.astimezone(dt.UTC) for time in later]}
    assert_same(calendar(texts, in_utc), by_python(later))


def test_among_many_zones_the_commonest_counts():
    texts = ["2024-01-01T12:00-08:00", "2024-01-02T12:00+05:30", "2024-01-03T12:00+05:30"]
    assert calendar({"t": texts})[:, :3].tolist() == [[30, 1, 1], [0, 12, 1], [0, 12, 2]]


def test_zones_of_other_kinds():
    from dateutil import tz

    for zone in (tz.gettz("Europe/Oslo"), dt.timezone(-dt.timedelta(hours=3, minutes=30))):
        times = some_times(zone, 2000, 30)
        assert_same(calendar(pd.DataFrame({"t": times})), by_python(times))
    assert_same(calendar(frame("arrow", {"t": times})), by_python(times))


def test_one_forest_and_one_prediction_from_every_container():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    X, y = rides()
    model, time = fitted(X, y), X["time"]
    assert calendar_names(model) == ["hour of time", "weekday of time"]
    texts = X.assign(time=time.astype("string"))
    same_zone = [
        *(pl.from_pandas(X), pa.table(X), X.to_dict("records"), texts),
        X.assign(time=time.dt.as_unit("ns")),
    ]
    for table in same_zone:
        assert fitted(table, y)._forest.differences(model._forest) == []
    tokyo = X.assign(time=time.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms"))
    for table in (*same_zone, tokyo, X.assign(time=time.dt.tz_convert(None))):
        assert_array_equal(model.predict(table), model.predict(X))
    for table in (tokyo, texts):
        assert_array_equal(model.predict(table[:9].to_dict("records")), model.predict(X)[:9])
        assert_array_equal(model.predict(table[8:9]), model.predict(X)[8:9])


def test_strays_are_missing_in_every_feature():
    with pytest.warns(UserWarning, match="'soon'"):
        found = calendar({"t": ["2024-05-01"] * 30 + ["?", "soon", "12"] + ["2024-05-02"] * 30})
    assert_same(found[29:33], [[0, 0, 2, 1, 122]] + [[np.nan] * 5] * 3)
