"""Small models that between them use every part of the format.

`python -m tests.storage.samples` writes the files of a new format version, once. Those of
earlier versions are never written again, and `frame`, `text_tables` and `NOTE` never change.
"""

import datetime
import json
import pickle
import uuid
import warnings
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import gpuforest
import gpuforest.export
from gpuforest._storage.container import FILE_VERSION
from tests.storage.files import results

FOLDER = Path(__file__).parent
NOTE = {
    "numbers": (np.inf, Fraction(1, 3), Decimal("1.10"), np.float32(0.1), range(3), {1}),
    "names": [b"\xff", uuid.UUID(int=7), Path("a/b"), r2_score, np.array(["a", 1], object)],
    "days": [datetime.date(2020, 1, 2), datetime.timedelta(1, 2, 3), np.datetime64("2020-03")],
    "times": [
        datetime.time(1, 2, tzinfo=datetime.UTC),
        datetime.datetime(2020, 1, 2, 3, tzinfo=ZoneInfo("Europe/Oslo")),
    ],
    "sparse": np.maximum(np.arange(200) - 190, 0) / 7,
    "pandas": [pd.Timestamp(1, tz="UTC"), pd.Timedelta(1), pd.Interval(0, 1), pd.Period("2020Q1")],
}


def frame(n_rows):
    row = np.arange(n_rows)
    return pd.DataFrame(
        {
            "port": np.array(["Oslo", "Cádiz", None, "Hull", "Brest"], object)[row * 7 % 5],
            "deck": pd.Categorical.from_codes(row % 3, ["low", "mid", "top"], ordered=True),
            "load": np.where(row % 11 == 0, np.nan, (row * 37 % 101) / 7 - 5),
            "sailed": np.datetime64("2020-01-01", "s") + (row * 13 % 97) * 86_400,
            "serial": np.where(row % 2, 2**62, -(2**62)) + row % 6,
            "fare": [Decimal(1) + Decimal(int(at % 4)) / 10**20 for at in row],
        }
    )


def models():
    X, row = frame(200), np.arange(200)
    y = (row * 29 % 211) / 13 + 3 * (row % 3) + X["load"].fillna(0).to_numpy()
    labels, weights = np.array(["ash", "elm", "oak"])[(y // 4 % 3).astype(int)], row % 5 / 3
    seeded = {"n_estimators": 3, "random_state": 0}
    unfitted = {
        "classifier": (
            gpuforest.RandomForestClassifier(
                **seeded, max_depth=6, oob_score=True, class_weight={"oak": 2.0}
            ),
            labels,
        ),
        "regressor": (gpuforest.RandomForestRegressor(**seeded, oob_score=True), y),
        "quantiles": (gpuforest.RandomForestQuantileRegressor(**seeded, min_samples_split=4), y),
        "outputs": (
            gpuforest.ExtraTreesClassifier(2, max_depth=4, random_state=np.random.RandomState(0)),
            np.stack([row % 2, row % 3], axis=1),
        ),
        "tree": (gpuforest.DecisionTreeRegressor(max_depth=3, random_state=0), y),
        "isolation": (gpuforest.IsolationForest(**seeded, max_features=4, contamination=0.1), y),
    }
    unfitted["tree"][0].note = NOTE
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")
        return {name: model.fit(X, target, weights) for name, (model, target) in unfitted.items()}


def text_tables():
    """Columns whose reading changed with version 2: rows to fit on, and other spellings."""
    row = np.arange(120)
    X = pd.DataFrame(
        {
            "price": np.where(row == 3, "?", (row * 7 % 31 / 4).astype(str)),
            "shop": (row % 12).astype(str),
            "day": (np.datetime64("2020-01-01") + row * 5 % 17).astype(str),
            "city": np.array(["Oslo", "Rome", "Lima"])[row % 3],
            "depth": (row * 11 % 23 / 10).astype(np.float32),
        }
    )
    respelt = X[:15].assign(
        price=X["price"] + " ",
        shop=X["shop"] + ".0",
        day=X["day"] + "T00:00",
        city=X["city"].str.lower(),
        depth=row[:15] / 20,
    )
    return X, pd.concat([X[:15], respelt])


def write_text_model(folder):
    X, new = text_tables()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column 'price'")
        model = gpuforest.RandomForestRegressor(3, random_state=0).fit(X, np.arange(120) * 29 % 53)
        expected = {"predict": model.predict(new), "encode": gpuforest.export.encode(model, new)}
    folder.mkdir()
    gpuforest.save(model, folder / "model.gpuforest")
    (folder / "model.pickle").write_bytes(pickle.dumps(model, 5))
    lists = {name: found.tolist() for name, found in expected.items()}
    (folder / "model.json").write_text(json.dumps(lists) + "\n")


def findings(model):
    found = results(model, frame(5))
    found |= {name: getattr(model, name, 0.0) for name in ("oob_score_", "feature_importances_")}
    if isinstance(found.get("predict_proba"), list):
        found["predict_proba"] = np.hstack(found["predict_proba"])
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    folder = FOLDER / f"version_{FILE_VERSION}"
    folder.mkdir()
    write_text_model(folder / "text")
    for name, model in models().items():
        gpuforest.save(model, folder / f"{name}.gpuforest")
        (folder / f"{name}.json").write_text(json.dumps(findings(model)) + "\n")
