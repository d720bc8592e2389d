import functools
import io
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest._tables import profile

pd = pytest.importorskip("pandas")

ROW = np.arange(120)
CLEAN = pd.DataFrame(
    {
        "area": np.where(ROW % 4 == 0, np.nan, ROW / 2).astype(np.float32) + np.float32(0.1),
        "town": np.array(["Lima", "Oslo", None, "May 2", "36 months"], object)[ROW % 5],
        "sold": pd.date_range("2024-03-01", periods=120),
        "size": pd.Categorical.from_codes(ROW % 3, ["S", "M", "L"], ordered=True),
        "wait": pd.to_timedelta(ROW, "min"),
        "zip": pd.Categorical([f"{code:05d}" for code in ROW % 20]),
    }
)
KINDS = [
    name + task for name in ("RandomForest", "DecisionTree") for task in ("Classifier", "Regressor")
]


def tree_on(X, **options):
    with warnings.catch_warnings(action="ignore"):
        model = gpuforest.DecisionTreeRegressor(max_depth=1, kernels="portable")
        return model.fit(X, np.arange(X.shape[0]), **options)


def section(model, title, **options):
    found = [each for each in model.summary(**options).sections if each.title == title]
    return {name: rest for each in found for name, *rest in each.rows}


@pytest.mark.parametrize("kind", [*KINDS, "RandomForestQuantileRegressor", "IsolationForest"])
def test_every_kind_of_model_has_a_summary_that_survives_storing(kind):
    model = getattr(gpuforest, kind)(random_state=0, kernels="portable")
    with pytest.raises(NotFittedError):
        model.summary()
    if "Forest" in kind:
        model.set_params(n_estimators=3)
    model.fit(CLEAN, ROW % 3 if is_classifier(model) else ROW)
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    sizes = section(model, "Trees")
    assert sizes["Depth"][0].endswith(str(max(tree.max_depth for tree in trees)))
    assert sizes["Leaves"][0].endswith(str(max(tree.n_leaves for tree in trees)))
    assert "random_state=0" in section(model, "Settings")["Set"][0]
    gpuforest.save(model, file := io.BytesIO())
    for copy in (gpuforest.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        assert str(copy.summary()) == str(model.summary())


def test_each_column_is_shown_as_it_was_read():
    model = tree_on(CLEAN)
    columns = section(model, "Columns")
    assert columns["area"] == ["number", "25.0%", "0.6 to 59.6"]
    assert columns["town"] == [
        "category",
        "20.0%",
        "4 categories: '36 months', 'Lima', 'May 2', 'Oslo'",
    ]
    assert columns["sold"][0].startswith("date")
    assert columns["sold"][1:] == ["0%", "2024-03-01 to 2024-06-28"]
    assert columns["size"] == ["ordered category", "0%", "3 categories: 'S' < 'M' < 'L'"]
    assert columns["wait"] == ["duration", "0%", "0 days to 01:59:00"]
    assert not section(model, "Columns to check")
    weighted = tree_on(CLEAN, sample_weight=ROW % 4)
    assert section(weighted, "Columns")["area"][1] == "0%"
    assert section(weighted, "Training")["Rows"] == ["90"]


@pytest.mark.parametrize(
    ("values", "doubt"),
    [
        ([f"${n:,}" for n in ROW % 30 + 990], "looks like numbers"),
        ([f"{n},5 kg" for n in ROW % 30], "looks like numbers"),
        ([f"{n % 12 + 1}/3/2024" for n in ROW], "looks like dates"),
        ([f"{n % 28 + 1} March 2024" for n in ROW], "looks like dates"),
        ([f"C-{n}" for n in ROW], "unique"),
        (["?", "a", "b"] * 40, r"\('\?'\) were read as categories"),
        (["Yes", "yes ", "No"] * 40, "'Yes', 'yes '"),
        (["?", *map(str, ROW[1:] / 7)], r"\('\?'\) were read as missing"),
        (ROW + 1, "row number"),
        (np.where(ROW % 9, ROW, -999), "-999 may stand for"),
        (np.full(120, 3), "only one value"),
        (np.full(120, np.nan), "no values"),
    ],
)
def test_a_misread_column_is_pointed_out(values, doubt):
    doubts = section(tree_on(CLEAN.assign(odd=values)), "Columns to check")
    assert list(doubts) == ["odd"]
    assert re.search(doubt, doubts["odd"][0])


def test_large_tables_are_sampled_and_cut_short(monkeypatch):
    wide = tree_on(np.random.default_rng(0).random((3, 1200)))
    assert len(section(wide, "Columns")) == 100
    assert len(section(wide, "Columns", max_rows=None)) == 1000
    assert "900 more" in str(wide.summary())
    assert section(tree_on(sparse.eye_array(4).tocsr()), "Columns")["x3"] == ["number", "", ""]
    monkeypatch.setattr(profile, "_MOST_ROWS", 100)
    monkeypatch.setattr(profile, "_SAMPLED_ROWS", 50)
    assert "come from 50 sampled rows" in str(tree_on(CLEAN).summary())
    with pytest.raises(ValueError, match="max_rows must be"):
        wide.summary(0)


def test_arrays_of_any_backend(backend):
    X = np.array([[1.0], [np.nan], [3.0], [4.0]])
    model = backend.fit(backend.regressor(2, max_depth=1), X, np.arange(4.0))
    assert section(model, "Columns") == {"x0": ["number", "25.0%", "1 to 4"]}


def test_a_notebook_shows_names_and_categories_as_text():
    markup = "<img src=x onerror=alert(1)>"
    X = pd.DataFrame({markup: [markup, "a\nb"], "契約": [1, 2], "$x$" + "y" * 50: [3, 5]})
    model = gpuforest.DecisionTreeClassifier(kernels="portable")
    assert "Read as" not in model._repr_html_()
    model.fit(X, [markup, "b"])
    for page in (model.summary()._repr_html_(), model._repr_mimebundle_()["text/html"]):
        assert "<img" not in page
        assert "&lt;img src=x onerror=alert(1)&gt;</td>" in page
        assert page.startswith('<div class="tex2jax_ignore')
    *_, wide, long_name, rest = str(model.summary()).splitlines()
    assert long_name == "  $x$" + "y" * 50
    assert rest.index("number") == wide.index("number") + 2  # Each of the two letters is wide.
    with config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


@pytest.mark.parametrize(
    ("scorer", "labels", "name", "positive"),
    [
        ("f1", ["left", "stayed"], "f1 of class 'stayed'", "stayed"),
        ("f1", [1, 2], "f1 of class 1", 1),
        ("f1", [False, True], "f1 of class True", True),
        (metrics.f1_score, [0, 1], "f1_score of class 1", 1),
        (
            metrics.make_scorer(metrics.f1_score, pos_label="a"),
            ["a", "b"],
            "f1_score of class 'a'",
            "a",
        ),
        (functools.partial(metrics.f1_score, pos_label=0), [0, 1], "f1_score of class 0", 0),
        ("f1_macro", [0, 1], "f1_macro", None),
        (True, [0, 1], "accuracy", None),
    ],
)
def test_a_binary_scorer_says_which_class_it_scored(scorer, labels, name, positive):
    y = np.array(labels)[(ROW % 7 > 1).astype(int)]
    model = gpuforest.RandomForestClassifier(25, oob_score=scorer, max_depth=2, random_state=0)
    model.fit(np.c_[ROW % 7 + ROW % 3], y).set_params(oob_score=True)
    assert model.oob_metric_ == name
    assert section(model, "Out of bag") == {name: [f"{model.oob_score_:.4g}"]}
    if positive is not None:
        predicted = model.classes_[model.oob_decision_function_.argmax(axis=1)]
        assert model.oob_score_ == metrics.f1_score(y, predicted, pos_label=positive)


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("storage/version_1/*.gpuforest")),
    ids=lambda path: path.stem,
)
def test_a_model_of_the_first_release(path):
    model = gpuforest.load(path)
    assert len(section(model, "Columns")) == model.n_features_in_
    assert "recorded no missing values or ranges" in model._repr_html_()
