from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from gpuforest.benchmarks.compare import compare
from gpuforest.benchmarks.contenders import CONTENDERS, Contender
from gpuforest.benchmarks.measure import Case, brier_and_accuracy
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
