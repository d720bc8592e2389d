"""With `inputs="columns"`, onnxruntime takes raw columns and predicts as the model does."""

import json
import warnings
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from gpuforest._tables.features import read_features
from gpuforest.export import to_onnx

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pd = pytest.importorskip("pandas")

RANDOM = np.random.default_rng(0)
TYPES = {"tensor(double)": float, "tensor(float)": np.float32, "tensor(int64)": np.int64}
NO_INTEGER = np.iinfo(np.int64).min


def session_of(exported):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def feeds_of(session, frame):
    feeds = {}
    for each in session.get_inputs():
        column = frame[each.name]
        if each.type == "tensor(string)":
            feeds[each.name] = column.astype("string").to_numpy(object, na_value="<NA>")
        elif column.dtype.kind == "m":
            feeds[each.name] = column.dt.total_seconds().to_numpy()
        else:
            missing = NO_INTEGER if each.type == "tensor(int64)" else np.nan
            feeds[each.name] = column.to_numpy(TYPES[each.type], na_value=missing)
    return feeds


def fitted(training, **settings):
    """Each training row has a target of its own, so the tree tells all of their values apart."""
    model = gpuforest.DecisionTreeRegressor(random_state=0, kernels="portable", **settings)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(pd.DataFrame({"v": training}), np.arange(len(training)))


def assert_encodes_alike(model, values):
    """The graph gives the trees the very numbers that the model gives them."""
    exported, frame = to_onnx(model, inputs="columns"), pd.DataFrame({"v": values})
    onnx.checker.check_model(exported, full_check=True)
    matrix = next(node.output[0] for node in exported.graph.node[::-1] if node.op_type == "Concat")
    exported.graph.output.add(name=matrix)
    session = session_of(exported)
    prediction, found = session.run(None, feeds_of(session, frame))
    with warnings.catch_warnings(action="ignore"):
        expected = read_features(model._schema, frame, "").matrix
        assert_allclose(prediction, model.predict(frame), rtol=1e-12)
    assert_allclose(found, expected, rtol=3e-16, atol=1e-15)


WORDS = ["Oslo", "München", "東京", "a b", " padded ", "Yes", "yes", "N/A", "Straße", "<b>$x$"]
SPELLINGS = [" Oslo  ", "OSLO", "MÜNCHEN", "münchen", "A B", "padded", " Yes", "YES", "STRASSE"]
OTHERS = ["Lima", "zzz", "!", "Osl", "Oslo2", "東", "", "  ", "?", "null", "NaN", "n/a", None]


@pytest.mark.parametrize("categorical_features", ["from_dtype", None])
def test_text_in_any_spelling(categorical_features):
    model = fitted([*WORDS, None], categorical_features=categorical_features)
    assert_encodes_alike(model, WORDS + SPELLINGS + OTHERS)
    assert_encodes_alike(model, [""])


def test_a_model_of_the_first_release_matches_text_exactly():
    model = fitted(WORDS)
    object.__setattr__(model._schema.columns[0], "is_strict", True)
    assert_encodes_alike(model, WORDS + SPELLINGS + OTHERS)


@pytest.mark.parametrize(
    ("training", "values"),
    [
        (pd.Categorical(["low", "high"], ["low", "mid", "high"], True), ["mid", "LOW", "x", None]),
        (pd.Categorical(["A", "C"], ordered=True), ["B", "c", "D", "0", None]),
        (pd.Categorical(["01", "02", "10"]), ["01", "1", "10.0", "3", "x", None]),
        (pd.Categorical([3, 1, 7]), [1, 3, 7, 0, 5, 9, 1.5, np.inf, np.nan]),
        (pd.Categorical([3, 1, 7], ordered=True), [1, 3, 7, 0, 5, 9, 1.5, np.nan]),
        (pd.Categorical([3, 1, 7], [7, 1, 3], ordered=True), [1, 3, 7, 0, 5, np.nan]),
        (pd.Categorical([0.1, 0.7, 2.0]), [0.1, float(np.float32(0.7)), 2, 2 + 1e-9, 0.3]),
        (pd.Categorical([Decimal("0.1"), Decimal("2.5")]), [0.1, 2.5, 0.3]),
        (pd.Categorical([True, False]), pd.array([True, False, None])),
        (pd.Categorical([2**60, 2**60 + 1]), pd.array([2**60 + 1, 2**60, 2**60 + 2, 5, None])),
        (pd.Series(["a", 1, 2.5], dtype=object), ["a", "1", "1.0", "2.5", "b", None]),
        ([b"ash", b"elm"], ["ash", "ELM", "oak", None]),
        (np.array([0.1, 0.2, 0.3], np.float32), [0.1, 0.15, 0.25, 1e-50, np.nan]),
        (["1.5", "?", "3"], [1.5, 2.0, np.inf, np.nan]),
        (2**60 + np.arange(0, 9, 3), pd.array([2**60 + 1, 2**60 + 2, 2**60 - 7, 2**61, None])),
        (np.array([-(2**62), 2**62, 2**62 + 3]), pd.array([0, 1, 2**62 + 1, 2**62 + 2, None])),
    ],
)
def test_other_kinds_of_column(training, values):
    assert_encodes_alike(fitted(training), values)


def times(unit, first, span, count):
    return np.datetime64(first, unit) + RANDOM.integers(0, span, count).astype(f"m8[{unit}]")


@pytest.mark.parametrize(
    ("unit", "span"), [("D", 900), ("s", 10**8), ("ms", 10**10), ("ns", 10**14), ("ns", 10**18)]
)
@pytest.mark.parametrize("zone", [None, "America/St_Johns", "Asia/Kolkata"])
def test_times(unit, span, zone):
    def in_zone(values):
        column = pd.Series(values.astype("M8[s]") if values.dtype == "M8[D]" else values)
        return column.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else column

    training = times(unit, "1999-12-30", span, 20)
    training[1] = training[0] + np.timedelta64(1, unit)
    later = np.concatenate([training, times("ns", "1960-01-01", 3 * 10**18, 200)])
    later[-1] = np.datetime64("NaT", "ns")
    assert_encodes_alike(fitted(in_zone(training)), in_zone(later))


def test_times_as_text_in_every_form():
    model = fitted(["1600-02-29", "2024-03-01T06:30", "9999-12-31", "?"])
    forms = ["2024-03", "2024-02-29", " 2024-03-01T06 ", "2024-03-01 06:30:15.25", "0001-01-01"]
    zones = [f"2024-03-01T06:30{zone}" for zone in ("Z", "+01", "-0330", "+00:30", "-11:00")]
    assert_encodes_alike(model, [*forms, *zones, "9999-12-31T23:59:59", "?", "", "NaT", None])


def test_categorical_times():
    days = pd.Series(times("D", "2024-01-01", 90, 12).astype("M8[s]"))
    assert_encodes_alike(fitted(days[:6].astype("category")), days)


@pytest.mark.parametrize("text", ["03/04/2024", "2023-02-29", "2024-13-01", "2024-W05", "soon"])
def test_a_time_that_cannot_be_read_fails_the_run_and_names_its_column(text):
    session = session_of(to_onnx(fitted(["2024-01-01", "2024-02-01"]), inputs="columns"))
    with pytest.raises(Exception, match="Column 'v' must hold ISO 8601 times"):
        session.run(None, {"v": np.array(["2024-01-05", text], object)})


@pytest.mark.parametrize(("unit", "span"), [("s", 10**6), ("us", 10**14), ("D", 50)])
def test_durations(unit, span):
    values = pd.Series(pd.to_timedelta(RANDOM.integers(-span, span, 40), unit))
    values[39] = pd.NaT
    assert_encodes_alike(fitted(values[:20]), values)


def customers(n_rows):
    frame = pd.DataFrame(
        {
            "label": RANDOM.choice(["Oslo", "Lima", "Pune", None], n_rows),
            "shop": [f"shop {number}" for number in RANDOM.integers(0, 60, n_rows)],
            "fee ($)": np.where(RANDOM.random(n_rows) < 0.1, np.nan, RANDOM.normal(size=n_rows)),
            "joined": times("s", "2020-01-01", 10**8, n_rows),
            "Add_1": RANDOM.random(n_rows) < 0.5,
            "blank": np.nan,
        }
    )
    return frame, frame["fee ($)"].fillna(2) + (
        frame.label == "Oslo"
    ) + frame.joined.dt.day_of_week / 3


@pytest.mark.parametrize(
    "kind", ["RandomForestClassifier", "ExtraTreesRegressor", "IsolationForest"]
)
def test_a_whole_table(kind):
    (X, y), later = customers(300), customers(100)[0]
    later.loc[:9, ["label", "shop"]] = "unseen"
    y = np.where(y > 1, "left", "stayed") if kind.endswith("Classifier") else y
    model = getattr(gpuforest, kind)(n_estimators=5, random_state=0, kernels="portable").fit(X, y)
    session = session_of(to_onnx(model, inputs="columns"))
    assert [each.name for each in session.get_inputs()] == list(X)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["columns"])["joined"] == "ISO 8601 text, or <NA>"
    for rows in (later, later[:1]):
        outputs = session.run(None, feeds_of(session, rows))
        method = getattr(model, "predict_proba", getattr(model, "score_samples", model.predict))
        assert_allclose(outputs[-1], method(rows), rtol=1e-12, atol=1e-13)
    if kind.endswith("Classifier"):
        assert [each.name for each in session.get_outputs()] == ["label_", "probabilities"]
        assert json.loads(metadata["classes"]) == ["left", "stayed"]
        assert_array_equal(outputs[0], model.predict(rows))


def test_the_columns_of_an_array_are_named_by_position_and_may_be_float32():
    X = RANDOM.normal(size=(30, 2)).astype(np.float32)
    model = gpuforest.DecisionTreeRegressor(kernels="portable").fit(X, X[:, 0])
    session = session_of(to_onnx(model, inputs="columns", dtype="float32"))
    (found,) = session.run(None, {"x0": X[:, 0].copy(), "x1": X[:, 1].copy()})
    assert_allclose(found, model.predict(X))


@pytest.mark.parametrize(
    ("training", "settings", "cause"),
    [
        (pd.Series(["a", pd.Timestamp(0), "b"]), {}, "mixes text and time values"),
        ([2**70, 2**70 + 1, -(2**70)], {}, "neither float64 nor int64"),
        ([b"\xff", b"a"], {}, "not valid Unicode"),
        ([f"w{n}" for n in range(1001)], {"categorical_features": None}, "ordered alphabetically"),
    ],
)
def test_what_onnx_cannot_read_is_refused_with_the_cause(training, settings, cause):
    with pytest.raises(ValueError, match=f"Column 'v' .*{cause}.*inputs='matrix'"):
        to_onnx(fitted(training, max_depth=1, **settings), inputs="columns")


def test_bad_arguments_are_refused():
    model = gpuforest.DecisionTreeRegressor(kernels="portable").fit({"": [1, 2]}, [1, 2])
    with pytest.raises(ValueError, match="has no name"):
        to_onnx(model, inputs="columns")
    with pytest.raises(ValueError, match="inputs must be 'matrix' or 'columns'"):
        to_onnx(model, inputs="frame")
