"""A calendar feature is offered where a pattern repeats, and nowhere else."""

import numpy as np
import pytest

from gpuforest._tables.seasonality import Target, with_calendars
from tests.tables.dated import pd
from tests.tables.reading import learn

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2019-01-01", periods=1500)
TIMES = DAYS[0] + pd.to_timedelta(RNG.integers(0, 1500 * 86_400, 1500), "s")
MINUTES = pd.date_range("2019-01-01", periods=1500, freq="min")
X, NOISE = RNG.normal(size=(2, 1500))


def offered(times, y, has_classes=False):
    schema, matrix = learn({"t": times, "x": np.resize(X, len(times))})
    target = Target(len(times), None if y is None else np.asarray(y, float), has_classes)
    return set(with_calendars(schema, [0], target, matrix.__getitem__).columns[0].calendar)


PATTERNS = {
    "weekends": (DAYS, DAYS.day_of_week >= 5, {"weekday"}),
    "under a trend": (DAYS, (DAYS.day_of_week >= 5) * 2 + np.arange(1500) / 10, {"weekday"}),
    "beside a stronger column": (DAYS, (DAYS.day_of_week >= 5) * 2 + 20 * X, {"weekday"}),
    "only an interaction": (DAYS, np.where(DAYS.day_of_week >= 5, 2.5 * X, -X), {"weekday"}),
    "only the spread": (DAYS, (DAYS.day_of_week >= 5) * 2 * NOISE, {"weekday"}),
    "seasons": (DAYS, np.sin(DAYS.day_of_year / 58), {"day of year"}),
    "a holiday": (DAYS, 20 * (DAYS.strftime("%m-%d") == "12-25"), {"day of year"}),
    "pay day": (DAYS, 5 * (DAYS.day == 15), {"day of month"}),
    "nights": (TIMES, TIMES.hour < 6, {"hour"}),
    "rush hours": (
        TIMES,
        np.sin(TIMES.hour / 3.8) * 3 * (TIMES.day_of_week < 5),
        {"hour", "weekday"},
    ),
    "a timetable": (MINUTES, 2 * (MINUTES.minute % 15 == 0), {"minute"}),
    "another column": (TIMES, X, set()),
    "a trend": (DAYS, np.arange(1500) / 10, set()),
    "a random walk": (DAYS, RNG.normal(size=1500).cumsum(), set()),
    "a shock on each day": (DAYS[:100].repeat(15), 3 * X[:100].repeat(15), set()),
    "a single year": (DAYS[:375].repeat(4), 5 * np.sin(np.arange(1500) / 230), set()),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_patterns(name):
    times, effect, expected = PATTERNS[name]
    assert offered(times, effect + NOISE) == expected


def test_the_seasons_of_less_than_two_years():
    weather = np.convolve(NOISE, np.ones(30) / 5, "same") + 8 * np.cos(DAYS.day_of_year / 58.1)
    assert offered(DAYS[:620], weather[:620]) == {"day of year"}


@pytest.mark.parametrize("seed", range(5))
def test_noise_of_any_shape(seed):
    y = np.random.default_rng(seed + 1).normal(size=1500) + X
    assert not offered(TIMES, np.exp(2 * y)) | offered(DAYS, y.clip(3)) | offered(DAYS, y * 1e307)
    assert not offered(TIMES, y > 3, True) | offered(DAYS, y.clip(-3, 3) // 1 + 3, True)


def test_a_later_output_or_class():
    assert offered(DAYS, np.column_stack([X, NOISE + (DAYS.day_of_week == 2)])) == {"weekday"}
    assert offered(DAYS, np.where(DAYS.day_of_week == 2, 2 + (X > 0), X > 0), True) == {"weekday"}


def test_a_rare_class_in_a_large_table():
    times = TIMES.repeat(100) + pd.to_timedelta(np.arange(150_000) * 7919 % 86_400, "s")
    y = np.random.default_rng(1).random(150_000) < np.where(times.hour < 6, 0.002, 0.0002)
    assert offered(times, y, True) == {"hour"}


@pytest.mark.parametrize("n_rows", [1, 2, 3, 9, 1500])
def test_nothing_to_learn_from(n_rows):
    assert not offered(TIMES[:n_rows], np.ones(n_rows)) | offered(
        DAYS[:1].repeat(n_rows), X[:n_rows]
    )
    assert not offered(TIMES[:n_rows], None) | offered(DAYS[:n_rows], None)


def test_with_no_target_rare_times_count():
    assert offered(TIMES[TIMES.hour >= 6], None) == {"hour"}
    assert offered(DAYS[DAYS.day_of_week < 5], None) == {"weekday"}
    assert offered(DAYS[DAYS.month > 5], None) == {"day of year"}
