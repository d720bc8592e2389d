"""A rare, absent or new category is not a missing value. In an isolation forest it is unusual."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from gpuforest import IsolationForest
from gpuforest.export import to_text
from gpuforest.inspection import partial_dependence, shap_values
from tests.backends import CPU
from tests.estimators.family import build
from tests.trees import assert_same_forest

WOOD = np.array(["ash", "elm", "elm", "elm", None] * 40)
HARDNESS = np.tile([0.0, 10, 10, 10, 70], 40)


def one_tree(**settings):
    return gpuforest.DecisionTreeRegressor(random_state=0, **settings)


def employers(n_rows=900):
    """Thinly filled categories, of which only being missing matters."""
    rng = np.random.default_rng(0)
    is_missing = rng.random(n_rows) < 0.1
    names = np.where(
        is_missing, None, rng.integers(0, 300, n_rows).astype(str).astype(object) + "e"
    )
    X = pd.DataFrame({"employer": names, "x": rng.random(n_rows)})
    return X, 100.0 * is_missing + rng.normal(size=n_rows)


@pytest.mark.parametrize("max_depth", [1, 2, None])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_rare_categories_do_not_get_the_prediction_of_missing_values(max_depth, n_outputs):
    X, y = employers()
    y = np.column_stack([y, -y]) if n_outputs == 2 else y
    model = CPU.regressor(30, max_features=2, max_depth=max_depth, oob_score=True)
    model.fit(X[:600], y[:600])
    assert min(model.oob_score_, model.score(X[600:], y[600:])) > 0.99


@pytest.mark.parametrize("max_depth", [2, None])
def test_extra_trees_treat_a_new_category_like_a_known_one(max_depth):
    X, y = employers()
    model = build(gpuforest.ExtraTreesRegressor, n_estimators=200, max_depth=max_depth).fit(X, y)
    known = model.predict(X.dropna()).mean()
    new, missing = model.predict({"employer": ["new", None], "x": [0.5, 0.5]})
    assert abs(new - known) < 3
    assert missing > 50


@pytest.mark.parametrize(
    "container", [dict, pd.DataFrame, lambda X: pd.DataFrame(X, dtype="category")]
)
def test_only_what_stands_for_no_value_is_missing(container):
    model = one_tree().fit({"wood": WOOD}, HARDNESS)
    woods, expected = ["yew", None, "", "N/A", "ash"], [10, 70, 70, 70, 0]
    assert_allclose(model.predict(container({"wood": woods})), expected, atol=1e-12)
    assert_allclose([model.predict({"wood": wood})[0] for wood in woods], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("order", "new", "expected"),
    [(["low", "mid", "high"], "other", 1), ([10, 20, 30], 35, 2), (["b", "d", "f"], "a", 0)],
)
def test_a_new_ordered_category_takes_its_place_by_value_or_the_middle(order, new, expected):
    column = pd.Categorical([*order, None] * 10, order, ordered=True)
    model = one_tree().fit(pd.DataFrame({"grade": column}), [0, 1, 2, 50] * 10)
    assert_allclose(model.predict({"grade": [new, None]}), [expected, 50], atol=1e-12)
    result = partial_dependence(model, {"grade": [new, order[1]]}, "grade")
    assert result.grid_values[0].tolist() == [order[1]]


def test_analyses_tell_a_new_category_from_a_missing_value():
    X = {"wood": WOOD, "x": np.zeros(200)}
    model, rows = one_tree().fit(X, HARDNESS), {"wood": ["yew", None, "ash"], "x": [0, 0, 0]}
    result = shap_values(model, rows)
    assert_allclose(result.values[:, 0] + result.base_values, [10, 70, 0], atol=1e-9)
    assert result.feature_values("wood").tolist() == [None, None, "ash"]
    assert partial_dependence(model, rows, "wood").grid_values[0].tolist() == ["ash"]
    assert_allclose(partial_dependence(model, rows, "x").average, 80 / 3)


def test_a_drawing_shows_where_missing_values_go():
    model = one_tree(max_depth=1).fit({"wood": WOOD}, np.tile([9.0, 0, 0, 0, 9], 40))
    assert "wood = 'ash' or missing" in to_text(model)
    assert "wood is missing" in to_text(model.fit({"wood": WOOD}, HARDNESS))


def ports(chances, dtype="category", n_rows=3000):
    rng = np.random.default_rng(0)
    number = rng.choice(len(chances), n_rows, p=np.divide(chances, sum(chances)))
    port = pd.Series([f"port {n}" for n in number], dtype=dtype)
    return pd.DataFrame({"port": port, "x": rng.normal(size=n_rows)})


@pytest.mark.parametrize("chances", [[70, 29, 1], [1, 29, 70], [1, 1], [1] * 200])
@pytest.mark.parametrize("dtype", ["category", pd.CategoricalDtype(ordered=True)])
def test_a_new_category_is_more_unusual_than_any_known_one(chances, dtype):
    X = ports(chances, dtype)
    model = IsolationForest(random_state=0).fit(X)
    rows = pd.DataFrame({"port": [*X["port"].unique(), "new"], "x": 0.0})
    *known, new = model.score_samples(rows)
    assert new < min(*known, -0.7)
    assert model.predict({"port": "new", "x": 0.0}) == -1


def test_a_category_that_most_samples_lack_is_unusual():
    model = IsolationForest(random_state=0).fit(ports([900, 99, 1]))
    common, scarce, rare = model.score_samples(
        {"port": [f"port {n}" for n in range(3)], "x": [0] * 3}
    )
    assert rare < scarce < common


@pytest.mark.parametrize("n_ports", [200, 100_000])
def test_many_categories_do_not_make_ordinary_rows_unusual(n_ports):
    X = ports([1] * n_ports)
    X.loc[:4, "x"] = 9.0
    model = IsolationForest(random_state=0).fit(X[:2000])
    is_flagged = model.predict(X) == -1
    assert is_flagged[:5].all()
    assert max(is_flagged[:2000].mean(), is_flagged[2000:].mean()) < 0.3


def test_the_leaf_for_new_categories_on_each_backend(backend, tmp_path):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 9, 300), rng.normal(size=300)])
    X[::11, 0] = np.nan
    settings = {"categorical_features": [0], "max_samples": 40}
    model = build(IsolationForest, backend, **settings).fit(backend.array(X))
    assert_same_forest(model, build(IsolationForest, **settings).fit(X))
    rows = np.array([[99, 0], [np.nan, 0], [3, 0]])
    lengths = backend.call(model.predict_trees, rows)
    assert (lengths == 1).any(axis=1).tolist() == [True, False, False]
    result = shap_values(model, rows)
    assert_allclose(result.values.sum(axis=1) + result.base_values, lengths.mean(axis=1))
    assert "x[0] is new  [0 rows; path length 1]" in to_text(model, tree=int(lengths[0].argmin()))
    gpuforest.save(model, tmp_path / "model")
    assert_array_equal(gpuforest.load(tmp_path / "model").predict_trees(rows), lengths)
