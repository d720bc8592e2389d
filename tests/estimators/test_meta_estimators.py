"""The estimators inside scikit-learn's tools."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, inspection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from gpuforest import DecisionTreeClassifier, ExtraTreesClassifier
from gpuforest._arrays.threads import thread_count
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import build

X, y, sign = plain_table(300)
OTHERS = [("linear", LinearDiscriminantAnalysis()), ("bayes", GaussianNB())]


def test_a_search_over_a_pipeline_of_columns():
    frame = pd.DataFrame({"side": np.where(X[:, 0] > 0, "up", "down"), "size": X[:, 1]})
    columns = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    grid = {"randomforestclassifier__min_samples_leaf": [200, 5]}
    search = GridSearchCV(make_pipeline(columns, CPU.classifier()), grid, scoring="roc_auc", cv=3)
    assert search.fit(frame, sign).best_index_ == 1
    assert search.best_score_ > 0.9


def test_workers_give_the_same_scores_and_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    model = CPU.classifier(3, kernels="portable")  # The workers then need no compiler.
    scoring = {"cv": 2, "scoring": "roc_auc"}
    expected = cross_val_score(model, X, sign, **scoring)
    np.testing.assert_array_equal(cross_val_score(model, X, sign, n_jobs=2, **scoring), expected)
    shares = joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert shares == [max(1, joblib.cpu_count() // 2)] * 2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: ensemble.VotingClassifier([("ours", model), *OTHERS], voting="soft"),
        lambda model: ensemble.VotingClassifier([("ours", model), *OTHERS]),
        lambda model: ensemble.StackingClassifier([("ours", model), *OTHERS], GaussianNB(), cv=2),
        lambda model: ensemble.AdaBoostClassifier(model, n_estimators=5, random_state=0),
        lambda model: ensemble.BaggingClassifier(model, n_estimators=3, random_state=0),
    ],
    ids=["calibrated", "soft votes", "hard votes", "stacked", "boosted", "bagged"],
)
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ExtraTreesClassifier])
def test_inside_another_classifier(wrap, kind):
    words = np.array(["no", "yes"])[sign]
    model = wrap(build(kind, max_depth=4, max_features=None)).fit(X[:200], words[:200])
    assert model.score(X[200:], words[200:]) > 0.85


@pytest.mark.parametrize(
    "selector",
    [
        SelectFromModel(CPU.regressor(), threshold=0.05),
        RFE(CPU.regressor(), n_features_to_select=2),
    ],
)
def test_selection_finds_the_columns_that_matter(selector):
    assert selector.fit(X, y).get_support().tolist() == [True, True, False, False]


def test_inspection():
    model = CPU.regressor().fit(X, y)
    drops = inspection.permutation_importance(model, X, y, random_state=0).importances_mean
    assert drops[0] > drops[1] > 10 * max(drops[2:])
    curve = inspection.partial_dependence(model, X, [0], grid_resolution=8)
    assert np.polyfit(curve.grid_values[0], curve.average[0], 1)[0] == pytest.approx(2, abs=0.2)
