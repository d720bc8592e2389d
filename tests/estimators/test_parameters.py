"""What each parameter means, and what it refuses. The limits also face the reference elsewhere."""

import numpy as np
import pytest

from gpuforest import RandomForestClassifier, RandomForestRegressor
from tests.backends import CPU
from tests.cases import plain_table
from tests.trees import assert_same_forest, leaves_of, trees_of

ESTIMATORS = [RandomForestClassifier, RandomForestRegressor]
X, y, sign = plain_table(100, 30)

REFUSED = {
    "n_estimators": [0, 2.5, True, "many"],
    "criterion": ["best", None],
    "max_depth": [0, 1.5],
    "min_samples_split": [1, 0.0, 1.5],
    "min_samples_leaf": [0, 1.0, None],
    "min_weight_fraction_leaf": [-0.1, 0.6],
    "max_features": [0, 1.5, "all", np.nan],
    "max_leaf_nodes": [1, 3.0],
    "min_impurity_decrease": [-1.0, np.nan],
    "bootstrap": ["yes", None],
    "oob_score": [1.5],
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed"],
    "verbose": [-1, "loud"],
    "max_samples": [0, -0.5, np.inf, 10**12],
    "device": ["gpu", "cuda:", "cuda:-1", 0],
    "kernels": ["fast"],
    "max_memory": [0, "1GB", 10],
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_value_is_refused_by_name(estimator, name):
    for value in REFUSED[name]:
        with pytest.raises(ValueError, match=name):
            estimator(**{name: value}).fit(X, sign)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"criterion": "gini"}, "criterion.*squared_error"),
        ({"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ({"bootstrap": False, "max_samples": 101}, "max_samples=101.*most is 100"),
    ],
)
def test_settings_that_do_not_go_together(settings, cause):
    with pytest.raises(ValueError, match=cause):
        CPU.regressor(**settings).fit(X, y)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_parameter_is_documented(estimator):
    assert [
        name for name in estimator().get_params() if f"{name} : " not in estimator.__doc__
    ] == []


@pytest.mark.parametrize(
    ("name", "value", "meaning"),
    [
        ("criterion", "log_loss", "entropy"),
        ("max_features", "sqrt", 5),
        ("max_features", "log2", 4),
        ("max_features", 0.25, 7),
        ("max_features", 1e-4, 1),
        ("max_features", 1.0, 30),
        ("max_features", None, 30),
        ("max_features", np.int8(3), 3),
        ("max_samples", 0.255, 25),
        ("max_samples", 1e-4, 1),
        ("max_samples", 2.5, 250),
        ("max_samples", None, 100),
        ("min_samples_leaf", 0.045, 5),
        ("min_samples_split", 0.105, 11),
        ("max_depth", 10**30, None),
        ("max_leaf_nodes", 10**30, None),
        ("min_samples_leaf", 10**30, 100),
        ("min_impurity_decrease", np.inf, 1),
        ("random_state", np.int64(7), 7),
        ("n_jobs", -1, 1),
    ],
)
def test_two_spellings_of_one_setting(name, value, meaning):
    assert_same_forest(*(CPU.classifier(**{name: each}).fit(X, sign) for each in (value, meaning)))


def test_a_share_of_the_rows_is_a_share_of_the_trees_own_draws():
    models = (CPU.regressor(max_samples=40, min_samples_leaf=size) for size in (0.1, 4))
    assert_same_forest(*(model.fit(X, y) for model in models))


@pytest.mark.parametrize("bootstrap", [True, False])
def test_max_samples_draws_that_many_rows(bootstrap):
    model = CPU.regressor(7, bootstrap=bootstrap, max_samples=60).fit(X, y)
    assert len(trees_of(model)) == model.n_estimators_ == 7
    for leaves in map(leaves_of, trees_of(model)):
        assert sum(leaf.weight for leaf in leaves) == 60
        assert (sum(leaf.n_rows for leaf in leaves) < 60) == bootstrap


def test_random_state():
    def predictions(random_state):
        return CPU.regressor(3, random_state=random_state).fit(X, y).predict(X).tolist()

    assert predictions(4) == predictions(4) != predictions(5)
    assert predictions(None) != predictions(None)
    state = np.random.RandomState(0)
    assert predictions(np.random.RandomState(0)) == predictions(state) != predictions(state)


def test_only_verbose_shows_progress(capsys):
    CPU.regressor(6).fit(X, y)
    assert tuple(capsys.readouterr()) == ("", "")
    CPU.regressor(6, verbose=1).fit(X, y)
    assert "6/6" in capsys.readouterr().err
