"""ForestImputer: what it fills, what it leaves alone, and where it fits in."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import ForestImputer, export, inspection
from gpuforest._estimators import column_forests
from tests.backends import CPU
from tests.estimators.family import build
from tests.storage.files import closed, opened


def imputer(backend=CPU, **settings):
    return build(ForestImputer, backend, **settings)


def related(n_rows, seed=0):
    """A table in which any column tells much about the others."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n_rows)
    columns = {
        "x": x + rng.normal(0, 0.1, n_rows),
        "square": x**2,
        "third": np.array(["low", "mid", "top"])[(x * 0.3).astype(int)],
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((10 * x).round(), "D"),
        "count": pd.array((3 * x).astype(int), "Int16"),
    }
    return pd.DataFrame(columns)


def holed(X, seed=0):
    return X.mask(np.random.default_rng(seed).random(X.shape) < 0.2)


@pytest.mark.parametrize("is_complete", [False, True])
def test_new_rows_are_filled_near_the_truth(is_complete):
    training, truth = related(400), related(200, seed=1)
    model = imputer(n_estimators=20).fit(training if is_complete else holed(training))
    new = holed(truth, seed=2)
    filled, blank = model.transform(new), new.isna()
    assert abs(filled["x"] - truth["x"])[blank["x"]].mean() < 0.25  # The mean would be off by 2.5.
    assert (filled["third"] == truth["third"])[blank["third"]].mean() > 0.9
    assert abs(filled["day"] - truth["day"])[blank["day"]].mean() < pd.Timedelta(days=3)
    assert abs(filled["count"] - truth["count"])[blank["count"]].mean() < 1
    pd.testing.assert_frame_equal(filled.mask(blank), new)


def test_a_row_does_not_depend_on_its_batch():
    X = holed(related(60))
    X.iloc[0] = None
    model = imputer().fit(X)
    whole = model.transform(X)
    pd.testing.assert_frame_equal(
        pd.concat(model.transform(X[at : at + 1]) for at in X.index), whole
    )
    records = [
        {k: None if pd.isna(v) else v for k, v in row.items()} for _, row in X[:9].iterrows()
    ]
    expected = whole[:9].to_dict("records")
    assert list(map(model.transform, records)) == model.transform(records) == expected
    # pandas gives a blank column the type of objects or floats, whatever it stands for.
    for blank in (None, np.nan):
        row = pd.DataFrame({name: [blank] for name in X})
        assert model.transform(row).to_dict("records") == expected[:1]


def test_one_seed_gives_one_result(backend):
    X = holed(related(40)[["x", "square"]]).to_numpy(np.float32)
    X = np.column_stack([X, np.where(np.arange(40) % 7, X[:, 1] > 30, np.nan).astype(np.float32)])
    settings = {"n_estimators": 2, "max_depth": 2, "categorical_features": [2]}
    expected = imputer(**settings).fit_transform(X)
    model = imputer(backend, max_memory=2**22, **settings).fit(backend.array(X))
    found = backend.call(model.transform, X)
    assert found.dtype == np.float32
    assert model.device_.startswith(backend.device)
    np.testing.assert_array_equal(found, expected)
    assert not np.array_equal(imputer(random_state=1, **settings).fit_transform(X), expected)


def test_one_column_gets_its_weighted_mean_or_its_commonest_category():
    numbers, weights = np.array([[1.0], [np.nan], [5.0], [np.inf], [90.0]]), [3, 1, 1, 1, 0]
    filled = imputer().fit_transform(numbers, sample_weight=weights)
    assert filled[:, 0].tolist() == [1.0, 2.0, 5.0, np.inf, 90.0]
    words = [["a"], ["b"], ["b"], [None]]
    assert imputer().fit_transform(words)[3, 0] == "b"
    assert imputer().fit_transform(words, sample_weight=[3, 1, 1, 1])[3, 0] == "a"


@pytest.mark.parametrize("value", [0.1, 1.7e308, -1e-310])
def test_a_constant_column_gets_its_value(value):
    X = np.array([[value, 1], [value, 2], [np.nan, 3], [value, 4]])
    assert imputer(n_estimators=7).fit_transform(X)[2, 0] == value


def test_a_row_of_zero_weight_has_no_effect():
    X, weights = holed(related(60)), np.arange(60) % 3
    X.loc[0, "third"] = "stray"
    expected = imputer().fit(X[weights > 0], sample_weight=weights[weights > 0]).transform(X)
    pd.testing.assert_frame_equal(imputer().fit_transform(X, sample_weight=weights), expected)


def test_trees_draw_whole_groups():
    groups = np.arange(40) // 20
    X = np.column_stack([10.0 * groups, np.where(groups, np.nan, 7)])
    model = imputer(n_estimators=1, max_samples=1).fit(X, groups=groups)
    assert model.transform([[np.nan, np.nan]]).tolist() in ([[0, 7]], [[10, 7]])
    with pytest.raises(ValueError, match="groups has 3 labels"):
        model.fit(X, groups=[1, 2, 3])


@pytest.mark.filterwarnings("ignore:Column 'id' holds text")
def test_ids_and_empty_columns_are_left_with_a_warning():
    X = holed(related(50)).assign(id=[None, *(f"n{at}" for at in range(49))], empty=np.nan)
    model = imputer().fit(X)
    with pytest.warns(UserWarning, match="is not filled") as caught:
        filled = model.transform(X)
    assert [str(each.message) for each in caught] == [
        "Column 'id' is not filled: its training values were nearly all different, as IDs are.",
        "Column 'empty' is not filled: training had no finite value for it.",
    ]
    pd.testing.assert_frame_equal(filled[["id", "empty"]], X[["id", "empty"]])
    assert filled.isna().sum().tolist() == [0, 0, 0, 0, 0, 1, 50]
    assert model.transform(X[1:].assign(empty="now"))["empty"].eq("now").all()
    summary = repr(model.summary())
    assert "Nothing: training had no finite value" in summary
    assert "One of 3 categories" in summary


def test_max_samples_may_exceed_a_columns_known_rows():
    X = holed(related(30))
    expected = imputer().fit_transform(X)
    pd.testing.assert_frame_equal(imputer(max_samples=30).fit_transform(X), expected)


def test_only_the_commonest_categories_are_candidates(monkeypatch):
    monkeypatch.setattr(column_forests, "MOST_CLASSES", 2)
    X = pd.DataFrame({"x": [0, 0, 5, 5, 6, 6, 5], "word": [*"aacc", "b", None, "c"]})
    assert imputer(min_samples_split=2).fit_transform(X)["word"].tolist() == [*"aaccbcc"]


def test_more_rows_give_no_more_leaves():
    X = np.random.default_rng(0).random((80_000, 2))
    sections = (imputer(n_estimators=1).fit(X[:n]).summary().sections for n in (20_000, 80_000))
    few, many = (int(own[2].rows[0][1].replace(",", "")) for own in sections)
    assert 1000 < many < 1.1 * few < 3000


def test_columns_stay_where_they_are_unless_scikit_learn_names_them():
    X = holed(related(30)).set_axis(np.arange(30) // 2)
    model, other = imputer().fit(X), X[X.columns[::-1]].assign(extra=np.nan)
    expected = model.transform(X)
    pd.testing.assert_frame_equal(model.transform(other), expected.reindex(columns=other.columns))
    pd.testing.assert_frame_equal(model.set_output(transform="pandas").transform(other), expected)
    assert model.transform(other.to_dict("records"))["x"].tolist() == expected["x"].tolist()
    with pytest.raises(ValueError, match="lacks columns that ForestImputer was fitted with: 'x'"):
        model.transform(X.drop(columns="x"))


def test_in_a_pipeline():
    truth = related(80)
    step = make_column_transformer((imputer(), ["x", "square"]))
    pipeline = make_pipeline(step, LinearRegression()).set_output(transform="pandas")
    assert pipeline.fit(holed(truth), truth["x"]).score(holed(truth), truth["x"]) > 0.85
    assert list(pipeline[-1].feature_names_in_) == ["forestimputer__x", "forestimputer__square"]
    filled = imputer().set_output(transform="pandas").fit_transform([[1.0, 2], [np.nan, 2]])
    assert filled.to_dict("list") == {"x0": [1, 1], "x1": [2, 2]}


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    results = check_estimator(ForestImputer(2), on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 40


def saved(model):
    gpuforest.save(model, file := io.BytesIO())
    return file.getvalue()


def test_a_stored_model_fills_the_same():
    X = holed(related(40).assign(bin=lambda X: pd.cut(X["x"], 3)))
    X["day"] = X["day"].dt.tz_localize("Europe/Oslo")
    model = imputer().fit(X).set_output(transform="pandas")
    for copy in (gpuforest.load(io.BytesIO(saved(model))), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.transform(X), model.transform(X))


def test_a_cell_that_only_code_could_restore_is_not_saved():
    X = np.array([[type("Label", (str,), {})("a")]], object)
    with pytest.raises(ValueError, match="cannot be saved: it holds a Label"):
        saved(imputer().fit(X))


def test_the_partitions_of_a_dask_frame():
    X = holed(related(40))
    model, frame = imputer().fit(X), pytest.importorskip("dask.dataframe").from_pandas(X, 2)
    filled = frame.map_partitions(model.transform, meta=frame).compute(scheduler="sync")
    pd.testing.assert_frame_equal(filled, model.transform(X), check_dtype=False)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("column", 9, "for no column"), ("column", 2, "match its column"), ("cells", [], "cells")],
)
def test_an_altered_file_is_refused(key, value, message):
    document, tensors = opened(saved(imputer().fit(related(20))))
    document["parts"]["forests"][0]["fields"][key] = value
    with pytest.raises(ValueError, match=message):
        gpuforest.load(io.BytesIO(closed(document, tensors)))


def test_what_does_not_apply_is_refused():
    X = np.eye(3)
    model = imputer().fit(X)
    for call in (export.to_onnx, export.to_text, export.to_sklearn, inspection.impurity_importance):
        with pytest.raises(TypeError, match="a forest for each column"):
            call(model)
    with pytest.raises(TypeError, match="a forest for each column"):
        inspection.shap_values(model, X)
    with pytest.raises(TypeError, match=r"Pass X\.toarray"):
        model.fit(scipy.sparse.csr_array(X))
    with pytest.raises(ValueError, match="'n_sweeps' parameter of ForestImputer"):
        imputer(n_sweeps=0).fit(X)
    np.testing.assert_array_equal(model.transform(X), X)
    assert not np.shares_memory(model.transform(X), X)
    with pytest.raises(TypeError, match="cannot be fitted on a cluster"):
        pytest.importorskip("gpuforest.dask").fit(model, X)
