"""Tables, names and labels as people really load them."""

import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score

import gpuforest
from gpuforest import export, inspection
from tests.backends import CPU
from tests.tables.reading import LIBRARIES, frame
from tests.trees import assert_same_forest

pd = pytest.importorskip("pandas")


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def saved_and_loaded(model, tmp_path):
    gpuforest.save(model, tmp_path / "model")
    return gpuforest.load(tmp_path / "model")


def test_a_csv_file_with_markers_gives_the_forest_of_the_clean_table(backend, tmp_path):
    values = uniform(200, 3)
    clean = pd.DataFrame({"price": values[:, 0].round(3), "age": (70 * values[:, 1]).round()})
    clean["sold"] = pd.Timestamp("2020") + pd.to_timedelta((400 * values[:, 2]).round(), "D")
    clean.iloc[5] = None
    text, y = pd.read_csv(io.StringIO(clean.to_csv(index=False, na_rep="?"))), values.sum(axis=1)
    with pytest.warns(UserWarning, match=r"missing: '\?'") as caught:
        model = backend.regressor(2, max_depth=4).fit(text, y)
    assert [str(each.message).split()[1] for each in caught] == ["'price'", "'age'", "'sold'"]
    assert {each.filename for each in caught} == {__file__}
    expected = CPU.regressor(2, max_depth=4).fit(clean, y)
    assert_same_forest(model, expected)
    assert export.to_text(model) == export.to_text(expected)
    for X in (text, clean, text[:9].to_dict("records")):
        predicted = saved_and_loaded(model, tmp_path).predict(X)
        np.testing.assert_allclose(predicted, expected.predict(clean)[: len(X)], 1e-12)


@pytest.mark.parametrize("n_values", [25, 120])
def test_whole_numbers_as_text_give_the_forest_of_the_right_type(n_values):
    rng = np.random.default_rng(0)
    typed = pd.DataFrame(rng.integers(0, n_values, (1500, 2)), columns=["age", "shop"])
    y = 3 * typed["age"] / n_values + rng.normal(size=n_values)[typed["shop"]]
    text = typed.astype(str)
    model = CPU.regressor(3).fit(text, y)
    assert model.is_categorical_.tolist() == [False, True]
    assert_same_forest(
        model, CPU.regressor(3).fit(typed.assign(shop=text["shop"].astype("category")), y)
    )
    np.testing.assert_array_equal(model.predict(typed), model.predict(text))


def test_partial_dependence_takes_points_as_text():
    X = {"day": ["2024-01-01", "2024-01-05"] * 5, "city": ["Oslo", "Rome"] * 5}
    model = CPU.regressor(1, bootstrap=False).fit(X, [0, 1] * 5)
    points = {"day": ["2024-01-02", "2024-01-04"], "city": ["oslo", "ROME"]}
    result = inspection.partial_dependence(model, X, ["day", "city"], custom_values=points)
    np.testing.assert_array_equal(result.grid_values[0], np.array(points["day"], "M8[D]"))
    assert result.grid_values[1].tolist() == ["Oslo", "Rome"]
    assert result.average[0].diagonal().tolist() == [0, 1]


DECIMALS = (10 * uniform(600, 3)).round(1)


def test_a_fit_on_float32_gives_the_same_decimals_in_float64_the_same_leaves(backend):
    model = backend.fit(backend.regressor(2), DECIMALS[:80].astype("f4"), uniform(80))
    leaves = backend.call(model.apply, DECIMALS.astype("f4"))
    np.testing.assert_array_equal(backend.call(model.apply, DECIMALS), leaves)
    np.testing.assert_array_equal(model.apply(sparse.csr_array(DECIMALS)), leaves)
    np.testing.assert_array_equal(model.apply([[1e300] * 3]), model.apply([[np.inf] * 3]))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_only_the_float32_columns_of_a_frame_are_rounded(dtype, library, tmp_path):
    wide = pd.DataFrame(DECIMALS, columns=["a", "b", "c"])
    mixed = wide.astype({"a": dtype, "c": dtype})
    model = saved_and_loaded(CPU.regressor().fit(mixed[:80], uniform(80)), tmp_path)
    expected = np.where([True, False, True], DECIMALS.astype("f4"), DECIMALS)
    for rows in (wide, wide[:1], wide.astype(str)):
        encoded = export.encode(model, frame(library, rows.to_dict("list")))
        np.testing.assert_array_equal(encoded, expected[: len(rows)])
    with pytest.warns(UserWarning, match="feature names"):
        encoded = export.encode(model, sparse.csr_array(DECIMALS))
    np.testing.assert_array_equal(encoded.toarray(), expected)


YEARS = pd.DataFrame(uniform(60, 4), columns=[2019, 2020, 2021, 2022])


def test_whole_numbers_are_column_names():
    X = YEARS[[2019, 2020, 2021]]
    model = CPU.regressor().fit(X, X[2020])
    for other in (YEARS.iloc[:, ::-1], YEARS.iloc[:, ::-1].rename(columns=str)):
        np.testing.assert_array_equal(model.predict(other), model.predict(X))
    for other in (YEARS.iloc[:, 1:], YEARS.iloc[:, 1:].rename(columns=str)):
        with pytest.raises(ValueError, match=r"lacks columns.*2019"):
            model.predict(other)
    for other in (X.to_numpy(), pd.DataFrame(X.to_numpy()), X.set_axis([*"abc"], axis=1)):
        with pytest.warns(UserWarning, match="2019, 2020, 2021 are matched by position"):
            np.testing.assert_array_equal(model.predict(other), model.predict(X))


def test_settings_and_analyses_take_whole_numbers_as_names():
    model = CPU.regressor(categorical_features=[2021, "2019"], monotonic_cst={"2020": 1})
    model.fit(YEARS, YEARS[2020])
    assert model.is_categorical_.tolist() == [True, False, True, False]
    assert model[0].monotonic_cst == (0, 1, 0, 0)
    assert inspection.partial_dependence(model, YEARS, 2020).feature_names.tolist() == ["2020"]
    values = inspection.shap_values(model, YEARS).feature_values(2022)
    np.testing.assert_array_equal(values, YEARS[2022])


def test_a_number_that_is_one_columns_name_and_anothers_position_is_named():
    X = YEARS.set_axis([1, 2, 3, 4], axis=1)
    with pytest.warns(UserWarning, match="1 is both the name of one column and the position"):
        model = CPU.regressor(categorical_features=[1]).fit(X, X[1])
    assert model.is_categorical_.tolist() == [False, True, False, False]
    with pytest.warns(UserWarning, match="3 is both"):
        inspection.partial_dependence(model, X, 3)
    model = CPU.regressor(categorical_features=["1", 4]).fit(X, X[1])
    assert model.is_categorical_.tolist() == [True, False, False, True]


def test_names_are_not_looked_up_by_scanning():
    class Counted(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Counted.comparisons += 1
            return str.__eq__(self, other)

    names = [f"c{at}" for at in range(300)]
    keys = list(map(Counted, names))
    settings = {"categorical_features": keys[:150], "monotonic_cst": dict.fromkeys(keys[150:], 1)}
    CPU.regressor(1, **settings).fit({name: [0, 1] for name in names}, [0, 1])
    assert 0 < Counted.comparisons <= 3 * len(names)


def test_a_name_may_repeat_among_columns_that_the_model_does_not_use():
    X, ids = pd.DataFrame({"x": uniform(30)}), pd.DataFrame({"id": range(30)})
    model, wider = CPU.regressor().fit(X, X["x"]), pd.concat([ids, X, ids], axis=1)
    arrow = pytest.importorskip("pyarrow").table([ids["id"], X["x"], ids["id"]], ["id", "x", "id"])
    for other in (wider, wider.astype(float), wider[:1], arrow):
        np.testing.assert_array_equal(model.predict(other), model.predict(X)[: len(other)])
    with pytest.raises(ValueError, match=r"repeats \['x'\]"):
        model.predict(pd.concat([X, ids, X], axis=1))


def test_settings_as_a_series_go_by_its_index(tmp_path):
    X = pd.DataFrame(uniform(40, 3), columns=["up", "down", "kind"])
    model = CPU.regressor(
        monotonic_cst=pd.Series({"down": -1, "up": 1}),
        categorical_features=pd.Series({"kind": True, "up": False, "down": False}),
    ).fit(X, X["up"])
    for own in (model, saved_and_loaded(model, tmp_path).fit(X, X["up"])):
        assert own[0].monotonic_cst == (1, -1, 0)
        assert own.is_categorical_.tolist() == [False, False, True]
    by_position = CPU.regressor(monotonic_cst=pd.Series([-1, 1, 0])).fit(X, X["up"])
    assert by_position[0].monotonic_cst == (-1, 1, 0)


def test_a_dict_from_a_frame():
    X = pd.DataFrame({"a": uniform(12), "b": ["u", "v", None] * 4}, index=range(30, 18, -1))
    model, nested = CPU.regressor().fit(X, X["a"]), X.to_dict()
    nested["b"] = dict(sorted(nested["b"].items()))
    assert_same_forest(CPU.regressor().fit(nested, X["a"]), model)
    np.testing.assert_array_equal(model.predict(nested), model.predict(X))
    for orient in ("index", "split"):
        with pytest.raises(ValueError, match=r"lacks columns|rows|features"):
            model.predict(X.to_dict(orient))


@pytest.mark.parametrize(
    "model",
    [CPU.regressor(), CPU.classifier(), gpuforest.RandomForestQuantileRegressor(5)],
    ids=lambda model: type(model).__name__,
)
def test_the_same_index_in_another_order_is_named(model):
    X = pd.DataFrame({"x": uniform(30)}, index=[f"r{at}" for at in range(30)])
    y = (X["x"] > 0.5) + 1
    model.fit(X, y, y).score(X, y.reset_index(drop=True))  # Neither gets a warning.
    for method in (model.fit, model.score):
        with pytest.warns(UserWarning, match="^y has the same index as X, but in another order"):
            method(X, y[::-1])
        with pytest.warns(UserWarning, match="^sample_weight has the same index"):
            method(X, y, y[::-1])


def test_a_dict_of_series_in_different_orders_is_named():
    column = pd.Series([1, 2, 3], index=["a", 1, (1, 2)])
    with pytest.warns(UserWarning, match=r"^X\['b'\] has the same index as X\['a'\]"):
        CPU.regressor().fit({"a": column, "b": column[::-1]}, column)


@pytest.mark.parametrize(
    ("fitted", "scored", "cause"),
    [
        (pd.Series(["0", "1"]), [0, 1], "number labels such as 0.*text labels such as '0'"),
        ([0, 1], pd.Series(["0", "1"]), "text labels"),
        (["a", "b"], [b"a", b"b"], "bytes labels"),
        ([[0, 1], [1, 0]], [["0", "1"], ["1", "0"]], "text labels"),
        (["a", "b"], ["a", None], "missing label"),
        ([0.0, 1.0], [0.0, np.nan], "missing label"),
        ([0.0, 1.0], [0.1, 0.9], "continuous"),
        ([0, 1], [[0, 1], [1, 0]], "shape"),
    ],
)
def test_score_checks_its_labels(fitted, scored, cause):
    model = CPU.classifier(1, bootstrap=False).fit([[0], [1]], fitted)
    with pytest.raises(ValueError, match=cause):
        model.score([[0], [1]], scored)


def test_score_matches_labels_by_value_and_counts_a_new_class_as_wrong():
    model = CPU.classifier(1, bootstrap=False).fit([[0], [1]], [0, 1])
    for y in ([False, True], [0.0, 1.0], np.array([0, 1], object)):
        assert model.score([[0], [1]], y) == 1
    assert model.score([[0], [1]], [0, 7]) == 0.5


@pytest.mark.parametrize("labels", [[3, 7], [False, True], [1.0, 2.0], [[1, 2], [2, 1]]])
def test_numbers_held_as_objects_are_predicted_as_numbers(labels):
    model = CPU.classifier(1, bootstrap=False).fit([[0], [1]], np.array(labels, object))
    predicted = model.predict([[0], [1]])
    np.testing.assert_array_equal(predicted, labels, strict=True)
    assert accuracy_score(np.ravel(labels), predicted.ravel()) == 1


@pytest.mark.parametrize("setting", ["balanced", "balanced_subsample", [{0: 1e-3, 1: 9}] * 400])
def test_class_weights_of_hundreds_of_outputs_stay_in_range(setting):
    X, Y = uniform(300, 2), (uniform(300, 400) < 0.01).astype(int)
    Y[:20] = 1
    model = CPU.classifier(1, class_weight=setting, max_depth=2).fit(X, Y)
    np.testing.assert_allclose(np.sum(model.predict_proba(X[:5]), axis=2), 1)
    assert model[0].tree_.n_node_samples[0] > 150  # No weight was rounded to zero.


@pytest.mark.parametrize(
    "later",
    [[1.5, 2.5], ["low", "high"], ["2024-01-01", "2024-06-01"], np.array([1, 2], "M8[D]")],
)
def test_a_warm_start_uses_a_column_that_was_empty(later, tmp_path):
    first = pd.DataFrame({"noise": uniform(20), "sensor": np.nan})
    second, y = first.assign(sensor=np.tile(later, 10)).iloc[:, ::-1], np.tile([0.0, 1], 10)
    model = CPU.regressor(1, warm_start=True, bootstrap=False, max_features=None).fit(first, y)
    before = model.predict_trees(second)
    model = saved_and_loaded(model.set_params(n_estimators=2).fit(second, y), tmp_path)
    np.testing.assert_array_equal(model.predict_trees(second), np.c_[before, y])


def test_a_warm_start_learns_new_categories():
    model = CPU.regressor(1, warm_start=True, bootstrap=False).fit({"c": ["m", "z"]}, [1, 2])
    later = {"c": ["M", "z", "a", "q", None]}
    before = model.predict_trees(later)
    model.set_params(n_estimators=2).fit(later, np.arange(5))
    np.testing.assert_array_equal(model.predict_trees(later), np.c_[before, np.arange(5)])
