import numpy as np
import pytest

from gpuforest._analysis import permutation
from gpuforest.inspection import impurity_importance, oob_permutation_importance
from tests.backends import BACKENDS, CPU
from tests.cases import plain_table
from tests.inspection.effects import without_compiler
from tests.inspection.fitted import CASES, as_votes, fitted


def by_brute_force(case, groups, votes, weights):
    """Shuffle each group in a copy of each tree's rows, and predict them all again."""
    kept = np.flatnonzero(case.kept)
    order = kept[permutation.row_order(0, len(kept))]
    importances = np.empty((len(groups), len(case.model)))
    for tree, is_out in enumerate(case.is_out):
        rows = order[is_out[order]]
        seed = np.array([case.model[tree].random_state])

        def loss(X, tree=tree, rows=rows):
            predictions = case.predictions(tree, X)
            if not votes:
                return np.average(case.losses(predictions, rows), weights=weights[rows])
            true = case.y.reshape(60, -1)[rows].T
            is_right = [
                as_votes(a)[np.arange(len(t)), t] for a, t in zip(predictions, true, strict=True)
            ]
            return 1 - np.average(np.mean(is_right, axis=0), weights=weights[rows])

        for number, group in enumerate(groups):
            shift = permutation.shifts(0, seed, np.array([len(rows)]), np.array([min(group)]))
            shuffled = case.X[rows]
            shuffled[:, group] = np.roll(shuffled[:, group], -shift.item(), axis=0)
            importances[number, tree] = loss(shuffled) - loss(case.X[rows])
    return importances


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_rise_in_each_trees_loss_and_the_same_on_every_backend(backend, name):
    case = fitted(name)
    result = oob_permutation_importance(*case.on(backend))
    expected = by_brute_force(
        case, [[0], [1], [2], [3]], "class" in name or case.is_sparse, np.ones(60)
    )
    assert expected.any()
    np.testing.assert_allclose(result.importances, expected, 0, 1e-12)
    np.testing.assert_allclose(result.importances_mean, expected.mean(axis=1), 0, 1e-12)
    np.testing.assert_allclose(result.importances_std, expected.std(axis=1), 0, 1e-12)
    assert np.array_equal(result.importances, oob_permutation_importance(*case.on(CPU)).importances)


@pytest.mark.parametrize("name", CASES)
def test_plain_python_gives_the_same_bits(monkeypatch, name):
    compiled = oob_permutation_importance(*fitted(name).on(CPU))
    without_compiler(monkeypatch)
    plain = oob_permutation_importance(*fitted(name).on(BACKENDS["numpy"]))
    assert np.array_equal(plain.importances, compiled.importances)


@pytest.mark.parametrize("name", ["regression", "classes", "several classes"])
def test_overlapping_groups_with_weights_and_the_brier_score(backend, name):
    case, groups, weights = fitted(name), [[2, 0], [1], [0, 1, 3]], np.arange(60) % 5
    loss = "brier" if "class" in name else "squared_error"
    settings = {"groups": groups, "loss": loss, "sample_weight": weights}
    result = oob_permutation_importance(*case.on(backend), **settings)
    expected = by_brute_force(case, groups, False, weights)
    np.testing.assert_allclose(result.importances, expected, 0, 1e-12)
    assert result.feature_names.tolist() == ["x2 + x0", "x1", "x0 + x1 + x3"]
    on_cpu = oob_permutation_importance(*case.on(CPU), **settings)
    assert np.array_equal(result.importances, on_cpu.importances)


def test_threads_and_batches_change_nothing_but_the_seed_does(monkeypatch):
    X, y, _ = plain_table(1500)
    model = CPU.regressor(15, n_jobs=1).fit(X, y)
    expected = oob_permutation_importance(model, X, y).importances
    other = oob_permutation_importance(model, X, y, random_state=1).importances
    assert (other != expected).all()
    monkeypatch.setattr(permutation, "_HOST_TRAVERSALS_AT_ONCE", 3000)
    monkeypatch.setattr("gpuforest._kernels.cpu.permutation._MOST_DETOURS", 1)
    model.set_params(n_jobs=3)
    assert np.array_equal(oob_permutation_importance(model, X, y).importances, expected)


def test_it_estimates_the_true_rise_even_when_the_rows_are_sorted():
    x = np.linspace(0, 1, 2000)
    model = CPU.regressor(20).fit(x[:, None], 1e9 + x)
    result = oob_permutation_importance(model, x[:, None], 1e9 + x)
    np.testing.assert_allclose(result.importances, 2 * x.var(), rtol=0.2)
    assert result.importances_mean == pytest.approx(2 * x.var(), rel=0.03)


@pytest.mark.parametrize("unit", [2.0**-400, 2.0**400])
def test_it_scales_with_the_square_of_the_target(unit):
    X, y, _ = plain_table()
    plain, scaled = (
        oob_permutation_importance(CPU.regressor().fit(X, v), X, v) for v in (y, y * unit)
    )
    assert np.array_equal(scaled.importances, plain.importances * unit**2)
    assert np.array_equal(scaled.importances_std, plain.importances_std * unit**2)


def test_noise_with_many_values_is_near_zero_where_impurity_credits_it():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"signal": rng.integers(2, size=2000), "noise": rng.normal(size=2000)})
    X["id"] = rng.integers(500, size=2000).astype(str)
    y = np.where((X.signal == 1) ^ (rng.random(2000) < 0.2), "yes", "no")
    model = CPU.classifier(40).fit(X, y)
    result = oob_permutation_importance(model, X, y)
    assert result.feature_names.tolist() == ["signal", "noise", "id"]
    assert result.importances_mean[0] > 0.15
    assert np.abs(result.importances_mean[1:]).max() < 0.015
    assert impurity_importance(model).importances_mean[1:].min() > 0.2


def test_twins_hide_each_other_until_they_are_grouped():
    pd = pytest.importorskip("pandas")
    X, y, _ = plain_table(600)
    X = pd.DataFrame({"a": X[:, 0], "twin": X[:, 0], "b": X[:, 1]})
    model = CPU.regressor(20).fit(X, y)
    alone = oob_permutation_importance(model, X, y)
    groups = {"both": ["a", "twin"], "b": "b", "by position": [2]}
    result = oob_permutation_importance(model, X[["b", "a", "twin"]], y, groups=groups)
    assert result.feature_names.tolist() == list(groups)
    assert result.importances_mean[0] == pytest.approx(2 * 4 * X.a.var(), rel=0.15)
    assert alone.importances_mean[:2].max() < 0.7 * result.importances_mean[0]
    assert (result.importances[1:] == alone.importances[2]).all()


def test_an_integer_in_a_group_is_a_name_where_the_frame_has_such_names():
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[2, 0, 7])
    model = CPU.regressor(5).fit(X, X[0])
    result = oob_permutation_importance(model, X, X[0], groups=[[0], [2, 7]])
    assert result.feature_names.tolist() == ["0", "2 + 7"]
    assert result.importances_mean[0] > 1 > result.importances_mean[1]
    with pytest.raises(ValueError, match="no column '1'"):
        oob_permutation_importance(model, X, X[0], groups=[[1]])


def test_trees_with_no_split_or_nothing_to_shuffle(backend):
    X, y = backend.array(np.arange(5.0)[:, None]), backend.array(np.array([0, 0, 0, 0, 1]))
    model = backend.classifier(12).fit(X, y)
    result = oob_permutation_importance(model, X, y)
    n_left_out = np.array([5 - len(set(rows)) for rows in model.estimators_samples_])
    assert np.array_equal(np.isnan(result.importances[0]), n_left_out < 2)
    assert result.importances_mean == np.nanmean(result.importances)
    with pytest.raises(ValueError, match="nothing to shuffle"):
        oob_permutation_importance(model.fit(X[:2, :], y[:2]), X[:2, :], y[:2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": {"a": ["x0", "x9"]}}, "no column 'x9'"),
        ({"groups": [[4]]}, "no column 4"),
        ({"groups": [[True, False]]}, "name or its index, not True"),
        ({"groups": [[0], []]}, "at least one column"),
        ({"groups": {}}, "at least one group"),
        ({"groups": "x0"}, "a dict or a list"),
        ({"loss": "brier"}, "squared_error"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oob_permutation_importance(*fitted("regression").on(CPU), **settings)
