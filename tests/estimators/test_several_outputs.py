"""Targets of more than one column."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, r2_score, roc_auc_score

from tests.backends import CPU
from tests.cases import plain_table
from tests.trees import assert_same_forest

X, y, sign = plain_table(90)
numbers = np.c_[y, 50 * X[:, 2]]
labels = np.c_[sign + 7, np.digitize(X[:, 2], [-0.5, 0.5])]
flags = np.c_[sign, X[:, 2] > 0]


def test_full_trees_return_every_output(backend):
    for make, target in ((backend.classifier, labels), (backend.regressor, numbers)):
        model = backend.fit(make(2, bootstrap=False), X, target)
        assert model.n_outputs_ == 2
        np.testing.assert_allclose(backend.call(model.predict, X), target)
        np.testing.assert_allclose(backend.call(model.predict_trees, X)[:, 1], target)
        assert model.score(backend.array(X), backend.array(target)) == pytest.approx(1)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_each_output_has_its_own_classes_and_shares(voting):
    words = np.array(list("abcdefghi"))[labels]
    model = CPU.classifier(5, max_depth=2, voting=voting).fit(X, words)
    assert [each.tolist() for each in model.classes_] == [["h", "i"], ["a", "b", "c"]]
    assert model.n_classes_ == [2, 3]
    for output, shares in enumerate(model.predict_proba(X)):
        by_tree = [tree.predict_proba(X)[output] for tree in model]
        if voting == "hard":
            by_tree = [np.eye(shares.shape[1])[each.argmax(axis=1)] for each in by_tree]
        np.testing.assert_allclose(shares, np.mean(by_tree, axis=0))
        np.testing.assert_allclose(np.exp(model.predict_log_proba(X)[output]), shares)
    assert model.score(X, words) == (model.predict(X) == words).all(axis=1).mean() < 1


def test_class_weights_multiply_across_outputs():
    weighted = CPU.classifier(class_weight=[{7: 2, 8: 1}, {0: 1, 1: 1, 2: 5}]).fit(X, labels)
    weights = np.where(labels[:, 0] == 7, 2, 1) * np.where(labels[:, 1] == 2, 5, 1)
    assert_same_forest(weighted, CPU.classifier().fit(X, labels, weights))


def test_numbers_out_of_bag():
    model = CPU.regressor(30, oob_score=True).fit(X, numbers)
    assert model.oob_score_ == r2_score(numbers, model.oob_prediction_) > 0.3


@pytest.mark.parametrize(
    ("setting", "metric"),
    [
        (True, lambda shares: accuracy_score(flags, shares > 0.5)),
        (accuracy_score, lambda shares: accuracy_score(flags, shares > 0.5)),
        ("f1_macro", lambda shares: f1_score(flags, shares > 0.5, average="macro")),
        ("roc_auc", lambda shares: roc_auc_score(flags, shares)),
    ],
)
def test_labels_out_of_bag(setting, metric):
    model = CPU.classifier(30, oob_score=setting).fit(X, flags)
    assert model.oob_score_ == pytest.approx(metric(model.oob_decision_function_[:, 1, :]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"criterion": "misclassification"}, "one output"),
        ({"class_weight": {7: 2}}, "each of the 2 outputs"),
        ({"oob_score": True}, "two classes at most"),
    ],
)
def test_what_takes_only_one_output(settings, cause):
    with pytest.raises(ValueError, match=cause):
        CPU.classifier(**settings).fit(X, labels)
