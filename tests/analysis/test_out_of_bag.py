import numpy as np
import pytest
from sklearn.metrics import r2_score

from gpuforest._analysis import out_of_bag
from tests.backends import CPU
from tests.cases import make_case, plain_table
from tests.reference_tree import draw_rows, tree_seed
from tests.trees import answers_by_tree

KINDS = ["distinct", "gappy", "few"]


def by_brute_force(model, case):
    used = np.arange(len(case.y)) if case.weights is None else np.flatnonzero(case.weights)
    answers = answers_by_tree(model, case.X)
    votes = np.ones((*answers.shape[:2], 1))
    for tree in range(len(answers)):
        seed = tree_seed(model.random_state, tree)
        drawn = draw_rows(seed, len(used), model.max_samples or len(used), model.bootstrap)
        votes[tree, used[list(drawn)]] = 0
    with np.errstate(invalid="ignore"):
        return (answers * votes).sum(axis=0) / votes.sum(axis=0), used


@pytest.mark.parametrize(
    "settings",
    [{}, {"weights": "small"}, {"bootstrap": False, "max_samples": 60}],
    ids=["bootstrap", "weights", "no replacement"],
)
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_each_row_is_judged_by_the_trees_that_did_not_draw_it(backend, criterion, settings):
    case = make_case(0, criterion, 90, KINDS, max_depth=3, oob_score=True, **settings)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = case.fit(backend, 4)
    expected, used = by_brute_force(model, case)
    scored = used[~np.isnan(expected[used, 0])]
    if criterion == "gini":
        answers = model.oob_decision_function_
        score = np.mean(expected[scored].argmax(axis=1) == case.y[scored])
    else:
        answers, score = model.oob_prediction_[:, None], r2_score(case.y[scored], expected[scored])
    np.testing.assert_allclose(answers, expected, 0, 1e-12)
    assert model.oob_score_ == pytest.approx(score)


def test_taking_the_trees_a_few_at_a_time_changes_nothing(backend, monkeypatch):
    case = make_case(1, "squared_error", 50, KINDS, max_depth=2, oob_score=True)
    expected = case.fit(CPU, 25).oob_prediction_
    monkeypatch.setattr(out_of_bag, "_BYTES_PER_COUNT", 10**9 // (3 * 50))
    model = case.fit(backend, 25, max_memory=10**9)
    np.testing.assert_allclose(model.oob_prediction_, expected, 0, 1e-12)


def test_a_callable_gets_the_true_and_the_predicted_labels():
    X, _, sign = plain_table()
    labels = np.array(["no", "yes"])[sign]
    accuracy = CPU.classifier(30, oob_score=True).fit(X, labels).oob_score_
    model = CPU.classifier(30, oob_score=lambda truth, predicted: np.mean(truth != predicted))
    assert model.fit(X, labels).oob_score_ == pytest.approx(1 - accuracy)


def test_with_no_row_out_of_bag_the_score_is_nan():
    with pytest.warns(UserWarning, match="OOB"):
        model = CPU.regressor(3, oob_score=True).fit([[1.0]], [2.0])
    assert np.isnan([model.oob_score_, *model.oob_prediction_]).all()
