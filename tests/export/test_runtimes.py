"""The exports for serving, each run in its own runtime."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest.benchmarks.tables import load_table, real_table_names
from gpuforest.export import _onnx, _onnx_trees, encode, to_onnx, to_sklearn, to_treelite
from tests.export.models import (
    KINDS,
    LABELS,
    X,
    Y,
    fitted,
    on_encoded_rows,
    one_regression_tree,
    one_tree,
    rows_on_thresholds,
    table_of_categories,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
treelite = pytest.importorskip("treelite")


def assert_close(theirs, ours):
    assert_allclose(theirs, ours, rtol=1e-12, atol=1e-13, strict=True)


def session_of(exported):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def probabilities_of(model, rows):
    probabilities = model.predict_proba(rows)
    return probabilities if isinstance(probabilities, list) else [probabilities]


def check_onnx(model, rows):
    outputs = session_of(to_onnx(model, dtype=rows.dtype)).run(None, {"X": rows})
    model = on_encoded_rows(model)
    if is_classifier(model):
        expected = probabilities_of(model, rows)
    elif isinstance(model, gpuforest.IsolationForest):
        expected = [model.decision_function(rows), model.score_samples(rows)]
    else:
        return assert_close(*outputs, model.predict(rows))
    for theirs, ours in zip(outputs[1:], expected, strict=True):
        assert_close(theirs, ours)
    return assert_array_equal(outputs[0], model.predict(rows))


def check_treelite(model, rows, **options):
    exported = treelite.Model.deserialize_bytes(to_treelite(model, **options).serialize_bytes())
    model = on_encoded_rows(model)
    leaves = treelite.gtil.predict_leaf(exported, rows, nthread=1)
    assert_array_equal(leaves, model.apply(rows).reshape(len(rows), -1))
    predictions = treelite.gtil.predict(exported, rows, nthread=1)
    if is_classifier(model):
        for theirs, ours in zip(
            predictions.swapaxes(0, 1), probabilities_of(model, rows), strict=True
        ):
            assert_close(theirs, np.pad(ours, [(0, 0), (0, predictions.shape[2] - ours.shape[1])]))
    elif isinstance(model, gpuforest.IsolationForest):
        assert_close(-predictions[:, 0, 0], model.score_samples(rows))
        assert exported.attributes["sklearn_iforest_offset"] == model.offset_
    else:
        assert_close(predictions[:, :, 0], model.predict(rows).reshape(len(rows), -1))


@pytest.fixture(params=[check_onnx, check_treelite], ids=["onnx", "treelite"])
def check(request):
    def on_hard_rows(model, table):
        for dtype in (np.float32, np.float64):
            request.param(model, rows_on_thresholds(model, table, dtype))

    return on_hard_rows


@pytest.mark.parametrize("kind", [*KINDS, "IsolationForest"])
def test_each_estimator(check, kind):
    check(fitted(kind), X)


@pytest.mark.parametrize("kind", ["ExtraTreesRegressor", "IsolationForest"])
def test_new_categories_and_missing_values(check, kind):
    model = getattr(gpuforest, kind)(n_estimators=5, random_state=0).fit(*table_of_categories(9))
    check(model, table_of_categories(12)[0])


@pytest.mark.parametrize("kind", KINDS[:2])
def test_several_outputs(check, kind):
    y = np.stack([np.digitize(Y, [-0.5, 0.5]), 5 + (Y > 1), np.full(240, 9)], axis=1)
    check(fitted(kind, y=y, max_depth=4), X)


@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        ("RandomForestClassifier", LABELS, {"voting": "hard", "max_depth": 3}),
        ("RandomForestClassifier", LABELS, {"class_weight": "balanced", "min_samples_leaf": 3}),
        ("RandomForestClassifier", np.ones(240), {}),
        ("RandomForestClassifier", np.arange(240) % 70, {"min_samples_leaf": 2}),
        ("RandomForestClassifier", np.arange(240) == 0, {}),  # Some trees are a single leaf.
        ("RandomForestRegressor", 1.0 + (np.arange(240) == 0), {}),
        ("RandomForestRegressor", 1e200 * np.exp(Y.astype(float)), {"criterion": "poisson"}),
        ("RandomForestRegressor", Y, {"monotonic_cst": [1, 0, 0, 0]}),
        ("IsolationForest", Y, {"contamination": 0.1, "max_features": 0.5}),
        ("IsolationForest", Y, {"max_samples": 1}),
        ("IsolationForest", Y, {"max_samples": 2}),
    ],
)
def test_settings(check, kind, y, settings):
    check(fitted(kind, y=y, **settings), X)


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "IsolationForest"])
def test_a_warm_start_on_other_rows(check, kind):
    model = fitted(kind, warm_start=True)
    check(model.set_params(n_estimators=9).fit(X, LABELS), X)


def test_a_forest_from_any_backend(check, backend):
    check(backend.fit(backend.regressor(2, max_depth=3), X, Y), X)


def test_extreme_thresholds(check):
    single = np.finfo(np.float32)
    marks = [0.0, 1e-50, single.smallest_subnormal, 0.1, 1.0, 1 + 2.0**-23, 1 + 2.0**-40]
    marks = np.array([*marks, 2.0**24 + 1, single.max, 1e39, np.inf], np.float64)
    values = np.append(np.unique([-marks, marks]), np.nan)[:, None]
    check(one_regression_tree(values, np.arange(len(values))), values)


@pytest.mark.parametrize("n_categories", [2, 5, 31, 33, 65, 400])
@pytest.mark.parametrize("kind", [*KINDS[:2], "IsolationForest"])
@pytest.mark.filterwarnings("ignore:Column 'port' holds values that are nearly all new")
def test_categories(check, kind, n_categories):
    table, y = table_of_categories(n_categories)
    for columns in (["port"], ["port", "v"]):
        model = getattr(gpuforest, kind)(n_estimators=4, random_state=0)
        model.fit({name: table[name] for name in columns}, y)
        check(model, {name: table_of_categories(450)[0][name] for name in columns})


def test_a_split_for_each_category(check):
    """onnxruntime merges chains of tests on a column where it takes their branches for equal."""
    for n_categories in (3, 8):
        table = {"port": [f"port {n}" for n in range(n_categories)] * 4}
        check(one_tree(table, list(range(n_categories)) * 4), table)


@pytest.mark.skipif(not real_table_names(), reason="needs GPUFOREST_DATA")
@pytest.mark.parametrize("name", ["titanic", "ames", "soybean"])
@pytest.mark.filterwarnings("ignore:Column 'name' holds .* nearly all")
def test_real_tables(check, name):
    table = load_table(name, raw=True)
    model = getattr(gpuforest, KINDS[not table.is_classification])(5, random_state=0)
    check(model.fit(table.frame[::2], table.y[::2]), table.frame)


SPARSE = sparse.csr_array(np.where(abs(X) > 0.5, X, 0))  # Zeros go both left and right.


@pytest.mark.parametrize("run", [check_onnx, partial(check_treelite, sparse=False)])
def test_a_model_of_sparse_rows_on_dense_ones(run):
    model = fitted("RandomForestClassifier", SPARSE)
    for dtype in (np.float32, np.float64):
        run(model, rows_on_thresholds(model, SPARSE.toarray(), dtype))


@pytest.mark.parametrize("kind", [*KINDS, "IsolationForest"])
def test_treelite_reads_absent_entries_as_zeros(kind):
    stored = pickle.loads(pickle.dumps(fitted(kind, SPARSE)))
    of_dense_rows = fitted(kind, SPARSE.toarray())
    for model, options in ((stored, {}), (of_dense_rows, {"sparse": True})):
        exported, expected = to_treelite(model, **options), model.apply(SPARSE).reshape(len(X), -1)
        for rows in (sparse.csr_matrix(encode(model, SPARSE)), SPARSE.toarray()):
            assert_array_equal(treelite.gtil.predict_leaf(exported, rows), expected)


def test_treelite_cannot_tell_nan_from_an_absent_entry():
    rows = SPARSE.copy()
    rows.data[::7] = np.nan
    model = fitted("RandomForestClassifier", rows)
    with pytest.raises(ValueError, match=r"holds NaN.*sparse=False"):
        to_treelite(model)
    check_treelite(model, rows.toarray(), sparse=False)


def test_trees_in_several_groups(monkeypatch):
    monkeypatch.setattr(_onnx_trees, "_NUMBERS_PER_ROW", 10)
    model = fitted("RandomForestClassifier", min_samples_leaf=2)
    assert [node.op_type for node in to_onnx(model).graph.node].count("TreeEnsemble") == 3
    check_onnx(model, X)


def test_the_interface_of_the_graph():
    session = session_of(to_onnx(fitted("RandomForestClassifier")))
    assert [
        (end.name, end.type, end.shape) for end in session.get_inputs() + session.get_outputs()
    ] == [
        ("X", "tensor(float)", ["rows", 4]),
        ("label", "tensor(string)", ["rows"]),
        ("probabilities", "tensor(double)", ["rows", 3]),
    ]
    for n_rows in (0, 1):
        assert session.run(None, {"X": X[:n_rows]})[-1].shape == (n_rows, 3)


def test_the_reference_runtime_agrees():
    from onnx.reference import ReferenceEvaluator

    table, y = table_of_categories(9)
    model = gpuforest.RandomForestClassifier(3, max_depth=3, random_state=0).fit(table, y)
    rows = encode(model, table)[-30:].astype(np.float32)
    probabilities = ReferenceEvaluator(to_onnx(model)).run(None, {"X": rows})[-1]
    assert_close(probabilities, model.predict_proba(table)[-30:])


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        np.array([-3, 7], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1, 2], np.float32),
        np.array([1, 2], object),
        ["", 'naïve "$x$"\n'],
    ],
)
def test_labels(labels):
    check_onnx(one_tree(X[:2], labels), X)


@pytest.mark.parametrize("labels", [np.array([0, 1], "M8[ns]"), [b"a", b"\xff"]])
def test_labels_that_onnx_cannot_hold(labels):
    model = one_tree(X[:2], labels)
    with pytest.raises(ValueError, match="not labels such as"):
        to_onnx(model)
    check_treelite(model, X)


def test_targets_whose_sum_overflows():
    model = fitted("RandomForestRegressor", y=np.full(240, 1e308))
    check_onnx(model, X)
    with pytest.raises(ValueError, match=r"Treelite adds up .* would overflow"):
        to_treelite(model)


def test_the_limits_of_onnx(monkeypatch):
    model = one_tree(*table_of_categories(9))
    with pytest.raises(ValueError, match="dtype must be float32 or float64, not int32"):
        to_onnx(model, dtype=np.int32)
    monkeypatch.setattr(_onnx, "EXACT_IN_FLOAT32", 8)
    with pytest.raises(ValueError, match="'port' has 9 categories"):
        to_onnx(model, dtype=np.float32)
    assert session_of(to_onnx(model)).get_inputs()[0].type == "tensor(double)"
    least = _onnx_trees.n_bytes(model._forest)
    for most in (least - 1, least):  # Before the graph is built, and after.
        monkeypatch.setattr(_onnx, "_MOST_BYTES", most)
        with pytest.raises(ValueError, match="An ONNX model holds at most"):
            to_onnx(model, dtype=np.float64)


@pytest.mark.parametrize("export", [to_onnx, to_treelite])
def test_what_is_no_fitted_model(export):
    with pytest.raises(NotFittedError):
        export(gpuforest.RandomForestRegressor())
    with pytest.raises(TypeError, match="Expected a gpuforest estimator"):
        export("forest")


@pytest.mark.parametrize("export", [to_onnx, to_sklearn, to_treelite])
def test_a_quantile_forest_is_refused(export):
    with pytest.raises(ValueError, match="a quantile is no such average"):
        export(fitted("RandomForestQuantileRegressor"))
