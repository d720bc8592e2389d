"""Small models that between them use every part of the format.

`python -m tests.storage.samples FOLDER` writes the samples of a new format version. Those of a
released version are never written again, and the tables and `NOTE` here never change.
"""

import datetime
import json
import pickle
import sys
import uuid
import warnings
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from unittest import mock
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import gpuforest
import gpuforest.export
from gpuforest import inspection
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


def training_set():
    X, row = frame(200), np.arange(200)
    y = (row * 29 % 211) / 13 + 3 * (row % 3) + X["load"].fillna(0).to_numpy()
    return X, y, np.array(["ash", "elm", "oak"])[(y // 4 % 3).astype(int)], row % 5 / 3


def models():
    (X, y, labels, weights), row = training_set(), np.arange(200)
    seeded = {"n_estimators": 3, "random_state": 0}
    small = seeded | {"max_depth": 3}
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
        "imputer": (gpuforest.ForestImputer(1, max_depth=2, random_state=0), None),
        "tree": (gpuforest.DecisionTreeRegressor(max_depth=3, random_state=0), y),
        "isolation": (gpuforest.IsolationForest(**seeded, max_features=4, contamination=0.1), y),
        "extra": (gpuforest.ExtraTreesRegressor(**small, monotonic_cst={"load": 1}), y),
        "bagged": (gpuforest.BaggedTreesRegressor(**small, criterion="poisson"), abs(y)),
        "votes": (gpuforest.BaggedTreesClassifier(**small, voting="hard"), labels),
        "entropy": (
            gpuforest.DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0),
            labels,
        ),
        "auto": (gpuforest.AutoForestClassifier(**seeded), labels),
        "auto_regressor": (gpuforest.AutoForestRegressor(**seeded), y),
        "honest": (gpuforest.HonestForestRegressor(4, max_depth=2, random_state=0), y),
        "survival": (gpuforest.RandomSurvivalForest(**small), np.c_[row % 3 > 0, abs(y).round()]),
    }
    unfitted["tree"][0].note = NOTE
    causal = gpuforest.CausalForest(4, max_depth=2, random_state=0)
    with warnings.catch_warnings(), mock.patch("gpuforest._auto.boosting.MOST_ROUNDS", 2):
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")
        fitted = {name: model.fit(X, target, weights) for name, (model, target) in unfitted.items()}
    return fitted | {"causal": causal.fit(X, y, treatment=row % 7 < 3, sample_weight=weights)}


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
    if hasattr(model, "unique_times_"):
        found["survival"] = model.predict_survival_function(frame(5), [5, 10, 20])
    if hasattr(model, "average_effect"):
        found["average_effect"] = list(vars(model.average_effect()).values())
    if isinstance(found.get("predict_proba"), list):
        found["predict_proba"] = np.hstack(found["predict_proba"])
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def periods():
    """Months as plain periods and as categories, with a target. 0.1.0 read their ordinals."""
    import pyarrow as pa

    months = pd.period_range("2020-01", periods=40, freq="M")
    X = pd.DataFrame({"month": months, "first": pd.Categorical(months[np.arange(40) % 4])})
    return pa.table(X), np.arange(40) // 8 + 10 * (np.arange(40) % 4)


class Subclass(gpuforest.RandomForestRegressor):
    """It has a parameter and attributes of its own, and leaves one of them out of its pickles."""

    def __init__(self, n_estimators=2, *, label="own"):
        super().__init__(n_estimators, max_depth=2, random_state=0)
        self.label, self._members, self.handle = label, ["own"], lambda: None

    def __getstate__(self):
        state = super().__getstate__()
        del state["handle"]
        return state


def others(fitted):
    """Whatever else users can pickle."""
    from tests.storage.samples import Subclass  # It must not be pickled from `__main__`.

    (X, y, labels, weights), forest = training_set(), fitted["classifier"]
    tree = gpuforest.DecisionTreeRegressor(max_depth=2, random_state=0)
    return {
        "unfitted": gpuforest.RandomForestClassifier(7, max_depth=2),
        "subclass": Subclass().fit(X, y),
        "pipeline": make_pipeline(tree).fit(X, y),
        "periods": gpuforest.DecisionTreeRegressor(random_state=0).fit(*periods()),
        "one tree": forest.estimators_[1],
        "estimators_": {n: fitted[n].estimators_ for n in ("classifier", "extra", "isolation")},
        "tree_": {name: fitted[name][0].tree_ for name in ("classifier", "extra", "outputs")},
        "results": [
            inspection.impurity_importance(forest),
            inspection.oob_permutation_importance(forest, X, labels, sample_weight=weights),
            inspection.oob_curve(forest, X, labels),
            inspection.tree_correlation(forest, X, labels),
            inspection.partial_dependence(forest, X[:5], "port"),
            inspection.shap_values(forest, X[:2]),
        ],
    }


def write_pickles(fitted, folder):
    del fitted["tree"].note  # Its pandas objects would tie the pickle to a version of pandas.
    (folder / "models.pickle").write_bytes(pickle.dumps(fitted, 5))
    with warnings.catch_warnings(action="ignore"):
        joblib.dump(others(fitted), folder / "others.joblib", compress=9)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    write_text_model(folder / "text")
    for name, model in (fitted := models()).items():
        gpuforest.save(model, folder / f"{name}.gpuforest")
        (folder / f"{name}.json").write_text(json.dumps(findings(model)) + "\n")
    write_pickles(fitted, folder)
