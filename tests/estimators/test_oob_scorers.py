import numpy as np
import pytest
from sklearn import metrics

from tests.backends import CPU

X = np.random.default_rng(4).normal(size=(120, 3))
SIGNAL = X[:, 0] + np.random.default_rng(5).normal(size=120)
TWO = np.where(SIGNAL > 0.5, "wet", "dry")
THREE = np.digitize(SIGNAL, [-0.5, 0.7]) * 10


@pytest.mark.parametrize(
    ("setting", "y", "metric"),
    [
        ("roc_auc", TWO, lambda y, p: metrics.roc_auc_score(y, p[:, 1])),
        ("roc_auc", THREE, lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovr")),
        ("roc_auc_ovo", THREE, lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovo")),
        ("neg_log_loss", TWO, lambda y, p: -metrics.log_loss(y, p)),
        ("neg_log_loss", THREE, lambda y, p: -metrics.log_loss(y, p)),
        ("neg_brier_score", TWO, lambda y, p: -np.mean((p[:, 1] - (y == "wet")) ** 2)),
        (
            "average_precision",
            TWO,
            lambda y, p: metrics.average_precision_score(y == "wet", p[:, 1]),
        ),
        ("f1", TWO, lambda y, p: metrics.f1_score(y == "wet", p.argmax(1))),
        (metrics.get_scorer("accuracy"), THREE, lambda y, p: np.mean(y == 10 * p.argmax(1))),
        (metrics.accuracy_score, THREE, lambda y, p: np.mean(y == 10 * p.argmax(1))),
    ],
)
def test_scorers_of_classes(setting, y, metric):
    model = CPU.classifier(40, oob_score=setting).fit(X, y)
    assert model.oob_score_ == pytest.approx(metric(y, model.oob_decision_function_))


def test_a_scorer_of_numbers():
    model = CPU.regressor(40, oob_score="neg_mean_absolute_error").fit(X, SIGNAL)
    assert model.oob_score_ == pytest.approx(-np.abs(model.oob_prediction_ - SIGNAL).mean())


def test_a_name_that_does_not_suit_the_task_is_refused_before_fitting():
    for model in (CPU.regressor(oob_score="roc_auc"), CPU.classifier(oob_score="auc")):
        with pytest.raises(ValueError, match="'oob_score' parameter"):
            model.fit(X, THREE)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0, 20: 7}])
def test_each_row_with_a_sample_weight_counts_once(class_weight):
    weights = np.arange(120) % 4
    model = CPU.classifier(40, oob_score=True, class_weight=class_weight).fit(X, THREE, weights)
    is_right = 10 * model.oob_decision_function_.argmax(1) == THREE
    assert model.oob_score_ == pytest.approx(is_right[weights > 0].mean())


@pytest.mark.parametrize("name", ["roc_auc", "roc_auc_ovo", "neg_log_loss", "f1_macro"])
def test_a_class_of_weight_zero_does_not_move_the_score(name):
    kept = THREE != 10
    model = CPU.classifier(40, oob_score=name).fit(X, THREE, 1.0 * kept)
    without = CPU.classifier(40, oob_score=name).fit(X[kept], THREE[kept], np.ones(kept.sum()))
    assert model.oob_score_ == pytest.approx(without.oob_score_)


def test_rows_that_every_tree_drew_are_left_out(backend):
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        model = backend.classifier(2, oob_score="roc_auc").fit(X, TWO)
    assert caught[0].filename == __file__
    shares = model.oob_decision_function_[:, 1]
    known = ~np.isnan(shares)
    assert model.oob_score_ == pytest.approx(metrics.roc_auc_score(TWO[known], shares[known]))
