"""Forests draw whole groups, and a row is out of bag only if its group is."""

import dataclasses
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuforest
from gpuforest import IsolationForest, RandomForestQuantileRegressor, inspection
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import ESTIMATORS, FORESTS, TREES, build, target_for
from tests.trees import assert_same_forest

X, y, sign = plain_table(90)
GROUPS = np.random.default_rng(0).permutation(np.r_[:20, :20, :20, :15, :15]) * 7
WEIGHTS = np.where((np.arange(90) % 4 == 0) | (GROUPS[1] == GROUPS), 0.0, 1.0)
VISITS = Path(os.environ.get("GPUFOREST_DATA", ""), "more", "pbc_visits.parquet")


def draw_counts(model, n_rows=90):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in model.estimators_samples_])


def is_out_of_bag(model):
    """(rows, trees)"""
    return np.array([~np.isin(GROUPS, GROUPS[rows]) for rows in model.estimators_samples_]).T


def patients(n_patients, seed):
    """Six visits each. Column 1 tells patients apart, and says nothing about a new one."""
    rng, patient = np.random.default_rng(seed), np.arange(n_patients).repeat(6)
    rows = np.c_[rng.random(len(patient)), rng.random((n_patients, 2))[patient]]
    noise = rng.normal(size=n_patients)[patient] + rng.normal(0, 0.1, len(patient))
    return rows, 4 * rows[:, 0] + noise, patient


@pytest.mark.parametrize(
    ("settings", "n_draws"),
    [({}, 20), ({"max_samples": 0.5}, 10), ({"max_samples": 7, "bootstrap": False}, 7)],
)
def test_each_tree_is_grown_on_whole_groups(backend, settings, n_draws):
    model = backend.regressor(3, **settings)
    model.fit(backend.array(X), backend.array(y), groups=backend.array(GROUPS))
    expected = CPU.regressor(3, **settings).fit(X, y, groups=GROUPS)
    assert_same_forest(model, expected)
    _, first, group = np.unique(GROUPS, return_index=True, return_inverse=True)
    for tree, counts in zip(expected, draw_counts(model), strict=True):
        np.testing.assert_array_equal(counts, counts[first][group])
        assert counts[first].sum() == n_draws
        assert tree.tree_.weighted_n_node_samples[0] == counts.sum()
        assert tree.tree_.value[0].item() == pytest.approx(np.average(y, weights=counts))


@pytest.mark.parametrize("kind", [*FORESTS, RandomForestQuantileRegressor])
def test_groups_of_one_row_give_the_forest_without_groups(kind):
    model, target = build(kind, bootstrap=True), target_for(kind, y, sign)
    expected = clone(model).fit(X, target)
    assert_same_forest(model.fit(X, target, groups=-np.arange(90)), expected)
    assert model.fit(X, target, groups=GROUPS)._forest.differences(expected._forest)


@pytest.mark.parametrize("kind", [*TREES, IsolationForest, gpuforest.ExtraTreesRegressor])
def test_groups_change_nothing_where_no_row_is_out_of_bag(kind):
    target = target_for(kind, y, sign)
    assert_same_forest(build(kind).fit(X, target, groups=GROUPS), build(kind).fit(X, target))


def test_a_share_of_the_draws_is_a_share_of_their_rows():
    model = CPU.regressor(1, min_samples_leaf=0.2, max_samples=0.5).fit(X, y, groups=GROUPS)
    assert model[0].min_samples_leaf == 9


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_out_of_bag_results_come_from_the_trees_without_the_group(backend, weights):
    given = backend.array(X), backend.array(y)
    model = backend.regressor(20, max_depth=3, oob_score=True).fit(*given, weights, GROUPS)
    is_out, kept = is_out_of_bag(model), np.ones(90, bool) if weights is None else weights > 0
    expected = (backend.call(model.predict_trees, X) * is_out).sum(axis=1) / is_out.sum(axis=1)
    np.testing.assert_allclose(model.oob_prediction_, expected, 0, 1e-12)
    assert model.oob_score_ == pytest.approx(r2_score(y[kept], expected[kept]))
    loss = inspection.oob_curve(model, *given).loss[-1]
    assert loss == pytest.approx(np.mean((y - expected)[kept] ** 2))

    leaves, both = backend.call(model.apply, X), is_out[:, None] & is_out
    shares = ((leaves[:, None] == leaves) & both).sum(axis=2) / np.maximum(both.sum(axis=2), 1)
    found = backend.call(lambda rows: inspection.proximity(model, rows, oob=True), X)
    np.testing.assert_allclose(found, shares, 0, 1e-12)


def test_rows_and_groups_of_no_weight_have_no_effect():
    kept = WEIGHTS > 0
    expected = CPU.regressor().fit(X[kept], y[kept], groups=GROUPS[kept])
    assert_same_forest(CPU.regressor().fit(X, y, WEIGHTS, GROUPS), expected)


def test_analyses_give_no_credit_for_recognising_a_group():
    rows, target, patient = patients(200, 0)
    new, truth, _ = patients(600, 1)
    model = CPU.regressor(60, oob_score=True).fit(rows, target, groups=patient)
    plain = clone(model).fit(rows, target)
    assert model.oob_score_ == pytest.approx(model.score(new, truth), abs=0.1)
    assert plain.oob_score_ > plain.score(new, truth) + 0.12
    honest, misled = (
        inspection.oob_permutation_importance(each, rows, target).importances_mean[1]
        for each in (model, plain)
    )
    assert abs(honest) < 0.15 < 0.3 < misled
    strength = np.mean([tree.score(new, truth) for tree in model])
    found = inspection.tree_correlation(model, rows, target)
    assert found.strength == pytest.approx(strength, abs=0.12)


def test_intervals_cover_new_groups():
    rows, target, patient = patients(300, 0)
    new, truth, _ = patients(1000, 1)
    model = CPU.estimator(RandomForestQuantileRegressor, 60)
    low, high = model.fit(rows, target, groups=patient).predict_interval(new).T
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.03)
    with pytest.warns(UserWarning, match="takes 9 out-of-bag groups"):
        model.fit(rows[:30], target[:30], groups=patient[:30]).predict_interval(new)


def test_a_few_more_trees_with_groups_replace_a_calibration_without():
    rows, target, patient = patients(300, 0)
    new, truth, _ = patients(1000, 1)
    model = CPU.estimator(RandomForestQuantileRegressor, 60, warm_start=True).fit(rows, target)
    model.set_params(n_estimators=65).fit(rows, target, groups=patient)
    low, high = model.predict_interval(new).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.88


def test_copies_within_groups_do_not_lower_the_automatic_count():
    rows, target, _ = plain_table(600)
    model, again = CPU.regressor("auto", max_depth=3), np.arange(600).repeat(4)
    n_trees = clone(model).fit(rows, target).n_estimators_
    assert model.fit(rows[again], target[again], groups=again).n_estimators_ == n_trees > 100


@pytest.mark.skipif(not VISITS.exists(), reason="needs more/pbc_visits in GPUFOREST_DATA")
def test_the_score_on_repeated_visits_is_that_of_new_patients():
    visits = pd.read_parquet(VISITS)
    patient, target = visits.pop("id"), np.log(visits.pop("bili"))
    model = CPU.regressor(100)
    held_out = r2_score(
        target, cross_val_predict(model, visits, target, groups=patient, cv=GroupKFold(10))
    )
    model.set_params(oob_score=True)
    assert model.fit(visits, target, groups=patient).oob_score_ == pytest.approx(held_out, abs=0.03)
    assert model.fit(visits, target).oob_score_ > held_out + 0.06


TEXT = [f"p{label}" for label in GROUPS]
CONTAINERS = {
    "list": TEXT,
    "text": np.array(TEXT),
    "floats": GROUPS / 3,
    "column": GROUPS[:, None],
    "long": [2**70 + int(label) for label in GROUPS],
    "mixed": [label if label % 2 else str(label) for label in GROUPS.tolist()],
    "tuples": [(label, "a") if label % 2 else (label,) for label in GROUPS.tolist()],
    "dates": pd.Series(pd.to_datetime(GROUPS, unit="D", utc=True)),
    "categories": pd.Categorical(TEXT, categories=["unused", *set(TEXT)]),
    "nullable": pd.Series(2**62 + GROUPS, dtype="Int64"),
    "index": pd.MultiIndex.from_arrays([GROUPS % 3, GROUPS // 3]),
    "frame": pd.DataFrame({"site": GROUPS % 3 / 2, "id": 2**62 + GROUPS // 3}),
    "polars": pl.Series(TEXT, dtype=pl.Categorical),
    "polars frame": pl.DataFrame({"site": GROUPS % 3, "id": TEXT}),
    "arrow": pa.chunked_array([TEXT[:9], TEXT[9:]]).dictionary_encode(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_any_labels_in_any_container(name):
    expected = CPU.regressor(2).fit(X, y, groups=GROUPS)
    assert_same_forest(CPU.regressor(2).fit(X, y, groups=CONTAINERS[name]), expected)


@pytest.mark.parametrize(
    "groups",
    [
        [*TEXT[:-1], None],
        [*TEXT[:-1], np.nan],
        np.r_[GROUPS[:-1], np.nan],
        np.ma.masked_array(GROUPS, np.arange(90) == 89),
        np.array([*GROUPS[:-1].tolist(), "NaT"], "M8[D]"),
        [(label, 1) for label in TEXT[:-1]] + [("p", None)],
        pd.Series([*TEXT[:-1], None], dtype="string"),
        pd.Categorical([*TEXT[:-1], None]),
        pl.Series([*GROUPS[:-1].tolist(), None]),
        pa.array([*TEXT[:-1], None]).dictionary_encode(),
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_a_missing_label_is_refused(groups):
    with pytest.raises(ValueError, match="groups has a missing label in row 89"):
        CPU.regressor(2).fit(X, y, groups=groups)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_bad_groups_are_refused(kind):
    for groups, cause in [
        (GROUPS[1:], "89 labels, but X has 90 rows"),
        (["a"] * 90, "a single group"),
        ("patient", "one label for each row.*Got a str"),
        (np.zeros((90, 2, 2)), "one label for each row"),
        ([{"id": 1}] * 90, "can be hashed"),
    ]:
        with pytest.raises(ValueError, match=cause):
            build(kind).fit(X, target_for(kind, y, sign), groups=groups)


def test_settings_that_leave_no_group_to_draw_or_to_score_are_refused():
    with pytest.raises(ValueError, match="a single group with any weight"):
        CPU.regressor().fit(X, y, GROUPS == 0, GROUPS)
    with pytest.raises(ValueError, match=r"21 draws of groups.*the most is 20"):
        CPU.regressor(bootstrap=False, max_samples=21).fit(X, y, groups=GROUPS)
    with pytest.raises(ValueError, match="leaves rows out"):
        CPU.regressor(bootstrap=False, max_samples=20, oob_score=True).fit(X, y, groups=GROUPS)
    with pytest.raises(ValueError, match="No row is out of bag"):
        inspection.oob_curve(CPU.regressor(bootstrap=False).fit(X, y, groups=GROUPS), X, y)


def test_groups_in_another_order_than_x_are_named():
    with pytest.warns(UserWarning, match="groups has the same index as X"):
        CPU.regressor(2).fit(pd.DataFrame(X), y, groups=pd.Series(GROUPS)[::-1])


def stored(model, folder):
    gpuforest.save(model, folder / "model")
    return gpuforest.load(folder / "model"), pickle.loads(pickle.dumps(model))


def test_a_stored_model_keeps_its_groups_and_can_grow(tmp_path):
    model = CPU.regressor(10, warm_start=True).fit(X, y, WEIGHTS, GROUPS)
    whole = CPU.regressor(30, oob_score=True).fit(X, y, WEIGHTS, GROUPS)
    for each in stored(model, tmp_path):
        np.testing.assert_array_equal(draw_counts(each), draw_counts(model))
        found = inspection.oob_curve(each, X, y).loss
        np.testing.assert_array_equal(found, inspection.oob_curve(model, X, y).loss)
        each.set_params(n_estimators=30, oob_score=True).fit(X, y, WEIGHTS, TEXT)
        np.testing.assert_array_equal(each.oob_prediction_, whole.oob_prediction_)


@pytest.mark.parametrize("wrong", [lambda of_row: of_row + 1, lambda of_row: of_row[1:]])
def test_a_file_cannot_hold_groups_that_do_not_match_its_rows(wrong, tmp_path):
    model = CPU.regressor(2).fit(X, y, groups=GROUPS)
    (record,), sampling = model._fits, model._fits[0].recipe.sampler
    groups = sampling.groups._replace(of_row=wrong(sampling.groups.of_row))
    recipe = record.recipe._replace(sampler=dataclasses.replace(sampling, groups=groups))
    model._fits = (record._replace(recipe=recipe),)
    with pytest.raises(ValueError, match="the groups are wrong"):
        gpuforest.save(model, tmp_path / "model")


@pytest.mark.parametrize(("first", "then"), [(GROUPS, None), (None, GROUPS), (GROUPS, GROUPS % 5)])
def test_a_warm_start_on_other_groups_has_no_out_of_bag_results(first, then):
    model = CPU.regressor(2, warm_start=True).fit(X, y, groups=first).set_params(n_estimators=3)
    with pytest.raises(ValueError, match="groups has changed"):
        model.set_params(oob_score=True).fit(X, y, groups=then)
    model.set_params(oob_score=False).fit(X, y, groups=then)
    with pytest.raises(ValueError, match="one set of groups"):
        inspection.oob_curve(model, X, y)


@pytest.mark.parametrize("settings", [{"oob_score": True}, {"n_estimators": "auto"}])
def test_a_warm_start_on_other_rows_with_the_same_target_has_none(backend, settings):
    model = backend.fit(backend.classifier(4, max_depth=4, warm_start=True), X, sign)
    moved, same_class = X.copy(), np.flatnonzero(sign == sign[0])
    moved[same_class] = X[np.roll(same_class, 1)]
    with pytest.raises(ValueError, match=r"same rows.*X has changed"):
        backend.fit(model.set_params(**{"n_estimators": 5} | settings), moved, sign)
    assert len(model) == 4


def test_every_fit_of_a_warm_start_is_checked_and_the_container_may_change():
    model = CPU.regressor(30, warm_start=True).fit(X, y).set_params(n_estimators=31, oob_score=True)
    model.fit(sparse.csr_array(X), y)
    model.set_params(n_estimators=32, oob_score=False).fit(-X, y)
    with pytest.raises(ValueError, match="X has changed"):
        model.set_params(n_estimators=33, oob_score=True).fit(X, y)
    with pytest.raises(ValueError, match="X is not the training set"):
        inspection.oob_curve(model, X, y)


def test_a_pipeline_and_a_search_pass_groups_on():
    model = make_pipeline(StandardScaler(), CPU.regressor(2))
    search = GridSearchCV(model, {"randomforestregressor__max_depth": [2]}, cv=GroupKFold(2))
    search.fit(X, y, groups=GROUPS, randomforestregressor__groups=GROUPS)
    expected = CPU.regressor(2).fit(X, y, groups=GROUPS)
    np.testing.assert_array_equal(draw_counts(search.best_estimator_[-1]), draw_counts(expected))


@pytest.mark.parametrize("kind", [gpuforest.RandomForestRegressor, TREES[1], IsolationForest])
def test_routed_groups_reach_only_the_splitter_by_default(kind):
    settings = {"cv": GroupKFold(2), "scoring": "r2"}
    expected = cross_val_score(build(kind), X, y, groups=GROUPS, **settings)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(build(kind), X, y, params={"groups": GROUPS}, **settings)
    np.testing.assert_array_equal(found, expected)


def test_routed_groups_reach_a_forest_that_asks_and_it_can_be_stored(tmp_path):
    expected = draw_counts(CPU.regressor(2).fit(X, y, groups=GROUPS))
    with sklearn.config_context(enable_metadata_routing=True):
        model = CPU.regressor(2).set_fit_request(groups=True)
        search = GridSearchCV(model, {"max_depth": [2]}, cv=GroupKFold(2)).fit(X, y, groups=GROUPS)
        np.testing.assert_array_equal(draw_counts(search.best_estimator_), expected)
        for each in stored(search.best_estimator_, tmp_path):
            pipeline = make_pipeline(StandardScaler(), clone(each)).fit(X, y, groups=GROUPS)
            np.testing.assert_array_equal(draw_counts(pipeline[-1]), expected)
