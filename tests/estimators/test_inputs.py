"""The labels, weights and arrays that estimators take, and those that they refuse."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from gpuforest._arrays.backend import backend_of
from tests.backends import CPU
from tests.cases import column, make_case, plain_table
from tests.trees import assert_same_forest

X, y, sign = plain_table(60)


def with_last(values, last):
    return np.array([*values[:-1], last])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([90, -12, 3], np.int8),
        np.array([2**64 - 1, 2**64 - 2, 0], np.uint64),
        np.array([True, False]),
        np.array([4.0, -1.0]),
        np.array(["pear", "", "Äpfel"]),
        np.array(["pear", "fig"], object),
        np.array([b"b", b"a"]),
        np.array(["2021-03-04", "1960-01-01"], "datetime64[D]"),
        np.array(["alone"]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_were_given(labels):
    index = np.arange(60) % len(labels)
    model = CPU.classifier(30, oob_score=True).fit(column(index), labels[index])
    np.testing.assert_array_equal(model.classes_, np.sort(labels), strict=True)
    np.testing.assert_array_equal(model.predict(column(index)), labels[index], strict=True)
    assert model.predict_proba(column(index)).shape == (60, model.n_classes_)
    assert model.score(column(index), labels[index]) == model.oob_score_ == 1


def test_results_come_in_the_callers_library_and_on_its_device(backend):
    classifier = backend.fit(backend.classifier(2, max_depth=2), X, sign)
    regressor = backend.fit(backend.regressor(2, max_depth=2), X, y)
    methods = [classifier.predict, classifier.predict_proba, classifier.predict_log_proba]
    for method in [*methods, regressor.predict, regressor.apply]:
        for rows in (backend.array(X), X):
            assert type(method(rows)) is type(rows)
            assert backend_of(method(rows)) == backend_of(rows)


def test_scores_and_predictions_follow_from_the_probabilities(backend):
    weights = np.arange(60.0)
    model = backend.fit(backend.classifier(3, max_depth=1), X, sign)
    shares, predicted = backend.call(model.predict_proba, X), backend.call(model.predict, X)
    np.testing.assert_array_equal(predicted, shares.argmax(axis=1))
    np.testing.assert_allclose(np.exp(backend.call(model.predict_log_proba, X)), shares)
    score = model.score(*map(backend.array, (X, sign, weights)))
    assert score == pytest.approx(np.average(predicted == sign, weights=weights))

    model = backend.fit(backend.regressor(3, max_depth=1), X, y)
    score = model.score(*map(backend.array, (X, y, weights)))
    assert score == pytest.approx(
        r2_score(y, backend.call(model.predict, X), sample_weight=weights)
    )


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "Fortran order": np.asfortranarray,
    "strided": lambda X: np.dstack([X, X + 1])[:, :, 0],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
    **{kind: lambda X, kind=kind: X.astype(kind) for kind in ("f2", "f4", "i1", "i8", "object")},
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_numbers_in_another_form(form):
    whole = np.round(5 * X)
    expected, other = CPU.regressor().fit(whole, y), FORMS[form](whole)
    assert_same_forest(CPU.regressor().fit(other, y), expected)
    np.testing.assert_array_equal(expected.predict(other), expected.predict(whole))


def test_an_array_in_fortran_order_on_any_device(backend):
    model = backend.regressor(2, max_depth=3).fit(backend.array(X.T.copy()).T, backend.array(y))
    expected = CPU.regressor(2, max_depth=3).fit(X, y)
    assert_same_forest(model, expected)
    leaves = backend.call(lambda columns: model.apply(columns.T), X.T.copy())
    np.testing.assert_array_equal(leaves, expected.apply(X))


def test_a_fit_leaves_its_inputs_alone(backend):
    inputs = X, y, np.arange(1.0, 61)
    given = [backend.array(each.copy()) for each in inputs]
    backend.regressor(2, max_depth=3).fit(*given)
    for after, before in zip(given, inputs, strict=True):
        assert bool(backend_of(after).xp.all(after == backend.array(before)))


@pytest.mark.parametrize("factor", [0.1, 3, 1e-200, 1e200])
@pytest.mark.parametrize("weights", ["none", "small"])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_the_scale_of_the_weights_changes_nothing(criterion, weights, factor):
    limits = {"min_weight_fraction_leaf": 0.01, "min_impurity_decrease": 1e-3}
    case = make_case(0, criterion, 200, weights=weights, **limits)
    before = case.fit(CPU, 5)
    case.weights = factor * (np.ones(200) if case.weights is None else case.weights)
    assert case.fit(CPU, 5)._forest.differences(before._forest) == ["units"]


def test_a_row_of_weight_zero_is_as_good_as_absent(backend):
    case = make_case(1, "squared_error", 100, weights="small", max_depth=4)
    case.y[case.weights == 0] = 1e200
    model, kept = case.fit(backend), case.weights > 0
    case.X, case.y, case.weights = case.X[kept], case.y[kept], case.weights[kept]
    assert_same_forest(model, case.fit(CPU))


def test_without_a_bootstrap_a_weight_repeats_its_row():
    counts = np.arange(60) % 4
    weighted = CPU.classifier(bootstrap=False).fit(X, sign, counts)
    repeated = CPU.classifier(bootstrap=False).fit(X.repeat(counts, axis=0), sign.repeat(counts))
    np.testing.assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


@pytest.mark.parametrize("make", [CPU.classifier, CPU.regressor], ids=["classifier", "regressor"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X[:, 0], sign), "2D"),
        ((X[:, :, None], sign), "dim 3|2D"),
        ((X[:0], sign[:0]), "0 sample"),
        ((X[:, :0], sign), "0 feature"),
        ((X + 1j, sign), "Complex"),
        ((X, sign[1:]), "60 and 59"),
        ((X, None), "y is None"),
        ((X, with_last(sign, np.nan)), "y contains NaN"),
        ((X, with_last(sign, np.inf)), "infinity"),
        ((X, sign, np.ones(59)), r"sample_weight has shape \(59,\)"),
        ((X, sign, with_last(sign, -1)), "sample_weight must not be negative"),
        ((X, sign, with_last(sign, np.nan)), "sample_weight contains NaN"),
        ((X, sign, np.zeros(60)), "sample_weight.*zero"),
    ],
)
def test_bad_training_data_is_refused_with_its_cause(make, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(*arguments)


def test_a_target_for_the_other_task_is_refused():
    with pytest.raises(ValueError, match=r"continuous.*regressor"):
        CPU.classifier().fit(X, y)
    with pytest.raises(ValueError, match="y must hold numbers"):
        CPU.regressor().fit(X, ["low", "high"] * 30)
    with pytest.raises(ValueError, match="missing label"):
        CPU.classifier().fit(X, np.array(["low", None] * 30))


def test_rows_that_do_not_fit_the_model_are_refused(backend):
    model = backend.regressor(1, max_depth=1)
    with pytest.raises(NotFittedError):
        backend.call(model.predict, X)
    backend.fit(model, X, y)
    with pytest.raises(ValueError, match=r"3 features.*expecting 4"):
        backend.call(model.predict, X[:, :3])
    with pytest.raises(ValueError, match="2D"):
        backend.call(model.apply, X[0])
