"""Tables whose target follows the calendar."""

import numpy as np
import pytest

import gpuforest
from gpuforest.export import encoded_names

pd = pytest.importorskip("pandas")
ZONE = "America/Chicago"


def rides(n_rows=900, zone=ZONE):
    """Three years of times, a few of them missing. Rush hours and weekends set the target."""
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(0, 3 * 365 * 86_400, n_rows), "s")
    times = pd.Series(pd.Timestamp("2021-01-01", tz="UTC") + seconds).dt.tz_convert(zone)
    X = pd.DataFrame(
        {"rain": rng.random(n_rows), "time": times, "line": rng.choice(["red", "blue"], n_rows)}
    )
    y = 4.0 * times.dt.hour.between(7, 18) + 6 * (times.dt.day_of_week < 5) - X["rain"]
    X.loc[5::50, "time"] = pd.NaT
    return X, (y + (X["line"] == "red")).to_numpy()


def fitted(X, y, kind=gpuforest.RandomForestRegressor, **settings):
    return kind(**{"n_estimators": 4, "random_state": 0, "n_jobs": 1} | settings).fit(X, y)


def calendar_names(model):
    return encoded_names(model)[model.n_features_in_ :]
