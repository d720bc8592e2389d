import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyRegressor

import gpuforest
import gpuforest.dask
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor
from gpuforest._arrays import threads
from gpuforest.dask import _encoding, _rounds
from tests.dask.clusters import assert_same_fit, check_against_one_machine, cut, of_partitions
from tests.estimators.family import FORESTS, TREES, build, target_for
from tests.training.test_recipes import NoiseForest

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

RNG = np.random.default_rng(0)
N_ROWS = 300
X = RNG.normal(size=(N_ROWS, 4))
NUMBERS = 100 + X[:, 0] + X[:, 1] ** 2
LABELS = np.array(["a", "b", "c"])[np.digitize(NUMBERS, [100, 102])]
WEIGHTS = np.where(np.arange(N_ROWS) < 40, 0, RNG.random(N_ROWS) * RNG.integers(0, 5, N_ROWS))
X[RNG.random(X.shape) < 0.05] = np.nan
FRAME = pd.DataFrame(
    {
        "number": X[:, 0],
        "text": [None if row < 60 else f"level {row // 25}" for row in range(N_ROWS)],
        "category": pd.Categorical(RNG.choice(["x", "y", "z"], N_ROWS)),
        "date": pd.Timestamp("2020") + pd.to_timedelta(RNG.integers(0, 900, N_ROWS), "h"),
        "count": RNG.integers(0, 9, N_ROWS),
    }
)


@pytest.fixture
def many_rounds(monkeypatch):
    monkeypatch.setattr(_rounds, "_SAMPLES_WORTH_A_TASK", 1)
    monkeypatch.setattr(_rounds, "_MOST_TREES_THAT_SHARE_ROWS", 1)


@pytest.mark.parametrize("kind", FORESTS)
def test_every_forest_is_that_of_one_machine(client, kind):
    y = target_for(kind, NUMBERS, LABELS)
    spread = da.from_array(X, ((1, 0, 199, 100), (3, 1))), da.from_array(y, 170)
    check_against_one_machine(client, build(kind, bootstrap=True, oob_score=True), (X, y), spread)


@pytest.mark.usefixtures("many_rounds")
@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": "balanced", "oob_score": "neg_log_loss", "voting": "hard"},
        {"class_weight": "balanced_subsample", "max_samples": 0.3, "kernels": "portable"},
        {"class_weight": {"a": 0, "b": 3}, "max_samples": 15, "bootstrap": False},
    ],
)
def test_a_frame_with_weights_and_empty_partitions(client, settings):
    model = build(RandomForestClassifier, **{"n_estimators": 6, "oob_score": True} | settings)
    spread = (
        cut(FRAME, 0, 30, 50, 50, 51),
        cut(pd.Series(LABELS), 0, 200),
        da.from_array(WEIGHTS, 99),
    )
    check_against_one_machine(client, model, (FRAME, pd.Series(LABELS), WEIGHTS), spread)


def test_categories_that_each_partition_found_for_itself(client):
    lazy = dd.from_pandas(FRAME.assign(y=NUMBERS), npartitions=3).astype({"text": "category"})
    assert not lazy["text"].cat.known
    model = build(RandomForestRegressor, categorical_features=["text", "category", "count"])
    check_against_one_machine(client, model, (FRAME, NUMBERS), (lazy.drop(columns="y"), lazy["y"]))


@pytest.mark.usefixtures("many_rounds")
@pytest.mark.parametrize("y", [NUMBERS, LABELS], ids=["numbers", "classes"])
@pytest.mark.parametrize("n_groups", [None, 40, 150])
def test_orders_of_many_categories_in_a_small_sample(client, y, n_groups):
    shop = np.argsort(np.argsort(NUMBERS)) * 40 // N_ROWS
    table, groups = np.column_stack([shop, X[:, 2]]), None
    if n_groups:  # With 40, each shop is one group.
        groups = shop if n_groups == 40 else np.arange(N_ROWS) % n_groups
    kind = RandomForestClassifier if y is LABELS else RandomForestRegressor
    model = build(kind, categorical_features=[0], max_samples=0.25)
    expected = clone(model).fit(table, y, groups=groups)
    gpuforest.dask.fit(model, da.from_array(table, (70, 2)), y, groups=groups, client=client)
    assert_same_fit(model, expected)


def test_partitions_that_read_a_column_as_different_types(client):
    parts = [pd.DataFrame({"a": a, "b": b}) for a, b in [([1, 2], np.nan), ([0.5, 3], ["u", "v"])]]
    whole, y = pd.concat(parts), np.arange(4.0)
    model = build(RandomForestRegressor)
    check_against_one_machine(client, model, (whole, y), (of_partitions(parts), y))


def test_x_and_y_come_from_the_same_run_of_a_shuffle(client):
    lazy = dd.from_pandas(pd.DataFrame({"x": np.arange(N_ROWS), "y": -np.arange(N_ROWS)}), 4)
    with client.as_current():
        lazy = lazy.shuffle("x", shuffle_method="tasks").map_partitions(lambda p: p.sample(frac=1))
    model = build(RandomForestRegressor, bootstrap=False)
    gpuforest.dask.fit(model, lazy[["x"]], lazy["y"], client=client)
    np.testing.assert_array_equal(model.predict({"x": range(N_ROWS)}), -np.arange(N_ROWS))


@pytest.mark.usefixtures("many_rounds")
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_several_outputs_keep_their_scale_in_a_small_sample(client, kind):
    numbers = np.column_stack([NUMBERS, np.r_[np.arange(N_ROWS - 1), -1e7]])
    y = target_for(kind, numbers, numbers > 101)
    weights = np.r_[np.ones(N_ROWS - 2), 0.3, 7]
    model = build(kind, max_samples=25, oob_score=True, min_impurity_decrease=1e-4)
    check_against_one_machine(
        client, model, (X, y, weights), (X, da.from_array(y, (77, 1)), weights)
    )


CONTAINERS = {
    "pandas": lambda: FRAME,
    "polars": lambda: pl.from_pandas(FRAME),
    "arrow": lambda: pa.Table.from_pandas(FRAME),
    "columns": lambda: FRAME.to_dict("list"),
    "records": lambda: [{"a": row} if row < 200 else {"b": "x"} for row in range(N_ROWS)],
    "lists": X.tolist,
    "sparse": lambda: sparse.coo_matrix(np.where(X < 0.3, 0, X) - 9 * np.eye(4)[3]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_table_in_memory(client, name):
    model = build(RandomForestRegressor, oob_score=True, max_samples=0.5)
    table = CONTAINERS[name]()
    check_against_one_machine(client, model, (table, NUMBERS, WEIGHTS))
    lazy = gpuforest.dask.predict(model.fit(table, NUMBERS), table)
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), model.predict(table))


def test_columns_with_merged_codes(client):
    long = np.random.default_rng(0).normal(size=(160_000, 2))
    model = build(RandomForestRegressor, n_estimators=2, max_samples=3000)
    spread = da.from_array(long, ((75_000, 85_000), 2)), long[:, 0]
    check_against_one_machine(client, model, (long, long[:, 0]), spread)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"contamination": 0.1, "max_samples": 30}, None),
        ({"max_features": 2, "max_samples": 50, "bootstrap": True}, WEIGHTS),
        ({"max_samples": 9000, "contamination": 0.2, "n_estimators": 2}, WEIGHTS),
    ],
)
def test_an_isolation_forest(client, settings, weights):
    copies = 1 if settings["max_samples"] < N_ROWS else 50
    frame, weights = (
        pd.concat([FRAME] * copies),
        None if weights is None else np.tile(weights, copies),
    )
    local, spread = (frame, None, weights), (cut(frame, 20, 20, 150), None, weights)
    check_against_one_machine(client, build(IsolationForest, **settings), local, spread)


def test_a_warm_start_goes_on_from_a_local_fit(client):
    ours, theirs = (build(RandomForestRegressor, warm_start=True, oob_score=True) for _ in "ab")
    for model in (ours, theirs):
        model.fit(FRAME, NUMBERS).set_params(n_estimators=7, max_samples=20)
    assert gpuforest.dask.fit(ours, cut(FRAME, 100), NUMBERS, client=client) is ours
    assert_same_fit(ours, theirs.fit(FRAME, NUMBERS))


@pytest.mark.usefixtures("many_rounds")
def test_a_task_receives_only_the_rows_that_its_trees_draw(client, monkeypatch):
    received, join = [], _encoding.join

    def spy(kernels, pieces, codebook):
        received.append(sum(len(piece.codes) for piece in pieces))
        return join(kernels, pieces, codebook)

    monkeypatch.setattr(_encoding, "join", spy)
    model = build(RandomForestClassifier, n_estimators=8, max_samples=20)
    samples = gpuforest.dask.fit(model, X, LABELS, client=client).estimators_samples_
    assert sorted(received) == sorted(len(np.union1d(*samples[at : at + 2])) for at in (0, 2, 4, 6))


def test_a_task_takes_its_workers_share_of_the_cores(client, monkeypatch):
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert client.submit(threads.thread_count, None, pure=False).result() == 2
    assert threads.thread_count(None) == 1


@pytest.mark.parametrize(
    ("table", "y", "settings", "message"),
    [
        (X, NUMBERS[:-1], {}, "inconsistent numbers of samples: 300 and 299"),
        (da.from_array(X[:, 0]), NUMBERS, {}, "Expected 2D array"),
        (cut(FRAME[:0], 0), [], {}, "0 sample"),
        (cut(FRAME.assign(bad=1j), 9), NUMBERS, {}, "Column 'bad' holds"),
        (X, NUMBERS, {"max_depth": -1}, "max_depth"),
        (X, NUMBERS, {"max_memory": 1000}, "max_memory"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_unfitted(client, table, y, settings, message):
    model = build(RandomForestRegressor, **settings)
    with pytest.raises(ValueError, match=message):
        gpuforest.dask.fit(model, table, y, client=client)
    assert vars(model) == vars(clone(model))


@pytest.mark.parametrize("kind", TREES)
def test_a_single_tree_is_that_of_one_machine(client, kind):
    y = target_for(kind, NUMBERS, LABELS)
    spread = cut(FRAME, 30, 200), y, WEIGHTS
    model = check_against_one_machine(client, build(kind), (FRAME, y, WEIGHTS), spread)
    lazy = gpuforest.dask.predict(model, cut(FRAME, 100))
    np.testing.assert_array_equal(client.compute(lazy).result(), model.predict(FRAME))


@pytest.mark.usefixtures("many_rounds")
@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (np.arange(N_ROWS), {"min_samples_leaf": 4, "max_samples_leaf": 3}),
        (np.arange(N_ROWS), {"max_samples": 20, "max_depth": 2}),
        (np.arange(N_ROWS).repeat(2), {}),  # Copied rows are calibrated on held-out folds.
    ],
)
def test_a_quantile_forest_is_that_of_one_machine(client, rows, settings):
    model = build(gpuforest.RandomForestQuantileRegressor, n_estimators=6, **settings)
    local = X[rows], NUMBERS[rows], WEIGHTS[rows]
    spread = da.from_array(local[0], (70, 4)), *local[1:]
    ours, theirs = check_against_one_machine(client, model, local, spread), model.fit(*local)
    np.testing.assert_array_equal(ours.predict(X, [0.1, 0.6]), theirs.predict(X, [0.1, 0.6]))
    np.testing.assert_array_equal(ours.predict_interval(X), theirs.predict_interval(X))


@pytest.mark.usefixtures("many_rounds")
@pytest.mark.parametrize("max_samples", [None, 30])
def test_a_new_recipe_needs_no_code_for_a_cluster(client, max_samples):
    model = build(NoiseForest, min_samples_leaf=3, max_samples=max_samples, oob_score=True)
    spread = cut(FRAME, 30, 200), NUMBERS, WEIGHTS
    check_against_one_machine(client, model, (FRAME, NUMBERS, WEIGHTS), spread)


def test_another_librarys_estimator_is_refused(client):
    with pytest.raises(TypeError, match="Expected a gpuforest estimator, not DummyRegressor"):
        gpuforest.dask.fit(DummyRegressor(), X, NUMBERS, client=client)


def test_the_number_of_trees_is_chosen_as_on_one_machine(client):
    model = build(RandomForestClassifier, n_estimators="auto", max_depth=2)
    check_against_one_machine(client, model, (X, LABELS))


def test_a_sample_that_no_worker_could_hold_is_refused():
    recipe = build(RandomForestRegressor).fit(X, NUMBERS)._fits[0].recipe
    with pytest.raises(ValueError, match=r"need 60,000 bytes .* Lower max_samples"):
        _rounds.WorkerLoad(recipe, 100, None).check([_rounds.Worker("a", 1, 50_000)])
