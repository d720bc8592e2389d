import itertools
import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import brier_score_loss
from sklearn.pipeline import make_pipeline

import gpuforest
from gpuforest import inspection
from gpuforest._estimators import calls
from gpuforest.inspection import oob_curve, tree_correlation
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import FORESTS, build, target_for
from tests.inspection.fitted import CASES, fitted

NEEDING_ROWS = [
    oob_curve,
    tree_correlation,
    inspection.oob_permutation_importance,
    lambda model, X, y, **settings: inspection.proximity(model, X, oob=True, **settings),
]


@pytest.mark.parametrize("name", CASES)
def test_the_curve_is_the_loss_of_each_first_few_trees(backend, name):
    case = fitted(name)
    weights = np.arange(60) % 3 if name.startswith("several") else None
    curve = oob_curve(*case.on(backend), sample_weight=weights)
    assert curve.n_trees.tolist() == [1, 2, 3, 4, 5]
    by_output = list(zip(*(case.predictions(tree, case.X) for tree in range(5)), strict=True))
    for count in curve.n_trees:
        rows = case.kept & case.is_out[:count].any(axis=0)
        is_out, weight = case.is_out[:count, rows, None], None if weights is None else weights[rows]
        predictions = [np.mean(np.array(each)[:count, rows], 0, where=is_out) for each in by_output]
        loss = np.average(case.losses(predictions, rows), weights=weight)
        assert curve.loss[count - 1] == pytest.approx(loss, abs=1e-12)
        if hasattr(case.model, "classes_"):
            best = np.transpose([each.argmax(axis=1) for each in predictions])
            is_wrong = (best != case.y.reshape(60, -1)[rows]).any(axis=1)
            assert curve.error_rate[count - 1] == pytest.approx(
                np.average(is_wrong, weights=weight)
            )
        else:
            assert curve.error_rate is None


@pytest.mark.parametrize("kind", FORESTS)
def test_the_curve_ends_at_the_models_own_score_after_a_warm_start_and_a_pickle(kind):
    pd = pytest.importorskip("pandas")
    X, numbers, sign = plain_table()
    X = (
        pd.DataFrame(X)
        .assign(text=np.array(["a", "b", None])[np.arange(120) % 3])
        .rename(columns=str)
    )
    y = target_for(kind, numbers, np.array(["no", "yes"])[sign])
    model = build(kind, bootstrap=True, warm_start=True).fit(X, y)
    model.set_params(n_estimators=30, max_samples=0.5, oob_score=True).fit(X, y)
    curve = oob_curve(pickle.loads(pickle.dumps(model)), X, y)
    if curve.error_rate is None:
        assert curve.loss[-1] == pytest.approx(np.mean((model.oob_prediction_ - y) ** 2))
    else:
        assert curve.error_rate[-1] == pytest.approx(1 - model.oob_score_)
        assert curve.loss[-1] == pytest.approx(brier_score_loss(y, model.oob_decision_function_))


def pairwise_correlation(scores):
    """`scores` holds, for each row, those of the trees that left it out."""
    products = [np.mean([a * b for a, b in itertools.permutations(row, 2)]) for row in scores]
    centre = np.mean([row.mean() for row in scores]) ** 2
    return (np.mean(products) - centre) / (np.mean([(row**2).mean() for row in scores]) - centre)


@pytest.mark.parametrize("name", CASES)
def test_correlation_is_over_pairs_of_trees_that_left_a_row_out(backend, name):
    case, expected = fitted(name), []
    rows = np.flatnonzero(case.kept & (case.is_out.sum(axis=0) > 1))
    predicted = case.model.predict_trees(case.X).reshape(60, 5, -1)
    for output, y in enumerate(case.y.reshape(60, -1).T):
        own = [(predicted[row, case.is_out[:, row], output], y[row]) for row in rows]
        if hasattr(case.model, "classes_"):
            rivals = [np.bincount(votes, votes != true, 9).argmax() for votes, true in own]
            pairs = zip(own, rivals, strict=True)
            margins = [
                1.0 * (v == true) - ((v == rival) & (v != true)) for (v, true), rival in pairs
            ]
            correlation = pairwise_correlation(margins)
            expected.append([correlation, np.mean([row.mean() for row in margins]), correlation])
        else:
            errors = [values - true for values, true in own]
            strength = 1 - np.mean([(row**2).mean() for row in errors]) / y[rows].var()
            correlation = pairwise_correlation([values for values, _ in own])
            expected.append([correlation, strength, pairwise_correlation(errors)])
    result = tree_correlation(*case.on(backend))
    got = [result.correlation, result.strength, result.error_correlation]
    np.testing.assert_allclose(got, np.mean(expected, axis=0), 0, 1e-12)


@pytest.mark.parametrize("make", [CPU.classifier, CPU.regressor])
def test_among_noise_columns_correlation_and_strength_fall_with_max_features(make):
    X = np.random.default_rng(0).normal(size=(1500, 106))
    y = X[:, :6].sum(axis=1)
    y = y > 0 if make == CPU.classifier else y
    models = [make(40, max_features=count).fit(X[:1000], y[:1000]) for count in (2, 10, 106)]
    few, some, every = (tree_correlation(model, X[:1000], y[:1000]) for model in models)
    assert few.correlation < some.correlation < every.correlation
    assert few.strength < some.strength < every.strength
    assert models[2].score(X[1000:], y[1000:]) > (0.75 if y.dtype == bool else 0.6)


def test_an_offset_changes_no_correlation_and_a_constant_target_has_none():
    X, y, _ = plain_table()
    y = np.round(8 * y)
    near, far = (tree_correlation(CPU.regressor().fit(X, y + by), X, y + by) for by in (0, 2**30))
    assert vars(far) == pytest.approx(vars(near), abs=1e-6)
    result = tree_correlation(CPU.regressor().fit(X, 0 * y + 0.1), X, 0 * y + 0.1)
    assert np.isnan(list(vars(result).values())).all()
    with pytest.raises(ValueError, match="two trees"):
        tree_correlation(CPU.regressor(1).fit(X, y), X, y)


def test_rows_of_weight_zero_have_no_effect():
    X, _, y = plain_table()
    y[:7] = 2
    weighted = CPU.classifier(class_weight={2: 0}).fit(X, y, np.arange(120) >= 4)
    dropped = CPU.classifier().fit(X[7:], y[7:])
    results = [inspection.oob_permutation_importance(weighted, X, y), oob_curve(weighted, X, y)]
    expected = inspection.oob_permutation_importance(dropped, X[7:], y[7:])
    assert np.array_equal(results[0].importances, expected.importances)
    assert np.array_equal(results[1].error_rate, oob_curve(dropped, X[7:], y[7:]).error_rate)


@pytest.mark.parametrize("analysis", NEEDING_ROWS)
@pytest.mark.parametrize("max_depth", [1, None])
def test_other_rows_are_refused(analysis, max_depth):
    X, y, _ = plain_table()
    model = CPU.regressor(max_depth=max_depth).fit(X, y)
    edited = X.copy()
    edited[17] *= -1
    for other in (X[::-1], plain_table(seed=1)[0], X[:, ::-1], edited):
        with pytest.raises(ValueError, match="X is not the training set"):
            analysis(model, other, y)
    with pytest.raises(ValueError, match="119 rows, but the training set had 120"):
        analysis(model, X[1:], y[1:])


@pytest.mark.parametrize("make", [CPU.classifier, CPU.regressor])
def test_another_target_is_refused(make):
    X, _, y = plain_table()
    model = make().fit(X, y)
    for other in (y[::-1], y + 1, np.c_[y, y], np.r_[1 - y[0], y[1:]]):
        with pytest.raises(ValueError, match="y is not the target"):
            oob_curve(model, X, other)
    expected = oob_curve(model, X, y).loss
    assert np.array_equal(oob_curve(model, X.tolist(), 1.0 * y[:, None]).loss, expected)


@pytest.mark.parametrize("analysis", NEEDING_ROWS)
def test_models_with_no_out_of_bag_rows_are_refused(analysis):
    X, y, _ = plain_table()
    changed = CPU.regressor(2, warm_start=True).fit(X, y).set_params(n_estimators=3).fit(X, -y)
    for model, kind, message in [
        (build(gpuforest.ExtraTreesRegressor).fit(X, y), ValueError, "bootstrap=True"),
        (build(gpuforest.DecisionTreeRegressor).fit(X, y), TypeError, "need a forest"),
        (build(gpuforest.IsolationForest).fit(X), TypeError, "learns no target"),
        (make_pipeline(CPU.regressor(2)).fit(X, y), TypeError, "last step"),
        (CPU.regressor(), NotFittedError, "not fitted"),
        (changed, ValueError, "one training set"),
    ]:
        with pytest.raises(kind, match=message):
            analysis(model, X, y)


@pytest.mark.parametrize("analysis", NEEDING_ROWS)
def test_progress_is_shown_when_asked_for_or_when_long(analysis, capsys, monkeypatch):
    arguments = fitted("regression").on(CPU)
    monkeypatch.setattr(calls, "_SECONDS_BEFORE_PROGRESS", 1e6)
    analysis(*arguments)
    assert not capsys.readouterr().err
    analysis(*arguments, verbose=True)
    assert "100%" in capsys.readouterr().err
    monkeypatch.setattr(calls, "_SECONDS_BEFORE_PROGRESS", -1.0)
    analysis(*arguments, verbose=False)
    assert not capsys.readouterr().err
    analysis(*arguments)
    assert "%|" in capsys.readouterr().err
