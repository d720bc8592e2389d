import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpuforest import HonestForestRegressor
from gpuforest._arrays.backend import to_host
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import build
from tests.trees import assert_same_forest

X, y, _ = plain_table(200)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y)) / 3


def fit(X=X, y=y, weights=None, groups=None, **settings):
    return build(HonestForestRegressor, **settings).fit(X, y, weights, groups)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_one_seed_gives_one_forest(backend, weights):
    rows = np.where(X > 1.5, np.nan, X)
    model = backend.fit(build(HonestForestRegressor, backend), rows, y, weights)
    expected = fit(rows, weights=weights)
    assert_same_forest(model, expected)
    found = list(map(to_host, model.predict(backend.array(rows), return_std=True)))
    np.testing.assert_allclose(found, expected.predict(rows, return_std=True), 1e-9)


def test_sparse_rows_give_the_same_forest():
    rows = np.where(X > 0.3, X, 0)
    assert_same_forest(fit(sparse.csr_array(rows)), fit(rows))


def test_leaves_are_filled_by_rows_that_chose_no_split():
    frame = pd.DataFrame(X).assign(kind=np.array(["a", "b", "c", None])[np.digitize(y, [-1, 0, 1])])
    frame.columns = frame.columns.astype(str)
    model = fit(frame)
    recipe = model._fits[0].recipe
    counts = recipe.sampler.counts(CPU.kernel_set(), recipe.seeds)
    for tree, own in zip(model.estimators_, counts, strict=True):
        assert (own == 1).sum() == (own == -1).sum() == 50
        leaves, predicted = tree.apply(frame)[own == -1], tree.predict(frame)[own == -1]
        np.testing.assert_allclose(predicted, [y[own == -1][leaves == at].mean() for at in leaves])


def test_a_pair_of_trees_shares_half_of_the_groups():
    groups = np.arange(200) // 5
    samples = [set(groups[rows]) for rows in fit(groups=groups).estimators_samples_]
    assert samples[0] == samples[1] != samples[2] == samples[3]
    assert {len(rows) for rows in fit(groups=groups).estimators_samples_} == {100}


@pytest.mark.parametrize("group_size", [1, 10])
def test_the_standard_error_of_a_plain_mean_is_the_textbook_one(group_size):
    units = np.random.default_rng(0).normal(size=100)
    groups = np.arange(100).repeat(group_size)
    model = fit(np.zeros((len(groups), 1)), 1e6 * units[groups], groups=groups, n_estimators=1000)
    mean, error = model.predict([[0]], return_std=True)
    assert mean == pytest.approx(1e6 * units.mean(), abs=2e4)
    assert error == pytest.approx(1e6 * units.std() / 10, rel=0.15)


def test_intervals_cover_the_conditional_mean():
    rng, new, covered = np.random.default_rng(0), np.random.default_rng(1).random((50, 3)), []
    for seed in range(6):
        rows = rng.random((500, 3))
        model = fit(rows, rows[:, 0] + rng.normal(size=500), n_estimators=400, random_state=seed)
        mean, error = model.predict(new, return_std=True)
        covered.append(np.abs(mean - new[:, 0]) < 1.96 * error)
        assert error.mean() < 0.25
    assert np.mean(covered) > 0.88


def test_a_constant_target_has_no_error():
    mean, error = fit(y=np.full(200, 7.0)).predict(X[:2], return_std=True)
    assert (mean.tolist(), error.tolist()) == ([7, 7], [0, 0])


def test_what_it_cannot_do_is_refused():
    with pytest.raises(ValueError, match="pairs of trees"):
        fit(n_estimators=3).predict(X, return_std=True)
    with pytest.raises(ValueError, match="one output"):
        fit(y=X)
    with pytest.raises(ValueError, match="max_samples"):
        fit(max_samples=0.6)
