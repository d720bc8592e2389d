import numpy as np
import pytest

from tests.backends import CPU

LABELS = np.array(["cod"] * 6 + ["ling"] * 2)
NO_SIGNAL = np.zeros((8, 1))


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "ling_share"),
    [
        ({"ling": 9}, None, 0.75),
        ({"cod": 2, "ling": 3, "hake": 5}, [1] * 6 + [2, 2], 0.5),
        ({"cod": 0}, None, 1),
        ("balanced", None, 0.5),
        ("balanced", [5] * 6 + [1, 0], 0.5),
        ("balanced", [1] * 6 + [0, 0], 0),
    ],
)
def test_class_weights_multiply_sample_weights(backend, class_weight, sample_weight, ling_share):
    model = backend.classifier(1, bootstrap=False, class_weight=class_weight)
    shares = model.fit(NO_SIGNAL, LABELS, sample_weight).predict_proba(NO_SIGNAL[:1])
    np.testing.assert_allclose(shares, [[1 - ling_share, ling_share]], atol=1e-6)


def test_the_callers_weights_are_not_changed():
    weights = np.ones(8)
    CPU.classifier(class_weight="balanced").fit(NO_SIGNAL, LABELS, weights)
    assert (weights == 1).all()


@pytest.mark.parametrize("setting", [{"lign": 2}, {"cod": -1}, {"cod": 0, "ling": 0}, "even"])
def test_class_weights_that_make_no_sense(setting):
    with pytest.raises(ValueError, match="class_weight"):
        CPU.classifier(class_weight=setting).fit(NO_SIGNAL, LABELS)


@pytest.mark.parametrize("setting", ["balanced", "balanced_subsample"])
def test_a_rare_class_is_still_left_out_of_bags(backend, setting):
    y = np.arange(200) < 8
    model = backend.classifier(30, class_weight=setting, oob_score="recall")
    assert model.fit(y[:, None], y).oob_score_ == 1
    assert not np.isnan(model.oob_decision_function_).any()
