"""Tables for the tests of other libraries' tools."""

import numpy as np
import pandas as pd

import gpuforest

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.integers(0, 200, (300, 4)) / 8, columns=list("abcd"))
NUMBERS = (X["a"] * X["b"] / 20 + X["c"] + _rng.normal(size=300)).to_numpy()
LABELS = np.digitize(NUMBERS, [15, 25])

_KIND = np.digitize(NUMBERS, [10, 15, 20, 25])
ENCODED = {
    "text": np.array(["oak", "ash", "yew", "elm", "fir"])[_KIND],
    "two categories": pd.Categorical(np.where(NUMBERS > 20, 30, 10)),
    "integer categories": pd.Categorical(np.array([30, 10, 50, 20, 40])[_KIND]),
    "ordered categories": pd.Categorical(10 * _KIND, ordered=True),
    "dates": np.datetime64("2020-01-01") + _KIND,
    "dates as text": (np.datetime64("2020-01-01") + _KIND).astype(str),
    "durations": pd.to_timedelta(_KIND, "h"),
    "wide integers": 2**60 + _KIND,
}
"""Columns whose thresholds are not in the user's own units."""


def target_for(name):
    return LABELS if name.endswith("Classifier") else NUMBERS


def fitted(name, rows=X, library=gpuforest, **settings):
    size = {} if name.startswith("DecisionTree") else {"n_estimators": 5}
    depth = {} if name == "IsolationForest" else {"max_depth": 3}
    model = getattr(library, name)(**size | depth | {"random_state": 0} | settings)
    return model.fit(rows, target_for(name))


def with_encoded_column(kind):
    return pd.DataFrame({"a": X["d"], "special": ENCODED[kind]})
