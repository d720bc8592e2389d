"""What holds for every estimator."""

import pickle

import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import NotFittedError

import gpuforest
from tests.cases import plain_table
from tests.estimators.family import ESTIMATORS, FORESTS, TREES, build, target_for
from tests.trees import assert_same_forest

X, y, sign = plain_table(80)
SUPERVISED = FORESTS + TREES


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_one_seed_gives_one_forest(backend, kind):
    target = target_for(kind, y, sign)
    model, expected = backend.fit(build(kind, backend), X, target), build(kind).fit(X, target)
    assert_same_forest(model, expected)
    np.testing.assert_allclose(backend.call(model.predict, X), expected.predict(X), 0, 1e-12)
    np.testing.assert_array_equal(backend.call(model.apply, X), expected.apply(X))
    paths = [each.decision_path(rows) for each, rows in ((model, backend.array(X)), (expected, X))]
    ours, theirs = (each if kind in TREES else each[0] for each in paths)
    assert (ours != theirs).nnz == 0


def namesake(kind):
    if kind in TREES:
        return getattr(tree, kind.__name__)(random_state=0)
    return getattr(ensemble, kind.__name__.replace("BaggedTrees", "Bagging"))(random_state=0)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_as_accurate_as_the_namesake(kind):
    rows, target = target_for(
        kind,
        make_friedman1(4000, noise=1.0, random_state=0),
        make_classification(4000, 10, n_informative=5, random_state=0),
    )
    size = {} if kind in TREES else {"n_estimators": 30}
    ours, theirs = (
        model.set_params(**size).fit(rows[:1000], target[:1000]).score(rows[1000:], target[1000:])
        for model in (build(kind), namesake(kind))
    )
    assert ours > theirs - (0.03 if kind in TREES else 0.015)


@pytest.mark.parametrize("kind", [k for k in ESTIMATORS if "Bagged" not in k.__name__])
def test_parameters_have_the_namesakes_defaults(kind):
    theirs = type(namesake(kind))().get_params()
    theirs.pop("categorical_features", None)
    assert {name: kind().get_params()[name] for name in theirs} == theirs


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_parameter_and_fitted_attribute_is_documented(kind):
    model = build(kind).fit(X, sign)
    assert [name for name in vars(model) if name[0] != "_" and name not in kind.__doc__] == []


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_pickle_predicts_alike(kind):
    model = build(kind).fit(X, sign)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_unfitted_model_says_so(kind):
    assert kind()
    for name in ("tree_",) if kind in TREES else ("estimators_", "estimators_samples_"):
        with pytest.raises(NotFittedError):
            getattr(kind(), name)
    with pytest.raises(NotFittedError):
        kind().decision_path(X)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_bagging_is_a_random_forest_of_every_column(task, bootstrap):
    settings = {"bootstrap": bootstrap, "max_samples": 0.6}
    bagged = build(getattr(gpuforest, "BaggedTrees" + task), **settings)
    forest = build(getattr(gpuforest, "RandomForest" + task), max_features=None, **settings)
    assert_same_forest(bagged.fit(X, sign), forest.fit(X, sign))


def test_random_thresholds_are_even_in_values_and_not_in_ranks():
    values = np.append(np.linspace(0, 1, 99), 100)[:, None]
    model = build(gpuforest.ExtraTreesRegressor, n_estimators=400, max_depth=1)
    cuts = [each.tree_.threshold[0] for each in model.fit(values, np.arange(100))]
    np.testing.assert_allclose(np.percentile(cuts, [25, 50, 75]), [25, 50, 75], atol=7)


@pytest.mark.parametrize("kind", [gpuforest.RandomForestRegressor, gpuforest.DecisionTreeRegressor])
@pytest.mark.parametrize(
    ("criterion", "target", "cause"),
    [
        ("poisson", y, "y are negative"),
        ("poisson", 0 * y, "some y > 0"),
    ],
)
def test_a_criterion_that_cannot_be_used(kind, criterion, target, cause):
    with pytest.raises(ValueError, match=cause):
        build(kind, criterion=criterion).fit(X, target)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_constraint_holds_against_the_data(kind):
    model = build(kind, monotonic_cst=[-1, 0, 1, 0]).fit(X, target_for(kind, y, sign))
    answer = (lambda rows: model.predict_proba(rows)[:, 1]) if hasattr(model, "classes_") else None
    answer = answer or model.predict
    assert np.ptp(answer(X)) > 0
    assert (answer(X + np.array([0.5, 0, 0, 0])) <= answer(X)).all()
    assert (answer(X + np.array([0, 0, 0.5, 0])) >= answer(X)).all()


def test_a_constraint_may_name_its_column():
    frame = dict(zip("abcd", X.T, strict=True))
    by_name, by_place = (
        build(gpuforest.RandomForestRegressor, monotonic_cst=each).fit(frame, y)
        for each in ({"b": 1}, [0, 1, 0, 0])
    )
    assert_same_forest(by_name, by_place)


@pytest.mark.parametrize(
    ("settings", "target", "cause"),
    [
        ({"monotonic_cst": [1, 0]}, sign, "shape 2.*4 features"),
        ({"monotonic_cst": [2, 0, 0, 0]}, sign, "-1, 0 or 1"),
        ({"monotonic_cst": {"e": 1}}, sign, "not columns"),
        ({"monotonic_cst": [1, 0, 0, 0]}, np.arange(80) % 3, "multiclass"),
        ({"monotonic_cst": [1, 0, 0, 0]}, np.c_[sign, sign], "multiple outputs"),
        ({"monotonic_cst": [1, 0, 0, 0], "categorical_features": [0]}, sign, "categorical"),
        ({"ccp_alpha": -1}, sign, "ccp_alpha"),
        ({"voting": "loud"}, sign, "voting"),
    ],
)
def test_a_setting_that_cannot_apply(settings, target, cause):
    with pytest.raises(ValueError, match=cause):
        build(gpuforest.RandomForestClassifier, **settings).fit(X.round(), target)
