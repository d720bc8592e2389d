from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from gpuforest.benchmarks.compare import compare
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.measure import Case, brier_and_accuracy, isolation_loss, measure
from gpuforest.benchmarks.tables import load_table

SKLEARN = CONTENDERS["sklearn"]


@pytest.fixture
def case():
    table = load_table("breast_cancer")
    table.X[::7, 3] = np.nan
    return Case(table, trees=3, max_depth=4, threads=1)


def test_loss_is_the_mean_over_seeds(case, workers):
    losses = []
    for seed in range(2):
        X_train, X_test, y_train, y_test = case.split(SKLEARN, seed)
        predicted = case.build(SKLEARN, seed).fit(X_train, y_train).predict_proba(X_test)
        losses.append(brier_score_loss(y_test, predicted, scale_by_half=False))
    comparison = compare(case, [SKLEARN], workers, seeds=2, repeats=3)
    assert (comparison.rounds, comparison.train_rows, comparison.test_rows) == (3, 455, 114)
    assert comparison.rows[0].measurement.loss == pytest.approx(np.mean(losses))


def test_a_class_unseen_in_training_counts_as_wrong():
    probabilities = np.array([[1.0, 0.0], [0.0, 1.0]])
    assert brier_and_accuracy(probabilities, np.array([0, 2]), np.array([1, 2])) == (1.0, 0.5)


def test_only_gpuforest_gets_the_frame_and_of_the_same_rows():
    case = Case(load_table("strings", scale=0.001, raw=True), 1, None, 1)
    frame, codes = (case.split(c, seed=0)[0] for c in (CONTENDERS["gpuforest-cpu"], SKLEARN))
    assert isinstance(frame.iloc[0, 0], str)
    np.testing.assert_array_equal(codes, case.table.X[frame.index])


@pytest.mark.parametrize("contender", ["sklearn", "gpuforest-cpu"])
@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        ("extra", "ExtraTreesClassifier"),
        ("bagged", "BaggedTreesClassifier"),
        ("tree", "DecisionTreeClassifier"),
        ("isolation", "IsolationForest"),
    ],
)
def test_each_estimator(case, contender, estimator, name):
    case, contender = replace(case, estimator=estimator, trees=20), CONTENDERS[contender]
    model = case.build(contender, seed=0)
    if estimator == "bagged" and contender.is_peer:
        assert model.max_features == 1.0
    else:
        assert type(model).__name__ == name
    assert 0 < measure(contender, case, seed=0, with_memory=False).loss < 0.4


def test_anomalies_are_the_rarest_class_or_the_greatest_targets():
    assert isolation_loss(np.array([0.1, 0.5, 0.9]), np.array([1, 0, 1]), True) == 0.5
    assert isolation_loss(np.arange(40), np.arange(40.0), False) == 0


def test_a_peer_without_the_estimator_is_skipped(case, workers):
    (row,) = compare(replace(case, estimator="tree"), [CONTENDERS["cuml"]], workers).rows
    assert (row.skipped, row.failure, row.measurement) == ("it has no such estimator", None, None)


def test_the_others_go_on_after_a_failure(case, workers):
    broken, working = compare(case, [Contender("broken", "no_such_module"), SKLEARN], workers).rows
    assert "no_such_module" in broken.failure
    assert broken.measurement is None
    assert working.measurement.accuracy > 0.8


@pytest.mark.skipif(not find_spec("sklearnex"), reason="scikit-learn-intelex is not installed")
def test_onedal_gets_filled_data_and_may_not_fall_back(case, workers):
    onedal = CONTENDERS["onedal"]
    (filled,) = compare(case, [onedal], workers).rows
    assert filled.nan_filled
    assert filled.failure is None
    (unfilled,) = compare(case, [replace(onedal, takes_nan=True)], workers).rows
    assert "fell back" in unfilled.failure


@pytest.mark.skipif(not find_spec("fastforest"), reason="fastforest is not installed")
def test_fastforest_gets_filled_data_and_takes_no_depth_limit(case, workers):
    fastforest = CONTENDERS["fastforest"]
    (row,) = compare(replace(case, max_depth=None), [fastforest], workers).rows
    assert row.nan_filled
    assert row.measurement.accuracy > 0.8
    assert replace(case, max_depth=3).reason_to_skip(fastforest) == "it has no depth limit"
